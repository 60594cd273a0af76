"""How much a consumer group has left to do, seen from outside it."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import GroupCoordinatorNotAvailableError, GroupLoadInProgressError, for_code

from mimawari.errors import Outage
from mimawari.settings import Settings
from mimawari.store import comments, outbox
from mimawari.store.database import Database
from mimawari.stream.cluster import administer
from mimawari.stream.intake import consumer_group
from mimawari.stream.topics import INBOUND, connection, stop_client


class Waiting(NamedTuple):
    events: int
    oldest_seconds: float
    dropped: int
    """Gone from the topics unread, and not yet reported by a worker."""
    workers: int


class _Place(NamedTuple):
    next: int
    end: int
    dropped: int


class Outlook:
    """One look at a group."""

    def __init__(self, admin: Any, reader: Any, group: str, coordinator: int) -> None:
        self._admin, self._reader, self._group, self._coordinator = admin, reader, group, coordinator

    async def partitions(self, topics: list[str]) -> list[TopicPartition]:
        # All are asked for, since a broker may create a topic that is asked for by name.
        known = {each["topic"]: each["partitions"] for each in await self._admin.describe_topics()}
        if missing := [name for name in topics if name not in known]:
            raise Outage(f"Kafka has no topic {missing[0]}. Run `mimawari topics`.")
        return [TopicPartition(name, each["partition"]) for name in topics for each in known[name]]

    async def members(self) -> list[tuple[str, list[TopicPartition]]]:
        """Each one's client id and partitions. During a rebalance they have none."""
        (answer,) = await self._admin.describe_consumer_groups([self._group], self._coordinator)
        (group,) = answer.to_object()["groups"]
        if group["error_code"]:
            raise for_code(group["error_code"])(self._group)
        shares = ((each["client_id"], each["member_assignment"]) for each in group["members"])
        return [
            (name, ConsumerProtocolMemberAssignment.decode(its).partitions() if its else []) for name, its in shares
        ]

    async def places(self, partitions: list[TopicPartition]) -> dict[TopicPartition, _Place]:
        committed = await self._admin.list_consumer_group_offsets(self._group, self._coordinator)
        starts, ends = await self._reader.beginning_offsets(partitions), await self._reader.end_offsets(partitions)
        places = {}
        for each, start in starts.items():
            done = committed[each].offset if each in committed and committed[each].offset >= 0 else start
            places[each] = _Place(min(max(done, start), ends[each]), ends[each], max(0, start - done))
        return places

    async def lag(self, partitions: list[TopicPartition]) -> int:
        return sum(each.end - each.next for each in (await self.places(partitions)).values())

    async def oldest(self, places: dict[TopicPartition, _Place]) -> float | None:
        """The earliest timestamp among the next events of these partitions."""
        behind, times = {each: place for each, place in places.items() if place.next < place.end}, []
        self._reader.assign(list(behind))
        for each, place in behind.items():
            self._reader.seek(each, place.next)
        while behind:
            polled = await self._reader.getmany(*behind, timeout_ms=100)
            times += [some[0].timestamp / 1000 for some in polled.values()]
            # What waits may be no event, but the marker of a transaction.
            read = [p for p, place in behind.items() if p in polled or await self._reader.position(p) >= place.end]
            self._reader.pause(*read)
            behind = {each: place for each, place in behind.items() if each not in read}
        return min(times, default=None)


@asynccontextmanager
async def look_at(settings: Settings, group: str) -> AsyncIterator[Outlook]:
    """On new connections, so that what it sees does not depend on a consumer that may be stuck."""
    options = connection(settings)
    async with administer(options) as admin:
        reader = AIOKafkaConsumer(
            **options, isolation_level="read_committed", auto_offset_reset="earliest", fetch_max_wait_ms=50
        )
        try:
            await reader.start()
            yield Outlook(admin, reader, group, await _coordinator(admin, group))
        finally:
            await stop_client(reader)


async def _coordinator(admin: Any, group: str) -> int:
    while True:
        try:
            return int(await admin.find_coordinator(group))
        except (GroupCoordinatorNotAvailableError, GroupLoadInProgressError):  # A broker makes one when first asked.
            await asyncio.sleep(0.2)


async def lag(settings: Settings, topics: tuple[str, ...] = INBOUND) -> int:
    """Events on the inbound topics past the committed offsets."""
    async with look_at(settings, consumer_group(settings)) as group:
        return await group.lag(await group.partitions([settings.topic_prefix + topic for topic in topics]))


async def waiting(settings: Settings) -> Waiting:
    async with look_at(settings, consumer_group(settings)) as group:
        partitions, now = await group.partitions([settings.topic_prefix + topic for topic in INBOUND]), time.time()
        places = await group.places(partitions)
        return Waiting(
            sum(each.end - each.next for each in places.values()),
            max(0, now - (await group.oldest(places) or now)),
            sum(each.dropped for each in places.values()),
            len(await group.members()),
        )


async def is_settled(settings: Settings, database: Database) -> bool:
    """Whether every event so far is stored, swept and published. Checked in the order that work flows."""
    return not await lag(settings) and not await comments.awaiting(database, 1) and await outbox.is_empty(database)
