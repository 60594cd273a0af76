"""Bring a database that was restored from a backup up to the topics.

Each step adds only what is missing, a batch to a transaction, and offsets move last. So it can be cut short and rerun.
"""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import TypeVar

import msgspec
from aiokafka import TopicPartition
from sqlalchemy import select, tuple_

from mimawari.errors import MimawariError
from mimawari.events.outbound import Decision
from mimawari.events.signals import SectionChange
from mimawari.operations import recover_decisions
from mimawari.operations.recover_cases import lacks_text
from mimawari.operations.recover_events import Replay
from mimawari.operations.recover_topics import Topics, opened
from mimawari.policy.case import Case
from mimawari.progress import say, step
from mimawari.settings import Settings
from mimawari.store import tables
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.stream.topics import INBOUND

T = TypeVar("T")
_STRETCH = 20_000


@dataclass
class Recovered:
    decisions: int = 0
    by_patrol: int = 0
    sections: int = 0
    events: Counter[str] = field(default_factory=Counter)
    undecided: int = 0
    rewound: int = 0
    textless: int = 0
    clashes: int = 0
    reissued: int = 0
    unreadable: int = 0
    too_short: set[str] = field(default_factory=set)
    """Topics whose first record is news to the database, so that earlier ones may be too."""

    def lines(self) -> Iterator[str]:
        events = self.events
        yield f"Decisions taken back: {self.decisions:,}, of them by patrol: {self.by_patrol:,}"
        yield f"Changes of comment sections taken back: {self.sections:,}"
        yield f"Texts taken back: {events['texts']:,}"
        yield f"Reports and appeals taken back: {events['requests']:,}"
        yield f"Dead letters taken back: {events['letters']:,}"
        yield f"Deletes applied again: {events['deletes']:,}"
        yield f"Comments left for the workers to decide: {self.undecided:,}"
        yield f"Events that offsets were rewound by: {self.rewound:,}"

    def warnings(self) -> Iterator[str]:
        if self.textless:
            yield (
                f"Decided comments whose text is not on the topic: {self.textless:,}. If they came over HTTP, write "
                "their events to the comments topic, and run this again."
            )
        if self.clashes:
            yield (
                f"Decisions that share their `seq` with another: {self.clashes:,}, since a role ran on the restored "
                f"database. Comments that get their decision again now, under a new `seq`: {self.reissued:,}."
            )
        if self.unreadable:
            yield f"Messages on the decision topic that are no decisions, and were passed over: {self.unreadable:,}."


async def recover(settings: Settings, database: Database, since: datetime | None = None) -> Recovered:
    if not (await database.schema())[0]:
        raise MimawariError(
            "The database is empty. Check `database_url`, and restore the backup first. "
            "If there is no backup, run `mimawari migrate`, and then this takes back all that the topics hold."
        )
    await database.migrate()
    async with opened(settings) as topics:
        return await _Recovery(settings, database, topics, since).run()


