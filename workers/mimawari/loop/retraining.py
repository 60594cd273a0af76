"""One retraining: gather the verdicts, train on from the live bundle, and put what passes the gate in shadow."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import TypeVar

from mimawari.errors import MimawariError, Outage
from mimawari.evaluation.examples import Taught
from mimawari.events.scores import CONFIGURED
from mimawari.learning import comparison, gate
from mimawari.learning.findings import Findings
from mimawari.learning.onward import train_on
from mimawari.loop import runs, sets
from mimawari.loop.runs import Report, Run
from mimawari.scoring.build import built_like, serving_bundle, unpacked
from mimawari.scoring.bundle import Bundle
from mimawari.settings import Settings
from mimawari.store import registry, rollouts
from mimawari.store.database import Database

T = TypeVar("T")


class Retraining:
    def __init__(self, database: Database, settings: Settings, actor: str, shows_progress: bool = False) -> None:
        self._database, self._settings, self._actor, self._shows_progress = database, settings, actor, shows_progress

    async def live_bundle(self, site: str) -> tuple[int, Bundle]:
        number = (await rollouts.state(self._database, site)).live
        configured = await asyncio.to_thread(serving_bundle, self._settings.model)
        if number == CONFIGURED:
            return number, configured
        return number, await asyncio.to_thread(unpacked, *await registry.files(self._database, number), configured)

    async def carry_out(
        self, run: Run, pseudo: Sequence[Taught] = (), out: Path | None = None, given: Bundle | None = None
    ) -> Report:
        """With a `given` bundle, only the gate. After an `Outage`, the run is taken up again once its lease ends."""
        renewing = asyncio.create_task(self._keep_lease(run))
        try:
            report = await self._attempt(run.site, pseudo, out, given)
        except Outage:
            raise
        except MimawariError as error:
            report = Report("failed", fault=str(error))
        except asyncio.CancelledError:
            await runs.finish(self._database, run, Report("failed", fault="It was interrupted."))
            raise
        finally:
            renewing.cancel()
        await runs.finish(self._database, run, report)
        return report

    async def _attempt(self, site: str, pseudo: Sequence[Taught], out: Path | None, given: Bundle | None) -> Report:
        if (await rollouts.state(self._database, site)).stage == "canary":
            raise MimawariError(f"{site} has a canary. Promote or withdraw it first.")
        its = await sets.gather(self._database, site)
        report = Report("too_few", labels=len(its.training) + len(its.held_out))
        if not gate.can_tell(its.held_out):
            return report
        await sets.save(self._database, site, its)
        number, live = await self.live_bundle(site)
        report.parent, report.training_set = live.version, its.version
        out = out or self._settings.home / "training" / sha256(site.encode()).hexdigest()[:12]

        def work() -> tuple[Bundle, Findings]:
            if not (candidate := given):
                unseen = comparison.besides(pseudo, its.held_out)
                kept, report.pseudo = comparison.helpful(live, its.training, unseen, self._shows_progress)
                candidate = train_on(live, [*kept, *its.training], out, self._shows_progress, its.version)
            with TemporaryDirectory() as scratch:
                return candidate, gate.judge(live, built_like(candidate, live, Path(scratch)), its.held_out)

        candidate, report.gate = await _apart(work)
        report.candidate, report.outcome = candidate.version, "passed" if report.gate.passed else "refused"
        if report.gate.passed:
            entered = await registry.add(self._database, candidate.files(), site)
            await rollouts.enter(self._database, site, entered, number, self._actor)
        return report

    async def _keep_lease(self, run: Run) -> None:
        while True:
            await asyncio.sleep(runs.LEASE.total_seconds() / 4)
            with suppress(Outage):
                await runs.renew(self._database, run)


async def _apart(work: Callable[[], T]) -> T:
    """In a thread that an interrupted process does not wait for."""
    outcome = Future[T]()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
