"""Play the part of a site: send a file's events, and read the decisions back from the topic."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer

from mimawari.events.decode import Refusal
from mimawari.events.inbound import Article, Comment, Key
from mimawari.events.outbound import Decision, message_key
from mimawari.files.display import Display
from mimawari.files.reader import Row
from mimawari.files.tally import Tally
from mimawari.local import console, crowd
from mimawari.local.kafka import LARGEST_MESSAGE
from mimawari.local.reading import to_the_end
from mimawari.local.service import Service
from mimawari.progress import say
from mimawari.settings import Settings
from mimawari.store import comments, outbox
from mimawari.store.database import Database
from mimawari.stream.backlog import is_settled
from mimawari.stream.topics import Publisher, connection

_CHUNK = 500
_SAMPLE_PACE = 0.05


class Demo:
    def __init__(self, settings: Settings, services: Sequence[Service], rows: Sequence[Row], tally: Tally) -> None:
        self._settings, self._services, self._rows, self._tally = settings, services, rows, tally
        self._database, self._display = Database(settings.database()), Display()
        self._comments = [comment for row in rows if (comment := _comment(row))]
        self._sent: set[Key] = set()
        self._repeats = False

    async def once(self) -> None:
        """Print the last decision on each comment row, in the file's order."""
        latest: dict[tuple[Key, int], Decision] = {}
        async with self._reader() as reader:
            await self._feed(self._rows)
            async for value in to_the_end(reader):
                decision = msgspec.json.decode(value, type=Decision)
                about = decision.key, decision.revision
                latest[about] = max(decision, latest.get(about, decision), key=lambda each: each.seq)
        decided = [
            (latest[about], each.text) for each in self._comments if (about := (each.key, each.revision)) in latest
        ]
        self._display.show(decided)
        self._tally.count([decision for decision, _ in decided])
        if undecided := len(self._comments) - len(decided):
            say(f"Comment rows with no decision, being deleted or an outdated revision: {undecided:,}")

    async def live(self, sample: bool) -> None:
        """Print decisions as they come, until cancelled. A `sample` has a crowd behind it, which is not printed."""
        behind = [Row(0, msgspec.json.encode(event), event) for event in crowd.events()] if sample else []
        texts = {(each.key, each.revision): each.text for row in [*behind, *self._rows] if (each := _comment(row))}
        unshown = {each.key for row in behind if (each := _comment(row))}
        url, sites = self._settings.public_url or "", {each.site for each in self._comments} or {crowd.SITE}
        async with self._reader() as reader:
            await self._feed(behind)
            invitation = await console.invitation(self._database, url, sites)
            say(invitation)
            console.open_browser(url)
            feeding = asyncio.create_task(self._feed(self._rows, _SAMPLE_PACE * sample))
            announced = False
            while True:
                decisions = [each for each in await _read(reader) if each.key not in unshown or announced]
                self._display.show((each, texts.get((each.key, each.revision), "")) for each in decisions)
                self._check_services()
                if feeding.done() and not decisions and not announced:
                    feeding.result()
                    topic, announced = f"{self._settings.topic_prefix}comments", True
                    say(f"All sent. Send your own to {topic} at {self._settings.kafka}, or press Ctrl-C.")
                    say(f"Verdicts from the console show here.\n{invitation}")

    async def _feed(self, rows: Sequence[Row], pace: float = 0) -> None:
        """Articles first, and then the rest, one every `pace` seconds. Returns once all is settled."""
        rows = [row for row in rows if 0 < len(row.raw) < LARGEST_MESSAGE - 1000]
        articles = [row for row in rows if isinstance(row.event, Article)]
        others = [row for row in rows if not isinstance(row.event, Article)]
        async with Publisher(self._settings) as site:
            await site.publish("articles", [(_message_key(row), row.raw) for row in articles])
            await self._settle()
            for chunk in _chunks(others, 1 if pace else _CHUNK):
                await self._resend({each.key for row in chunk if (each := _comment(row))})
                await site.publish("comments", [(_message_key(row), row.raw) for row in chunk])
                await asyncio.sleep(pace)
        await self._settle()

    async def _resend(self, keys: set[Key]) -> None:
        """A comment from an earlier run is a replay, which decides nothing, and this broker is new."""
        if await comments.resend(self._database, keys - self._sent) and not self._repeats:
            self._repeats = True
            say(
                f"Some of these comment ids are in the database in {self._settings.home} already, and their earlier "
                "decisions stand. For a fresh start, set MIMAWARI_HOME to a new folder."
            )
        self._sent |= keys

    async def _settle(self) -> None:
        while not await is_settled(self._settings, self._database):
            self._check_services()
            await asyncio.sleep(0.2)

    def _check_services(self) -> None:
        for service in self._services:
            service.check()

    @asynccontextmanager
    async def _reader(self) -> AsyncIterator[Any]:
        topic = f"{self._settings.topic_prefix}decisions"
        reader = AIOKafkaConsumer(topic, **connection(self._settings), auto_offset_reset="earliest")
        try:
            async with reader:
                yield reader
        finally:
            await outbox.forget_relay(self._database, self._settings.kafka or "")
            await self._database.close()


async def _read(reader: Any) -> list[Decision]:
    polled = await reader.getmany(timeout_ms=500)
    return [msgspec.json.decode(record.value, type=Decision) for some in polled.values() for record in some]


def _comment(row: Row) -> Comment | None:
    event = row.event.comment if isinstance(row.event, Refusal) else row.event
    return event if isinstance(event, Comment) else None


def _chunks(rows: list[Row], size: int) -> Iterator[list[Row]]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _message_key(row: Row) -> bytes:
    event = row.event
    if isinstance(event, Refusal):
        return message_key(event.about or ("", ""))
    return message_key((event.site, event.article_id) if isinstance(event, Article) else event.key)
