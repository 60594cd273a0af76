"""The topics, and writing to them."""

import asyncio
import re
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, Self
from zlib import crc32

from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from mimawari.errors import MimawariError, Outage
from mimawari.settings import Settings
from mimawari.store.outbox import Message
from mimawari.stream.cluster import administer
from mimawari.tls import client_context

INBOUND = ("articles", "comments")
OUTBOUND = ("decisions", "signals", "alerts", "dead-letters")
REPLAYED = ("mimawari-replayed", b"1")
"""The header of a dead letter that is sent again."""

LARGEST_BATCH = 1_040_000
"""Room for the largest event, within Kafka's default limit on a batch."""


def brokers(settings: Settings) -> list[str]:
    if not settings.kafka:
        raise MimawariError("No Kafka is configured. Set MIMAWARI_KAFKA to host:port, or try `mimawari demo`.")
    addresses = [address.strip() for address in settings.kafka.split(",")]
    parsed = (re.fullmatch(r"(?:[\w.-]+|\[[\w:.]+\])(?::(\d{1,5}))?", address) for address in addresses)
    if not all(each and int(each[1] or 0) < 2**16 for each in parsed):
        raise MimawariError("`kafka` must be host:port, or several separated by commas, with no scheme.")
    return addresses


def connection(settings: Settings) -> dict[str, Any]:
    """The keyword arguments that every aiokafka client takes. A password turns TLS on, unless that is set off."""
    if bool(settings.kafka_user) != bool(settings.kafka_password):
        raise MimawariError("Set both `kafka_user` and `kafka_password`, or neither.")
    options: dict[str, Any] = {"bootstrap_servers": brokers(settings), "security_protocol": "PLAINTEXT"}
    tls = settings.kafka_tls if settings.kafka_tls is not None else bool(settings.kafka_password) or None
    if context := client_context("kafka", tls, settings.kafka_ca, settings.kafka_certificate, settings.kafka_key):
        options |= {"security_protocol": "SSL", "ssl_context": context}
    if settings.kafka_password:
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": settings.kafka_sasl,
            "sasl_plain_username": settings.kafka_user,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


async def create_topics(settings: Settings) -> list[str]:
    """Create those that are missing, with three copies where there are three brokers. Gives their names."""
    async with administer(connection(settings), 60) as admin:
        existing = await admin.list_topics()
        copies = min(3, len((await admin.describe_cluster())["brokers"]))
        config = {"min.insync.replicas": str(max(1, copies - 1))}
        if missing := [name for name in topic_names(settings) if name not in existing]:
            topics = [NewTopic(name, settings.partitions, copies, topic_configs=config) for name in missing]
            for name, code, message in (await admin.create_topics(topics)).topic_errors:
                if code and for_code(code) is not TopicAlreadyExistsError:
                    raise Outage(f"Kafka does not create the topic {name}: {message}")
    return missing


def topic_names(settings: Settings) -> list[str]:
    return [settings.topic_prefix + topic for topic in INBOUND + OUTBOUND]


def partition_of(key: bytes, partitions: int) -> int:
    """By the key's CRC-32, as librdkafka does."""
    return crc32(key) % partitions


class Publisher:
    """Sends whole batches, at a fraction of the cost of sending each message."""

    def __init__(self, settings: Settings) -> None:
        if settings.kafka:  # A wrong setting stops a role as it starts. Later, a server would run on with no relay.
            connection(settings)
        self.settings = settings
        self._producer: Any = None

    async def publish(self, topic: str, messages: Sequence[Message], headers: Sequence[tuple[str, bytes]] = ()) -> None:
        await self.publish_all({topic: messages}, headers)

    async def publish_all(
        self, topics: Mapping[str, Sequence[Message]], headers: Sequence[tuple[str, bytes]] = ()
    ) -> None:
        """Returns once every in-sync replica has every message, waiting for brokers that are away.

        After a failure, some may have arrived.
        """
        try:
            prefix, acknowledgements = self.settings.topic_prefix, []
            for topic, messages in topics.items():
                acknowledgements += await self._send(prefix + topic, messages, list(headers))
            await asyncio.gather(*acknowledgements)
        except KafkaError:
            # An idempotent producer stays failed after some errors, so the next attempt gets a new one.
            await self.close()
            raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await stop_client(producer)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(
        self, topic: str, messages: Sequence[Message], headers: list[tuple[str, bytes]]
    ) -> list[Awaitable[object]]:
        if self._producer is None:
            self._producer = AIOKafkaProducer(
                **connection(self.settings),
                acks="all",
                enable_idempotence=True,
                max_batch_size=LARGEST_BATCH,
                max_request_size=16 * LARGEST_BATCH,
            )
            await self._producer.start()
        producer = self._producer
        partitions: list[list[Message]] = [[] for _ in await producer.partitions_for(topic)]
        for message in messages:
            partitions[partition_of(message[0], len(partitions))].append(message)
        acknowledgements: list[Awaitable[object]] = []
        for partition, share in enumerate(partitions):
            batch = producer.create_batch()
            for key, value in share:
                while batch.append(key=key, value=value, timestamp=None, headers=headers) is None:
                    acknowledgements.append(await producer.send_batch(batch, topic, partition=partition))
                    batch = producer.create_batch()
            if share:
                acknowledgements.append(await producer.send_batch(batch, topic, partition=partition))
        return acknowledgements


async def stop_client(client: Any) -> None:
    """Stop a producer or consumer, without waiting for a broker that is gone."""
    stopping = asyncio.ensure_future(client.stop())
    await asyncio.wait([stopping], timeout=2)
    stopping.cancel()
    await asyncio.gather(stopping, return_exceptions=True)
