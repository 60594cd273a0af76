"""Read events in batches, and commit offsets only up to what is stored."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from mimawari.errors import Outage
from mimawari.logs import logger
from mimawari.settings import Settings
from mimawari.store.database import Database
from mimawari.stream import losses, metrics
from mimawari.stream.topics import INBOUND, connection, stop_client

log = logger(__name__)

_IDLE_MS = 200
_SMALL_EVENT = 200
_COMMIT_EVERY = 0.2


def consumer_group(settings: Settings) -> str:
    return f"{settings.topic_prefix}workers"


class Intake(ConsumerRebalanceListener):  # type: ignore[misc]
    """Batches must be reported `stored` in the order they were fetched.

    Then every offset that is committed ends a contiguous stored prefix of its partition, even across a
    rebalance. The worst that a late commit does is to make someone read stored events again.
    """

    def __init__(self, settings: Settings, database: Database, client_id: str = "mimawari") -> None:
        self._settings, self._database, self._client_id = settings, database, client_id
        self._consumer: Any = None
        self._uncommitted: dict[TopicPartition, int] = {}
        self._fetched: dict[TopicPartition, int] = {}
        self._noted: dict[TopicPartition, int] = {}
        self._refused: dict[TopicPartition, int] = {}
        self._unstored = Counter[tuple[str, int]]()
        self._in_flight = 0
        self._may_have_skipped = False
        self._idle = asyncio.Event()
        self._idle.set()
        self._committing = asyncio.Lock()
        self.joined = False

    async def start(self) -> None:
        settings = self._settings
        await self.stop()
        self._consumer = AIOKafkaConsumer(
            **connection(settings),
            group_id=consumer_group(settings),
            enable_auto_commit=False,
            client_id=self._client_id,
            auto_offset_reset="none",  # Any other would pass over a loss in silence.
            metadata_max_age_ms=10_000,  # How soon it sees new partitions, or a topic that was made anew.
            isolation_level="read_committed",
            session_timeout_ms=int(settings.session_timeout * 1000),
            heartbeat_interval_ms=int(settings.session_timeout * 100),
            rebalance_timeout_ms=int(settings.session_timeout * 1000) + 5000,
            # The broker gathers each batch, which costs one request where gathering it here would cost many.
            fetch_max_wait_ms=round(settings.batch_wait * 1000),
            fetch_min_bytes=settings.batch_size * _SMALL_EVENT,
            fetch_max_bytes=16 * 2**20,
        )
        self._consumer.subscribe([settings.topic_prefix + topic for topic in INBOUND], listener=self)
        await self._consumer.start()

    async def stop(self) -> None:
        consumer, self._consumer, self.joined = self._consumer, None, False
        if consumer:
            await stop_client(consumer)

    async def fetch(self) -> list[ConsumerRecord]:
        """Up to `batch_size` records, gathered for up to `batch_wait`. Empty if the topics are quiet."""
        if self._may_have_skipped or self._consumer.assignment() - self._fetched.keys():
            await self._rewind()
        await self._note_places()
        size = self._settings.batch_size
        # Articles first, so that a backlog's comments are not scored without them and then again.
        articles = [each for each in self._consumer.assignment() if each.topic.endswith("articles")]
        try:
            records = await self._poll(articles, 0, size) if articles else []
            records = records or await self._poll([], _IDLE_MS, size)
        except NoOffsetForPartitionError:
            return []  # The next fetch rewinds.
        except OffsetOutOfRangeError as error:
            self._refused.update(error.args[0])
            return []
        if records:
            self._track(+1)
        return records

    def stored(self, records: list[ConsumerRecord]) -> None:
        ends = {(record.topic, record.partition): record.offset + 1 for record in records}
        self._uncommitted.update({TopicPartition(*partition): end for partition, end in ends.items()})
        self._unstored.subtract(ends.keys())
        self._track(-1)

    async def keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_EVERY)
            await self.commit()

    async def measure_lag(self) -> None:
        """By asking the brokers, since a paused worker fetches nothing that would tell it."""
        try:
            async with asyncio.timeout(5):
                ends = await self._consumer.end_offsets(self._consumer.assignment())
                metrics.LAG.set(sum([max(0, end - await self._consumer.position(p)) for p, end in ends.items()]))
        except IllegalStateError:
            pass  # A rebalance took a partition away meanwhile.
        except TimeoutError:
            raise Outage("Kafka does not answer") from None

    async def commit(self) -> None:
        """A commit that fails loses nothing, and is tried again with the next."""
        async with self._committing:
            if offsets := self._owned(self._uncommitted):
                try:
                    await self._consumer.commit(offsets)
                except KafkaError as error:
                    log.warning("commit_failed", cause=type(error).__name__)
                    return
                self._uncommitted = {each: end for each, end in self._uncommitted.items() if offsets.get(each) != end}

    def leads(self) -> bool:
        """True of one worker in the group at a time, give or take a rebalance."""
        return TopicPartition(self._settings.topic_prefix + "comments", 0) in self._consumer.assignment()

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """Finish what is in hand if that is quick, which spares the next owner from scoring it again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.session_timeout / 2):
                await self._idle.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self.commit()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._uncommitted.clear()
        self._fetched.clear()
        self._noted.clear()
        self.joined = True
        log.info("partitions_assigned", count=len(assigned))

    async def _poll(self, partitions: list[TopicPartition], wait_ms: int, limit: int) -> list[ConsumerRecord]:
        # A poll that fails on one partition drops what it had taken from the others, and stays past it.
        self._may_have_skipped = True
        polled = await self._consumer.getmany(*partitions, timeout_ms=wait_ms, max_records=limit)
        self._may_have_skipped = False
        self._unstored.update(polled.keys())
        self._fetched.update({partition: some[-1].offset + 1 for partition, some in polled.items()})
        return [record for some in polled.values() for record in some]

    async def _note_places(self) -> None:
        """Commit where a partition with nothing in hand stands, too.

        That is past transaction markers, which would count as lag, and gives a new group a place to tell a loss by.
        """
        with suppress(IllegalStateError, TimeoutError):  # In a rebalance.
            async with asyncio.timeout(1):
                for partition in [each for each in self._owned(self._fetched) if not self._unstored[each]]:
                    place = self._fetched[partition] = await self._consumer.position(partition)
                    if self._noted.get(partition) != place:
                        self._noted[partition] = self._uncommitted[partition] = place

    async def _rewind(self) -> None:
        """Put each partition just after the last record that was handed on, or report why that cannot be."""
        consumer, partitions = self._consumer, list(self._consumer.assignment())
        starts = await consumer.beginning_offsets(partitions)
        commits = await asyncio.gather(*map(consumer.committed, partitions))
        is_established = await losses.is_established(self._database, consumer_group(self._settings))
        for partition, committed in zip(partitions, commits, strict=True):
            start, offset = starts[partition], self._fetched.get(partition, committed)
            if offset is None:
                if start and is_established:
                    await losses.report(self._database, partition, None, start)
            elif (read := max(offset, committed or 0)) < start:  # Another may have read on while this one was frozen.
                await losses.report(self._database, partition, read, start)
            elif start <= offset == self._refused.get(partition):  # The partition has lost its end.
                await losses.report(self._database, partition, None, offset)
                offset = None
            consumer.seek(partition, place := max(offset or 0, start))
            self._fetched[partition] = place
            self._refused.pop(partition, None)
        self._may_have_skipped = False

    def _owned(self, offsets: dict[TopicPartition, int]) -> dict[TopicPartition, int]:
        owned = self._consumer.assignment()
        return {partition: end for partition, end in offsets.items() if partition in owned}

    def _track(self, change: int) -> None:
        self._in_flight += change
        metrics.IN_FLIGHT.set(self._in_flight)
        if self._in_flight:
            self._idle.clear()
        else:
            self._idle.set()
