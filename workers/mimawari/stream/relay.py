"""Carry the outbox to Kafka. Every role that has Kafka runs one."""

import asyncio
from contextlib import suppress
from functools import partial

from mimawari.store import dead_letters, outbox
from mimawari.store.database import Database
from mimawari.stream import metrics
from mimawari.stream.patience import Patience
from mimawari.stream.topics import INBOUND, REPLAYED, Publisher, create_topics

_LETTERS_AT_ONCE = 50
_POLL = 0.2
"""How soon a row is seen that another process wrote and does not send."""


class Relay:
    def __init__(self, database: Database, publisher: Publisher, patiently: Patience) -> None:
        self._database, self._publisher, self._patiently = database, publisher, patiently
        self._woken = asyncio.Event()
        self._finishing = False

    def wake(self) -> None:
        self._woken.set()

    def finish(self) -> None:
        """Make `run` return once it has sent all that is stored by now."""
        self._finishing = True
        self.wake()

    async def prepare(self) -> None:
        """Call before `run`, and before storing anything."""
        settings = self._publisher.settings
        await self._patiently("note_relay", partial(outbox.note_relay, self._database, settings.kafka or ""))
        await self._patiently("create_topics", partial(create_topics, settings))

    async def run(self) -> None:
        while True:
            last = self._finishing
            self._woken.clear()
            while await self.send_some():
                pass
            if last:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), _POLL)

    async def send_some(self) -> bool:
        """Whether there may be more to send at once."""
        # 1. Claim rows that no other relay holds.
        parcels = await self._patiently("claim", partial(outbox.claim, self._database))
        if not parcels:
            return False
        # 2. Wait for acks=all.
        by_topic: dict[str, list[outbox.Message]] = {}
        for parcel in parcels:
            by_topic.setdefault(parcel.topic, []).extend(parcel.messages)
        if whole := {topic: by_topic.pop(topic) for topic in outbox.WHOLE if topic in by_topic}:
            await self._publish(whole)
        for topic, messages in by_topic.items():
            for start in range(0, len(messages), _LETTERS_AT_ONCE):
                ids = [key.decode() for key, _ in messages[start : start + _LETTERS_AT_ONCE]]
                read = partial(dead_letters.messages, self._database, topic, ids)
                await self._publish({topic: await self._patiently("letters", read)}, replayed=topic in INBOUND)
        # 3. Only then mark them. A crash before this sends them again, which is harmless.
        await self._patiently("mark", partial(outbox.mark_sent, self._database, parcels))
        return len(parcels) == outbox.ROWS_A_CLAIM

    async def _publish(self, topics: dict[str, list[outbox.Message]], replayed: bool = False) -> None:
        await self._patiently("publish", partial(self._publisher.publish_all, topics, [REPLAYED] * replayed), overdue=5)
        for topic, messages in topics.items():
            metrics.PUBLISHED.labels(topic).inc(len(messages))
