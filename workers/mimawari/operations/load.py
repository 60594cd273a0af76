"""Load a deployment with made-up comments, and time each one to its decision."""

import asyncio
import secrets
import time
from array import array
from collections.abc import Awaitable, Iterable
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
from aiokafka.errors import KafkaError

from mimawari.errors import Outage
from mimawari.events.reserved import LOAD_SITE
from mimawari.operations import trip, workload
from mimawari.progress import say, step
from mimawari.settings import Settings
from mimawari.stream.backlog import lag
from mimawari.stream.topics import Publisher

T = TypeVar("T")

_LINGER = 0.02
"""A site's producer gathers messages for about as long. The wait counts as delay."""


class Figures(NamedTuple):
    sent: int
    decided: int
    lost: int
    sent_per_second: float
    decided_per_second: float
    p50_ms: float | None
    p99_ms: float | None


class Run:
    """Open loop: a comment is timed from when it was due, so a slow system cannot hide behind a slowed sender."""

    def __init__(self, settings: Settings, publisher: Publisher, patience: float = 60) -> None:
        self._settings, self._publisher, self._patience = settings, publisher, patience
        self._due: dict[bytes, float] = {}
        self.sent, self._delays = 0, array("f")
        self._started = self._sent_at = self._decided_at = 0.0

    async def measure(self, comments: Iterable[workload.Event], rate: float | None) -> Figures:
        """With no `rate`, flat out. What has no decision once none has come for `patience` seconds is lost."""
        async with trip.decisions(self._settings) as reader:
            self._started = time.monotonic()
            sending = asyncio.create_task(self._send(comments, rate))
            try:
                while not sending.done() or (self._due and not sending.exception() and not self._has_waited()):
                    for records in (await reader.getmany(timeout_ms=100)).values():
                        self._note(record.key for record in records)
                sending.result()
            finally:
                sending.cancel()
        decided = len(self._delays)
        p50, p99 = (np.percentile(self._delays, [50, 99]) * 1000).round().tolist() if decided else (None, None)
        rates = self._rate(self.sent, self._sent_at), self._rate(decided, self._decided_at)
        return Figures(self.sent, decided, len(self._due), *rates, p50, p99)

    async def _send(self, comments: Iterable[workload.Event], rate: float | None) -> None:
        messages = map(trip.message, comments)
        while True:
            now = time.monotonic()
            owed = min(int((now - self._started) * rate) + 1 - self.sent, trip.AT_ONCE) if rate else trip.AT_ONCE
            if some := list(islice(messages, owed)):
                for number, (key, _) in enumerate(some, self.sent):
                    self._due[key] = self._started + number / rate if rate else time.monotonic()
                self.sent += len(some)
                await _within(self._patience, self._publisher.publish("comments", some), "Kafka took no comment")
                self._sent_at = time.monotonic()
            if len(some) < owed:
                return
            if owed < trip.AT_ONCE:
                await asyncio.sleep(now + _LINGER - time.monotonic())

    def _note(self, keys: Iterable[bytes]) -> None:
        now = time.monotonic()
        for key in keys:
            if (due := self._due.pop(key, None)) is not None:
                self._delays.append(now - due)
                self._decided_at = now

    def _has_waited(self) -> bool:
        return time.monotonic() - max(self._sent_at, self._decided_at) > self._patience

    def _rate(self, count: int, until: float) -> float:
        return round(count / (until - self._started), 1) if count else 0


async def load(
    settings: Settings, count: int, rate: float | None, length: str, one_article: bool, keep: bool, patience: float
) -> Figures:
    name = f"load-{secrets.token_hex(4)}-"
    comments = workload.comments(LOAD_SITE, count, length, name, one_article=one_article)
    await lag(settings)  # Its errors name their cause.
    async with Publisher(settings) as publisher:
        with step("Sending articles"):
            await _within(patience, _send_articles(settings, publisher), "No worker took the articles")
        run = Run(settings, publisher, patience)
        try:
            with step(f"Sending {count:,} comments " + (f"at {rate:g} a second" if rate else "flat out")):
                return await run.measure(comments, rate)
        except KafkaError as error:
            raise Outage(f"Kafka: {error}") from None
        finally:
            if not keep:
                await _delete(publisher, name, run.sent, patience)


async def _delete(publisher: Publisher, name: str, count: int, patience: float) -> None:
    try:
        with step("Deleting them"):
            for first in range(0, count, trip.AT_ONCE):
                numbers = range(first, min(first + trip.AT_ONCE, count))
                deletions = (trip.deletion(LOAD_SITE, f"{name}{number}") for number in numbers)
                await _within(patience, trip.send(publisher, deletions), "Kafka took no deletion")
    except Outage as error:  # The figures still stand.
        say(f"Some stay in the database. {error}")


async def _send_articles(settings: Settings, publisher: Publisher) -> None:
    await trip.send(publisher, workload.articles(LOAD_SITE), "articles")
    while await lag(settings, ("articles",)):
        await asyncio.sleep(0.2)


async def _within(seconds: float, work: Awaitable[T], failure: str) -> T:
    try:
        return await asyncio.wait_for(work, seconds)
    except TimeoutError:
        raise Outage(f"{failure} in {seconds:g} s. See `mimawari status`.") from None
    except KafkaError as error:
        raise Outage(f"{failure}: {error}") from None
