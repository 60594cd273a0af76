"""Keep the loop's process running, and export what it has found."""

import asyncio
from contextlib import suppress

from prometheus_client import Gauge

from mimawari.errors import Outage
from mimawari.loop import windows
from mimawari.loop.chores import chores
from mimawari.settings import Settings
from mimawari.store import brakes
from mimawari.store.database import Database
from mimawari.stream import background
from mimawari.stream.patience import Patience

DRIFT = Gauge("mimawari_drift", "The last window's drift, where 1 is the limit.", ["site", "model", "measure"])
DRIFT_ALERT = Gauge("mimawari_drift_alert", "1 while a drift alert stands.", ["site", "measure"])
BRAKE = Gauge("mimawari_brake", "1 while automatic hides go to review instead.", ["site"])
_EVERY = 10


async def run(settings: Settings) -> None:
    """Until cancelled."""
    async with Database(settings.database()) as database:
        await Patience()("migrate", database.migrate)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(background.keep_running(settings, chores))
            while True:
                with suppress(Outage):
                    await export(database)
                await asyncio.sleep(min(_EVERY, settings.drift_window))


async def export(database: Database) -> None:
    newest, braked = await windows.newest(database), await brakes.engaged(database)
    for gauge in (DRIFT, DRIFT_ALERT, BRAKE):
        gauge.clear()
    for site, _, model, readings, _ in newest:
        BRAKE.labels(site).set(0)
        for measure, value in readings.values.items():
            DRIFT.labels(site, model, measure).set(value)
            DRIFT_ALERT.labels(site, measure).set(any(measure in e.readings.alerting for e in newest if e.site == site))
    for row in braked:
        BRAKE.labels(row.site).set(1)
