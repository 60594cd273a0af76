"""The worker's loop: fetch, decode, score, decide, store, commit. It keeps nothing that a restart would miss."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from aiokafka import ConsumerRecord

from mimawari.events.scores import Assessment
from mimawari.logs import logger
from mimawari.scoring.scorer import Scorer, probe
from mimawari.settings import Settings
from mimawari.store import policies
from mimawari.store.database import Database
from mimawari.stream import metrics
from mimawari.stream.batch import Batch
from mimawari.stream.intake import Intake, consumer_group
from mimawari.stream.liveness import Liveness
from mimawari.stream.patience import Patience
from mimawari.stream.relay import Relay
from mimawari.stream.steps import Steps
from mimawari.stream.topics import Publisher

log = logger(__name__)

_LAG_EVERY = 2.0

_InFlight = tuple[list[ConsumerRecord], Batch, asyncio.Task[Sequence[Assessment | None]]]


class Worker:
    def __init__(self, settings: Settings, scorer: Scorer) -> None:
        self._settings, self._scorer, self._policy_file = settings, scorer, settings.policies()
        self._database, self._publisher, self._patiently = (
            Database(settings.database()),
            Publisher(settings),
            Patience(),
        )
        self._liveness = Liveness(settings, consumer_group(settings), self._patiently)
        self._intake = Intake(settings, self._database, self._liveness.client_id)
        self._relay = Relay(self._database, self._publisher, self._patiently)
        self._steps = Steps(self._database, scorer, self._relay.wake, self._patiently)
        self._slots = asyncio.Semaphore(settings.batches_in_flight)
        self._in_flight: asyncio.Queue[_InFlight] = asyncio.Queue()

    def obstacles(self) -> list[str]:
        """Why the worker is not ready, if it is not."""
        return sorted(set(self._patiently.paused)) or ([] if self._intake.joined else ["join"])

    def is_stuck(self) -> bool:
        return self._liveness.is_stuck()

    async def run(self, stop: asyncio.Event) -> None:
        """Work until `stop` is set, then finish what is in hand, for up to `drain_timeout`."""
        watching = asyncio.create_task(self._liveness.run())
        working, stopped = asyncio.create_task(self._work(stop)), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([working, stopped], return_when=asyncio.FIRST_COMPLETED)
            try:
                await asyncio.wait_for(working, self._settings.drain_timeout if self._intake.joined else 0)
                log.info("worker_drained")
            except TimeoutError:
                log.warning("drain_cut_short", outcome="what was not stored will be read again")
        finally:
            for task in (working, stopped, watching):
                task.cancel()
            for close in (self._intake.stop, self._publisher.close, self._scorer.close, self._database.close):
                with suppress(TimeoutError):
                    await asyncio.wait_for(close(), 3)

    async def _work(self, stop: asyncio.Event) -> None:
        await self._patiently("migrate", self._database.migrate)
        await self._patiently("import_policy", partial(policies.adopt, self._database, self._policy_file))
        await self._relay.prepare()
        await self._patiently("probe", partial(probe, self._scorer))
        await self._patiently("join", self._intake.start)
        log.info("worker_started")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._relay.run())
            fetching = tasks.create_task(self._fetch(tasks))
            sweeping = tasks.create_task(self._steps.sweep(self._settings.batch_size, self._intake.leads))
            chores = self._store(), self._intake.keep_committing(), self._watch_kafka()
            lasting = [tasks.create_task(chore) for chore in chores]
            await stop.wait()
            # Whatever the fetch holds when it is cancelled is not stored, so not committed, so read again.
            fetching.cancel()
            sweeping.cancel()
            await self._in_flight.join()
            self._relay.finish()
            await self._intake.commit()
            for task in lasting:
                task.cancel()

    async def _fetch(self, tasks: asyncio.TaskGroup) -> None:
        """Start batches scoring, a few at a time."""
        while True:
            await self._slots.acquire()
            while not (records := await self._patiently("fetch", self._intake.fetch)):
                pass
            batch = Batch(records, self._settings.topic_prefix)
            # At once, so that the comments just behind them are scored against them.
            await self._steps.save_articles(batch)
            self._in_flight.put_nowait((records, batch, tasks.create_task(self._steps.score(batch.comments))))

    async def _store(self) -> None:
        """Store batches in the order they were fetched, and only then let their offsets be committed."""
        while True:
            records, batch, scoring = await self._in_flight.get()
            self._liveness.begin(sum(record.serialized_value_size for record in records))
            await self._steps.decide(batch.entries(await scoring))
            self._intake.stored(records)
            self._liveness.progress()
            self._slots.release()
            self._in_flight.task_done()
            metrics.EVENTS.inc(len(records))
            metrics.BATCH_SIZE.observe(len(records))
            metrics.DELAY_SECONDS.observe(time.time() - min(record.timestamp for record in records) / 1000)

    async def _watch_kafka(self) -> None:
        """A fetch from a dead broker looks like a quiet topic, so this is what notices."""
        while True:
            await self._patiently("reach_kafka", self._intake.measure_lag)
            await asyncio.sleep(_LAG_EVERY)
