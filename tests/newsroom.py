"""A site's side of the contract: events to send, and decisions read back."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import suppress

from aiokafka import AIOKafkaConsumer
from sqlalchemy import select

from mimawari.errors import Outage
from mimawari.events.scores import SCORE_NAMES, Assessment, Mark, Model, Scores, Threshold
from mimawari.local.reading import to_the_end
from mimawari.local.roles import spelt
from mimawari.places import resource
from mimawari.store import tables
from mimawari.store.database import Database
from mimawari.stream.backlog import is_settled
from mimawari.stream.topics import Publisher, connection, create_topics

FINE = "雨で試合が中止になったのは残念ですが、振替の日程が楽しみです。"
ABUSE = "お前みたいなクズは死ね。生きる価値もないゴミが"
SAMPLE = resource("data") / "sample.jsonl"
SAMPLE_TEXTS = [row["text"] for row in map(json.loads, SAMPLE.read_bytes().splitlines()) if "text" in row]

MODEL = Model(
    "m1",
    {
        **dict.fromkeys(SCORE_NAMES, Threshold(0.5, 0.9)),
        "profanity": Threshold(0.8),
        "off_topic": Threshold(0.8),
    },
)


def assessment(spans=(), model=MODEL, **scores):
    """A span is its start, its end and the kinds that it reads as."""
    marks = [Mark(start, end, sum(1 << SCORE_NAMES.index(kind) for kind in kinds)) for start, end, *kinds in spans]
    return Assessment(Scores(**dict.fromkeys(SCORE_NAMES, 0.01) | {"off_topic": None} | scores), marks, model)


def comment(comment_id="c1", text=FINE, **fields):
    return {"type": "comment", "site": "news", "comment_id": comment_id, "text": text} | fields


def article(
    article_id="a1", title="決勝戦は雨で中止", body="野球の決勝戦は雨で中止となり、来週に振り替えられる。", **fields
):
    return {"type": "article", "site": "news", "article_id": article_id, "title": title, "body": body} | fields


def about(kind, comment_id="c1", **fields):
    return {"type": kind, "site": "news", "comment_id": comment_id} | fields


def as_bytes(event):
    return event if isinstance(event, bytes) else json.dumps(event).encode()


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def mimawari(*arguments, stdin=None, **environment):
    command = [sys.executable, "-m", "mimawari", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=os.environ | environment)


def variables(settings):
    """For a command that is to use these settings."""
    return {f"MIMAWARI_{name.upper()}": spelt(value) for name, value in settings}


async def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result := await result if asyncio.iscoroutine(result) else result:
            return result
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        await asyncio.sleep(0.05)


class Site:
    def __init__(self, settings):
        self.settings, self.database, self.publisher = settings, Database(settings.database()), Publisher(settings)

    async def __aenter__(self):
        await create_topics(self.settings)
        await self.database.migrate()
        return self

    async def __aexit__(self, *_):
        await self.publisher.close()
        await self.database.close()

    async def send(self, *events):
        for topic in ("articles", "comments"):
            messages = []
            for event in events:
                fields = event if isinstance(event, dict) else {}
                if (fields.get("type") == "article") == (topic == "articles"):
                    messages.append((str(fields.get("comment_id")).encode(), as_bytes(event)))
            await self.publisher.publish(topic, messages)

    async def settle(self):
        async def settled():
            with suppress(Outage):  # Kafka may be starting again.
                return await is_settled(self.settings, self.database)

        await eventually(settled)

    async def read(self, topic="decisions"):
        """Every message on a topic."""
        async with AIOKafkaConsumer(
            self.settings.topic_prefix + topic, **connection(self.settings), auto_offset_reset="earliest"
        ) as reader:
            return [json.loads(value) async for value in to_the_end(reader)]

    async def current(self):
        """What a site shows: the highest `seq` of each comment."""
        return {each["comment_id"]: each for each in sorted(await self.read(), key=lambda each: each["seq"])}

    async def rows(self, table):
        return await self.database.read(select(getattr(tables, table)))
