"""The loop, running itself: in a child of `watch`, or of `serve` where there is no Kafka.

What scores and trains is imported when it is first needed, so a role with little traffic does not carry it.
"""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import func, select

from mimawari.errors import MimawariError, Outage
from mimawari.events.inbound import EPOCH
from mimawari.events.reserved import RESERVED_SITES
from mimawari.logs import logger
from mimawari.loop import runs, samples, sets, stages, windows
from mimawari.settings import Settings
from mimawari.store import audit, brakes, rollouts
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.store.tables import sites, verdicts
from mimawari.stream.background import Chores
from mimawari.stream.lineup import Lineup
from mimawari.stream.service import configured_scorer

if TYPE_CHECKING:
    from mimawari.loop.drift import Drift

log = logger(__name__)

_VERDICTS_AFTER_DRIFT = 20
_WINDOWS_BETWEEN_RUNS = 6
_A_SHADOW_WAITS = timedelta(days=7)


def chores(database: Database, settings: Settings) -> Chores:
    loop, rest = Loop(database, settings), min(60, settings.drift_window / 4)
    return {
        "measure_drift": (loop.close_windows, rest),
        "plan_training": (loop.plan, rest),
        "train": (loop.train, min(5, rest)),
        "clear_brakes": (partial(brakes.clear_ended, database), min(10, rest)),
        "roll_out": (loop.roll_out, min(2, rest)),
    }


class Loop:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings, self._clerk = database, settings, Clerk(database)
        self._window = timedelta(seconds=settings.drift_window)
        self._drift: Drift | None = None
        self._lineup: Lineup | None = None

    async def close_windows(self, now: datetime | None = None) -> None:
        """A window lasts until it has had its time, and enough comments."""
        now, ends = now or datetime.now(UTC), {e.site: e.ended_at for e in await windows.newest(self._database)}
        for site in await self._sites():
            start = ends.get(site, EPOCH)
            if now - start >= self._window and (sample := await samples.of_window(self._database, site, start, now)):
                self._drift = self._drift or await asyncio.to_thread(self._new_drift)
                await self._drift.close_window(site, await self._clerk.policy(site), sample, start, now)

    async def plan(self) -> None:
        """Ask for a retraining where drift, or enough new verdicts, call for one."""
        database, now = self._database, datetime.now(UTC)
        drifting = {each.site for each in await windows.newest(database) if each.readings.alerting}
        states = await rollouts.states(database)
        for site in await self._sites():
            wishes, stage = (await self._clerk.policy(site)).learning, site in states and states[site].stage
            past = await runs.latest(database, site, 10)
            last = past[0].asked_at if past else EPOCH
            used = next((run.asked_at for run in past if run.state != "failed"), EPOCH)
            rest = _A_SHADOW_WAITS if stage else self._window * (1 if site in drifting else _WINDOWS_BETWEEN_RUNS)
            if not wishes.retrain or stage == "canary" or now - last < rest:
                continue
            enough = min(wishes.new_verdicts, _VERDICTS_AFTER_DRIFT) if site in drifting else wishes.new_verdicts
            new = (
                select(verdicts.c.id)
                .filter_by(site=site)
                .where(verdicts.c.decided_at > used, sets.MAY_TEACH)
                .limit(enough)
            )
            if (await database.read(select(func.count()).select_from(new.subquery())))[0][0] == enough:
                await runs.ask(database, site, "drift" if site in drifting else "verdicts", audit.AUTOMATION)

    async def train(self) -> bool:
        if run := await runs.claim(self._database):
            from mimawari.loop.retraining import Retraining

            report = await Retraining(self._database, self._settings, audit.AUTOMATION).carry_out(run)
            log.info("training_ended", outcome=report.outcome, candidate=report.candidate, fault=report.fault)
        return run is not None

    async def roll_out(self) -> bool:
        """One site's candidate that cannot be scored does not hold up another's."""
        more, outage = False, None
        for site, state in (await rollouts.states(self._database)).items():
            if state.candidate:
                try:
                    more |= await stages.advance(self._database, await self._scoring(), site, state)
                except Outage as error:
                    outage = error
        if outage and not more:
            raise outage
        return more

    async def _scoring(self) -> Lineup:
        settings = self._settings
        if not self._lineup:
            scorer = (
                configured_scorer(settings) if settings.triton else await asyncio.to_thread(configured_scorer, settings)
            )
            self._lineup = Lineup(self._database, scorer)
        return self._lineup

    async def _sites(self) -> list[str]:
        return [
            site
            for (site,) in await self._database.read(select(sites.c.site).where(sites.c.site.not_in(RESERVED_SITES)))
        ]

    def _new_drift(self) -> "Drift":
        from mimawari.loop.drift import Drift
        from mimawari.scoring.build import encoder_digest, serving_bundle
        from mimawari.scoring.relevance import Relevance

        try:
            bundle = serving_bundle(self._settings.model)
        except MimawariError as error:
            raise Outage(str(error)) from None
        return Drift(self._database, Relevance(bundle), encoder_digest(bundle)[:12])
