"""The topics as recovery needs them: read up to a fixed end, with the workers away."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from mimawari.errors import MimawariError, Outage
from mimawari.settings import Settings
from mimawari.stream.backlog import look_at
from mimawari.stream.intake import consumer_group
from mimawari.stream.topics import connection, stop_client

_AT_ONCE = 1000
_QUIET_POLLS = 60


class Topics:
    def __init__(self, settings: Settings, reader: Any) -> None:
        self._settings, self._reader, self._group = settings, reader, consumer_group(settings)

    async def require_no_workers(self) -> None:
        async with look_at(self._settings, self._group) as group:
            members = await group.members()
        if members:
            raise MimawariError(
                f"Workers are running ({len(members)} in the group {self._group}). Stop every "
                "worker, watch and server, and run this again. A killed worker counts until its `session_timeout`."
            )

    async def spans(self, topic: str, since: datetime | None = None) -> dict[TopicPartition, range]:
        """Each partition's offsets. They start one record before `since`, which the database ought to know."""
        name = self._settings.topic_prefix + topic
        async with look_at(self._settings, self._group) as group:
            try:
                partitions = await group.partitions([name])
            except Outage:
                raise MimawariError(f"Kafka has no topic {name}. Check `kafka` and `topic_prefix`.") from None
        starts, ends = await self._reader.beginning_offsets(partitions), await self._reader.end_offsets(partitions)
        if since:
            found = await self._reader.offsets_for_times(
                dict.fromkeys(partitions, max(0, int(since.timestamp() * 1000)))
            )
            starts = {each: max(starts[each], (at.offset if at else ends[each]) - 1) for each, at in found.items()}
        return {each: range(starts[each], ends[each]) for each in sorted(partitions)}

    async def read(self, partition: TopicPartition, span: range) -> AsyncIterator[list[ConsumerRecord]]:
        if not span:
            return
        self._reader.assign([partition])
        self._reader.seek(partition, span.start)
        quiet = 0
        while await self._reader.position(partition) < span.stop:
            records = (await self._reader.getmany(timeout_ms=1000, max_records=_AT_ONCE)).get(partition, [])
            quiet = 0 if records else quiet + 1
            if quiet == _QUIET_POLLS:
                raise KafkaError(f"no answer for partition {partition.partition} of {partition.topic}")
            if wanted := [each for each in records if each.offset < span.stop]:
                yield wanted

    async def committed(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        async with look_at(self._settings, self._group) as group:
            return {partition: place.next for partition, place in (await group.places(partitions)).items()}

    async def rewind(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Kafka refuses this if a worker has joined."""
        operator = AIOKafkaConsumer(**connection(self._settings), group_id=self._group, enable_auto_commit=False)
        async with operator:
            operator.assign(list(offsets))
            await operator.commit(dict(offsets))


@asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[Topics]:
    # If retention overtakes the reading, that is an error and not a skip.
    options = {"auto_offset_reset": "none", "isolation_level": "read_committed", "fetch_max_wait_ms": 50}
    reader = AIOKafkaConsumer(**connection(settings), **options)
    try:
        topics = Topics(settings, reader)
        await topics.require_no_workers()
        await reader.start()
        yield topics
    except KafkaError as error:
        raise MimawariError(f"Kafka fails: {error!r}. What is recovered so far is kept: run this again.") from error
    finally:
        await stop_client(reader)
