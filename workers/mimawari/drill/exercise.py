"""What both drills do: play the site and the patrol, wait for the workers, and call the checker."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Self

from aiokafka.errors import KafkaError

from mimawari.drill.checker import Checker
from mimawari.drill.evidence import Ended, gather
from mimawari.drill.patrol import Patrol
from mimawari.drill.rig import Rig
from mimawari.drill.traffic import Traffic
from mimawari.errors import Outage
from mimawari.progress import step
from mimawari.store.database import Database
from mimawari.stream.backlog import is_settled, lag
from mimawari.stream.patience import Patience
from mimawari.stream.topics import Publisher, connection

_GIVE_UP = 90
"""Seconds without progress, after which the checker says what is missing."""


class Outcome(NamedTuple):
    counts: dict[str, int]
    pauses: list[tuple[str, float]]
    breaches: dict[str, list[str]]
    """By promise."""

    @property
    def passed(self) -> bool:
        return not any(self.breaches.values())


class Exercise:
    def __init__(self, rig: Rig, seed: int) -> None:
        self.rig, self.patrol, self.ends = rig, Patrol(seed), list[Ended]()
        self.database = Database(rig.settings.database())
        self._traffic, self._publisher, self._sent = Traffic(seed), Publisher(rig.settings), list[bytes]()
        self._sending = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.rig.kill_workers()
        await self._publisher.close()
        await self.database.close()

    async def start_workers(self) -> None:
        with step("Starting the workers"):
            await asyncio.to_thread(self.rig.start_workers)

    async def send(self, count: int) -> None:
        """As a site does: in order, and again until Kafka acknowledges."""
        async with self._sending:
            events = self._traffic.take(count)
            await Patience()("send", partial(self._publisher.publish_all, events))
            self._sent += [value for some in events.values() for _, value in some]

    async def catch_up(self) -> bool:
        """Whether the workers got to the end of the topics."""
        return await self._until(partial(lag, self.rig.settings))

    async def settle(self) -> None:
        async def unsettled() -> int:
            return not await is_settled(self.rig.settings, self.database)

        if await self.catch_up():
            await self._until(unsettled)

    async def check(self) -> Outcome:
        settings = self.rig.settings
        with step("Checking the topics and the database"):
            await self.settle()
            found = await gather(connection(settings), settings.topic_prefix, settings.database())
            checker = Checker(found, self._sent, self.patrol.given, self.ends)
            counts = {
                "events": len(self._sent),
                "decisions": len(found.tables["decisions"]),
                "decisions published again": len(found.topics["decisions"]) - len(found.tables["decisions"]),
                "verdicts": len(self.patrol.given),
                "deleted comments": sum(row["deleted"] for row in found.tables["comments"]),
                "dead letters": len(found.tables["dead_letters"]),
                "models": len({each["model"] for each in found.parsed("decisions")} - {None}),
                "faults": len(self.ends),
                "drains cut short": sum(each.log.read_text().count("drain_cut_short") for each in self.rig.workers),
            }
            return Outcome(counts, checker.pauses(), checker.breaches())

    async def _until(self, left: Callable[[], Awaitable[int]]) -> bool:
        last, deadline = None, time.monotonic() + _GIVE_UP
        while time.monotonic() < deadline:
            with suppress(Outage, KafkaError, TimeoutError):
                if not (now := await asyncio.wait_for(left(), 10)):
                    return True
                if now != last:
                    last, deadline = now, time.monotonic() + _GIVE_UP
            await asyncio.sleep(0.3)
        return False
