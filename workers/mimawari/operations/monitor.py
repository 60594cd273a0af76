"""What no worker can say of itself: how far behind they all are, and whether a comment gets through."""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial

from aiokafka.errors import KafkaError
from prometheus_client import REGISTRY, Gauge
from sqlalchemy import func, or_, select

from mimawari.errors import MimawariError
from mimawari.events.reserved import PROBE_SITE, RESERVED_SITES
from mimawari.logs import logger
from mimawari.operations import trip
from mimawari.settings import Settings
from mimawari.store import outbox
from mimawari.store.database import Database
from mimawari.store.tables import review_items
from mimawari.stream import backlog, metrics
from mimawari.stream.topics import Publisher

log = logger(__name__)

EVERY = 15.0
_GIVE_UP_AFTER = 30
_SEVERE = "violence", "sexual", "hate", "self_harm"


async def run(settings: Settings) -> None:
    """Until cancelled. A gauge that cannot be measured is NaN, and not its last value."""
    kafka, stored = [metrics.GROUP_LAG, metrics.OLDEST_EVENT], [metrics.OUTBOX_ROWS, metrics.OUTBOX_OLDEST]
    probed = [metrics.PROBE_SECONDS, metrics.PROBE_SUCCESS] if settings.probe_every else []
    with ExitStack() as stack:
        for gauge in (*kafka, *stored, metrics.OLDEST_SEVERE_ITEM, *probed):
            REGISTRY.register(gauge)
            stack.callback(REGISTRY.unregister, gauge)
        _forget([*kafka, *stored, metrics.PROBE_SECONDS])
        async with Database(settings.database()) as database, asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat("lag", partial(_measure_lag, settings), EVERY, kafka))
            tasks.create_task(_repeat("database", _Stored(database).measure, EVERY, stored))
            if probed:
                tasks.create_task(_repeat("probe", partial(probe, settings), settings.probe_every, probed[:1]))


async def probe(settings: Settings) -> None:
    """The delete goes right behind the comment, so that neither a crash nor a late worker leaves it standing."""
    name = f"probe-{secrets.token_hex(8)}"
    comment = {"type": "comment", "site": PROBE_SITE, "comment_id": name, "text": "記事を読みました。"}
    key, _ = trip.message(comment)
    async with trip.decisions(settings, key) as reader, Publisher(settings) as publisher:
        started = time.monotonic()
        await trip.send(publisher, [comment, trip.deletion(PROBE_SITE, name)])
        while all(record.key != key for some in (await reader.getmany(timeout_ms=1000)).values() for record in some):
            pass
        metrics.PROBE_SECONDS.set(time.monotonic() - started)
        metrics.PROBE_SUCCESS.set_to_current_time()


async def _measure_lag(settings: Settings) -> None:
    waiting = await backlog.waiting(settings)
    metrics.GROUP_LAG.set(waiting.events)
    metrics.OLDEST_EVENT.set(waiting.oldest_seconds)


class _Stored:
    def __init__(self, database: Database) -> None:
        self._database, self._sites = database, set[str]()
        self._first: int | None = None
        self._first_since = 0.0

    async def measure(self) -> None:
        rows, first = await outbox.unsent(self._database)
        if first is None or first != self._first:  # A row holds no time.
            self._first, self._first_since = first, time.monotonic()
        metrics.OUTBOX_ROWS.set(rows)
        metrics.OUTBOX_OLDEST.set(round(time.monotonic() - self._first_since))

        item = review_items.c
        severe = or_(*(item.reasons.contains(f" {reason} ") for reason in _SEVERE))
        query = select(item.site, func.min(item.opened_at)).where(severe, item.site.not_in(RESERVED_SITES))
        oldest, now = dict(map(tuple, await self._database.read(query.group_by(item.site)))), datetime.now(UTC)
        self._sites |= oldest.keys()
        for site in self._sites:
            metrics.OLDEST_SEVERE_ITEM.labels(site).set((now - oldest.get(site, now)).total_seconds())


async def _repeat(what: str, measure: Callable[[], Awaitable[None]], every: float, gauges: list[Gauge]) -> None:
    while True:
        started = time.monotonic()
        try:
            await asyncio.wait_for(measure(), _GIVE_UP_AFTER)
        except Exception as error:  # Nothing that goes wrong here is worth stopping flame watch for.
            cause = str(error) if isinstance(error, MimawariError | KafkaError) else type(error).__name__
            log.warning("monitor_failed", measure=what, cause=cause)
            _forget(gauges)
        await asyncio.sleep(started + every - time.monotonic())


def _forget(gauges: list[Gauge]) -> None:
    for gauge in gauges:
        gauge.set(math.nan)