class _Recovery:
    def __init__(self, settings: Settings, database: Database, topics: Topics, since: datetime | None) -> None:
        self._settings, self._database, self._topics, self._since = settings, database, topics, since
        self._clerk, self._done = Clerk(database), Recovered()

    async def run(self) -> Recovered:
        topics, done = self._topics, self._done
        published = await topics.spans("decisions", self._since)
        with step(f"Reading {sum(map(len, published.values())):,} decisions"):
            await self._take_decisions(published)
            await self._take_sections()
        spans = {p: span for topic in INBOUND for p, span in (await topics.spans(topic, self._since)).items()}
        committed = await topics.committed(list(spans))
        with step(f"Reading {sum(map(len, spans.values())):,} events"):
            resume = {p: await self._take_events(p, span, committed[p]) for p, span in spans.items()}
            await self._database.scrub()
        await self._require_stillness(published)
        if behind := {p: offset for p, offset in resume.items() if offset < committed[p]}:
            await topics.rewind(behind)
            done.rewound = sum(committed[p] - offset for p, offset in behind.items())
        done.textless = await self._count_textless()
        return done

    async def _take_decisions(self, spans: dict[TopicPartition, range]) -> None:
        done = self._done
        for partition, span in spans.items():
            follows_a_gap = span.start > 0
            async for some, unreadable in self._decoded(partition, span, Decision):
                taken = await self._under_policies(recover_decisions.take, some)
                if follows_a_gap and some and some[0] in taken.decisions[:1]:
                    self._starts_late(partition.topic)
                follows_a_gap &= not some
                done.decisions += len(taken.decisions)
                done.by_patrol += sum(each.source == "patrol" for each in taken.decisions)
                done.clashes, done.unreadable = done.clashes + taken.clashes, done.unreadable + unreadable
        for partition, span in spans.items() if done.clashes else ():  # Only now is the next `seq` known.
            async for some, _ in self._decoded(partition, span, Decision):
                done.reissued += await self._under_policies(recover_decisions.settle_clashes, some)

    async def _take_sections(self) -> None:
        for partition, span in (await self._topics.spans("alerts", self._since)).items():
            async for some, _ in self._decoded(partition, span, SectionChange):
                self._done.sections += await self._database.transact(
                    partial(recover_decisions.take_sections, changes=some)
                )

    async def _take_events(self, partition: TopicPartition, span: range, committed: int) -> int:
        """Gives the offset of the first event that a worker has yet to decide."""
        replay, resume, done = Replay(self._database, self._settings.topic_prefix, committed), committed, self._done
        async for records in self._topics.read(partition, span):
            found = await replay.take(records)
            if 0 < span.start < committed and span.start in found.news:
                self._starts_late(partition.topic)
            done.events += found.counts
            done.undecided += len(found.undecided)
            resume = min([resume, *found.undecided])
        return resume

    def _starts_late(self, topic: str) -> None:
        """Said at once: this run may be cut short, and to the next the record is no longer news."""
        if topic not in self._done.too_short:
            self._done.too_short.add(topic)
            say(
                f"Warning: What is read of {topic} starts after the backup. Give an earlier --since, or none. If "
                "Kafka's retention has dropped the rest, restore a later backup. Another run will not say this again."
            )

    async def _require_stillness(self, published: dict[TopicPartition, range]) -> None:
        await self._topics.require_no_workers()
        now = await self._topics.spans("decisions")
        if any(now[partition].stop != span.stop for partition, span in published.items()):
            raise MimawariError(
                "Decisions were published meanwhile, so a server or a watch is running. Stop it, and run this again."
            )

    async def _count_textless(self) -> int:
        """A stretch of keys at a time, since no index has them and one query could time out."""
        comments, count, after = tables.comments.c, 0, ("", "")
        key = comments.site, comments.comment_id
        empty = select(tables.comments).where(comments.text == "", comments.unscored_floor.is_(None))
        while True:
            onward = tuple_(*key) > after
            ends = await self._database.read(select(*key).where(onward).order_by(*key).offset(_STRETCH).limit(1))
            rows = await self._database.read(empty.where(onward, *(tuple_(*key) <= tuple(end) for end in ends)))
            count += sum(lacks_text(Case(*row)) for row in rows)
            if not ends:
                return count
            after = tuple(ends[0])

    async def _under_policies(self, work: Callable[..., Awaitable[T]], some: list[Decision]) -> T:
        live = await self._clerk.policies({each.site for each in some})
        return await self._database.transact(lambda connection: work(connection, some, live))

    async def _decoded(
        self, partition: TopicPartition, span: range, kind: type[T]
    ) -> AsyncIterator[tuple[list[T], int]]:
        """The records of that kind, and how many others there were among them."""
        async for records in self._topics.read(partition, span):
            some = []
            for record in records:
                with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    some.append(msgspec.json.decode(record.value or b"", type=kind))
            yield some, len(records) - len(some)
