"""What a drill leaves behind, read as plain JSON and SQL. Neither this nor the checker imports the product."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import asyncpg
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

TAG = r"\[\[(\w+):\d+\]\]"
"""Starts every text, and names its comment."""
_TOPICS = ("articles", "comments", "decisions", "dead-letters", "signals", "alerts")
_QUERIES = {
    "articles": "SELECT article_id FROM articles",
    "comments": "SELECT comment_id, revision, text, seq, action, deleted FROM comments",
    "earlier_texts": "SELECT comment_id, text FROM earlier_texts",
    "decisions": "SELECT body FROM decisions",
    "requests": "SELECT note FROM requests",
    "review_items": "SELECT comment_id, queue FROM review_items",
    "verdicts": "SELECT comment_id, seq, action FROM verdicts WHERE NOT undone",
    "dead_letters": "SELECT id, comment_id, original FROM dead_letters",
}


class Given(NamedTuple):
    """A verdict that its reviewer was told is recorded."""

    comment_id: str
    seq: int
    revision: int
    action: str
    text: str
    heard_plea: bool
    """Whether it answered an appeal or a rights-holder's request."""


class Ended(NamedTuple):
    fault: str
    at: float


class Posted(NamedTuple):
    partition: int
    at: float
    value: bytes


@dataclass
class Evidence:
    topics: dict[str, list[Posted]]
    tables: dict[str, list[Any]]
    tagged: dict[str, set[str]]
    """For every table there is, the comments whose text is somewhere in it."""

    def parsed(self, topic: str) -> list[Any]:
        return [json.loads(each.value) for each in self.topics[topic]]


async def gather(kafka: dict[str, Any], topic_prefix: str, database_url: str) -> Evidence:
    topics = {name: await _read(kafka, topic_prefix + name) for name in _TOPICS}
    database = await asyncpg.connect(database_url, server_settings={"bytea_output": "escape"})
    try:
        tables = {name: await database.fetch(query) for name, query in _QUERIES.items()}
        tagged = {}
        for (name,) in await database.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            search = f"SELECT DISTINCT (regexp_matches(whole::text, $1, 'g'))[1] FROM \"{name}\" whole"
            tagged[name] = {found for (found,) in await database.fetch(search, TAG)}
    finally:
        await database.close()
    return Evidence(topics, tables, tagged)


async def _read(kafka: dict[str, Any], topic: str) -> list[Posted]:
    admin = AIOKafkaAdminClient(**kafka)
    try:
        await admin.start()
        (described,) = await admin.describe_topics([topic])
    finally:
        await admin.close()
    posted = []
    async with AIOKafkaConsumer(**kafka, auto_offset_reset="earliest", fetch_max_wait_ms=20) as reader:
        reader.assign([TopicPartition(topic, each["partition"]) for each in described["partitions"]])
        for partition, end in (await reader.end_offsets(reader.assignment())).items():
            while await reader.position(partition) < end:
                polled = await reader.getmany(partition, timeout_ms=500)
                posted += [Posted(e.partition, e.timestamp / 1000, e.value) for e in polled.get(partition, [])]
    return posted
