"""Play a site: send events, and read their decisions back."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer

from mimawari.events.outbound import message_key
from mimawari.settings import Settings
from mimawari.store.outbox import Message
from mimawari.stream.backlog import look_at
from mimawari.stream.intake import consumer_group
from mimawari.stream.topics import Publisher, connection, partition_of, stop_client

AT_ONCE = 2000


def message(event: dict[str, Any]) -> Message:
    """A comment's key is its decisions' too."""
    return message_key((event["site"], event.get("comment_id") or event["article_id"])), msgspec.json.encode(event)


def deletion(site: str, comment_id: str) -> dict[str, Any]:
    return {"type": "delete", "site": site, "comment_id": comment_id}


async def send(publisher: Publisher, events: Iterable[dict[str, Any]], topic: str = "comments") -> int:
    """Gives how many there were."""
    count, messages = 0, map(message, events)
    while some := list(islice(messages, AT_ONCE)):
        await publisher.publish(topic, some)
        count += len(some)
    return count


@asynccontextmanager
async def decisions(settings: Settings, key: bytes | None = None) -> AsyncIterator[Any]:
    """A consumer of the decisions from now on, in no group. With a `key`, of that one's partition alone."""
    there, back = (settings.topic_prefix + topic for topic in ("comments", "decisions"))
    # First, or a broker that creates topics on use would make a missing one with one partition and one replica.
    async with look_at(settings, consumer_group(settings)) as group:
        partitions = sorted(each for each in await group.partitions([there, back]) if each.topic == back)
    reader = AIOKafkaConsumer(**connection(settings))
    try:
        await reader.start()
        reader.assign([partitions[partition_of(key, len(partitions))]] if key else partitions)
        await reader.seek_to_end()
        yield reader
    finally:
        await stop_client(reader)
