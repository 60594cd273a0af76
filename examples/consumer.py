"""Follow the decision topic as a site would, and print what the site knows after each decision.

Usage: python examples/consumer.py BROKER [TOPIC]
"""

import asyncio
import json
import sys
from typing import Any

from aiokafka import AIOKafkaConsumer

Decision = dict[str, Any]

MADE_UP = ("(probe)", "(load)")
"""The sites of Mimawari's own test comments."""


class Decisions:
    """In a real site, a table with a row for each comment."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], Decision] = {}

    def apply(self, decision: Decision) -> bool:
        """Keep the highest `seq`, since decisions repeat and come out of order. Says whether this one was news."""
        key = decision["site"], decision["comment_id"]
        if key in self._latest and self._latest[key]["seq"] >= decision["seq"]:
            return False
        self._latest[key] = decision
        return True

    def shown_to(self, site: str, comment_id: str, revision: int) -> str:
        """Who sees this revision of a comment."""
        decision = self._latest.get((site, comment_id))
        if decision is None or decision["revision"] != revision:
            # A decision covers only its own revision. Until one comes, the author sees the comment and readers
            # do not, so neither an outage nor an edit gets abuse published.
            return "its author"
        return "no one" if decision["action"] == "hide" else "everyone"


async def follow(broker: str, topic: str = "mimawari.decisions") -> None:
    decisions = Decisions()
    # With no group it starts from the beginning. A site with a table uses a group, and commits after writing.
    async with AIOKafkaConsumer(topic, bootstrap_servers=broker, auto_offset_reset="earliest") as consumer:
        async for message in consumer:
            decision = json.loads(message.value)
            if decision["site"] not in MADE_UP and decisions.apply(decision):
                about = decision["site"], decision["comment_id"], decision["revision"]
                print(json.dumps([*about, decisions.shown_to(*about)]), flush=True)


if __name__ == "__main__":
    asyncio.run(follow(*sys.argv[1:]))
