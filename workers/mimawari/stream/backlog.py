"""How much the workers have left to do, seen from outside them."""

from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from mimawari.settings import Settings
from mimawari.store import comments, outbox
from mimawari.store.database import Database
from mimawari.stream.intake import consumer_group
from mimawari.stream.topics import INBOUND, connection


async def lag(settings: Settings) -> int:
    """Events on the inbound topics past the committed offsets."""
    async with AsyncExitStack() as stack:
        admin = AIOKafkaAdminClient(**connection(settings))
        stack.push_async_callback(admin.close)
        await admin.start()
        topics = await admin.describe_topics([settings.topic_prefix + topic for topic in INBOUND])
        partitions = [TopicPartition(t["topic"], p["partition"]) for t in topics for p in t["partitions"]]
        reader = AIOKafkaConsumer(**connection(settings))
        stack.push_async_callback(reader.stop)
        await reader.start()
        ends = await reader.end_offsets(partitions)
        committed = await admin.list_consumer_group_offsets(consumer_group(settings))
    return sum(end - (max(0, committed[each].offset) if each in committed else 0) for each, end in ends.items())


async def is_settled(settings: Settings, database: Database) -> bool:
    """Whether every event so far is stored, swept and published. Checked in the order that work flows."""
    return not await lag(settings) and not await comments.awaiting(database, 1) and await outbox.is_empty(database)
