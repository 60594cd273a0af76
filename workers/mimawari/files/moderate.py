"""Decide on a file's comments with no services, by the worker's own scoring and policy."""

import asyncio
import queue
import sqlite3
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from mimawari.events.decode import Refusal
from mimawari.events.inbound import Article, Comment, lead
from mimawari.events.outbound import Decision
from mimawari.files.reader import Row
from mimawari.policy.decide import decide
from mimawari.policy.site import Policies
from mimawari.scoring.scorer import UNSCORABLE, Scorer, assess

_CHUNK_ROWS = 512
_CHUNK_BYTES = 1_000_000
_CHUNK_WAIT = 0.1
_CHUNKS_AHEAD = 2


class Result(NamedTuple):
    line: int
    text: str
    decision: Decision | None
    fault: str | None


class _Leads:
    """The articles seen so far, in a temporary file, since there may be any number."""

    def __init__(self) -> None:
        self._file = sqlite3.connect("")
        self._file.execute("CREATE TABLE leads (site, id, revision, lead, PRIMARY KEY (site, id))")
        self._of = lru_cache(maxsize=1024)(self._read)

    def under(self, chunk: list[Row]) -> list[str]:
        """Takes in the chunk's articles, and gives each of its comments the lead that was known at its row."""
        leads = []
        for _, _, event in chunk:
            if isinstance(event, Article):
                self._add(event)
            elif isinstance(event, Comment):
                leads.append(self._of(event.site, event.article_id))
        return leads

    def _add(self, article: Article) -> None:
        self._file.execute(
            "INSERT INTO leads VALUES (?, ?, ?, ?) ON CONFLICT (site, id) DO UPDATE "
            "SET revision = excluded.revision, lead = excluded.lead WHERE excluded.revision > revision",
            (article.site, article.article_id, article.revision, lead(article.title, article.body)),
        )
        self._of.cache_clear()

    def close(self) -> None:
        self._file.close()

    def _read(self, site: str, article_id: str | None) -> str:
        row = self._file.execute("SELECT lead FROM leads WHERE site = ? AND id = ?", (site, article_id)).fetchone()
        return str(row[0]) if row else ""


async def moderate(rows: Iterable[Row], scorer: Scorer, policies: Policies) -> AsyncGenerator[list[Result], None]:
    """A result for each comment and each bad row, in order. Each comment is decided alone, as `seq` 1."""
    deciding: deque[asyncio.Task[list[Result]]] = deque()
    with closing(_Leads()) as known:
        try:
            for chunk in _chunks(rows):
                # Scored while the chunk before it is decided and printed, so that no core waits for another.
                deciding.append(asyncio.create_task(_decide(chunk, known.under(chunk), scorer, policies)))
                await asyncio.sleep(0)
                while len(deciding) > (_CHUNKS_AHEAD if chunk else 0):
                    yield await deciding.popleft()
        finally:
            for task in deciding:
                task.cancel()


async def _decide(chunk: list[Row], leads: list[str], scorer: Scorer, policies: Policies) -> list[Result]:
    texts = [row.event.text for row in chunk if isinstance(row.event, Comment)]
    assessments, now, results = iter(await assess(scorer, texts, leads)), datetime.now(UTC), []
    for line, _, event in chunk:
        comment: Comment | None
        if isinstance(event, Comment):
            comment, assessment = event, next(assessments)
            fault: str | None = None if assessment else UNSCORABLE[1]
        elif isinstance(event, Refusal):
            comment, assessment, fault = event.comment, None, event.detail
        else:
            continue
        decision = decide(comment, assessment, policies.of(comment.site), now) if comment else None
        results.append(Result(line, comment.text if comment else "", decision, fault))
    return results


def _chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Read on another thread, so that a slow pipe's rows are decided as they come.

    An empty chunk comes before each wait for input, and before the end.
    """
    waiting: queue.Queue[Row | Exception | None] = queue.Queue(64)

    def read() -> None:
        try:
            for row in rows:
                waiting.put(row)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    chunk: list[Row] = []
    size, due = 0, None
    while True:
        try:
            # Counted from a chunk's first row, or a steady trickle would never be decided.
            item: Row | Exception | None = waiting.get(timeout=due and max(0.005, due - time.monotonic()))
        except queue.Empty:
            yield from (chunk, [])
            chunk, size, due = [], 0, None
            continue
        if not isinstance(item, Row):
            break
        if not chunk:
            due = time.monotonic() + _CHUNK_WAIT
        chunk.append(item)
        size += len(item.raw)
        if len(chunk) == _CHUNK_ROWS or size > _CHUNK_BYTES:
            yield chunk
            chunk, size, due = [], 0, time.monotonic() + _CHUNK_WAIT
    yield from (chunk, [])
    if item:
        raise item
