"""A model's answers about texts. Each is kept as it comes, so a run resumes and nothing is paid for twice."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from mimawari.errors import MimawariError
from mimawari.learning.llm import Rejection
from mimawari.progress import say

T = TypeVar("T")

_HOPELESS = 30
"""Rejections in a row, after which nothing more is paid for."""


@dataclass(frozen=True)
class Source(Generic[T]):
    origin: str
    kind: type[T]
    terms: object
    """All that an answer depends on, but for its text."""
    answer: Callable[[Sequence[str]], Iterable[tuple[str, T | Rejection]]]
    """Gives each text with its answer, in any order."""


def digest(*parts: object) -> bytes:
    """As a key to sort by, it shuffles alike in every run, whichever texts are added."""
    return blake2b(msgspec.json.encode(parts, order="sorted"), digest_size=16).digest()


@contextmanager
def open_cache(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
    except OSError as error:
        raise MimawariError(f"Cannot write {path}: {error.strerror}. Check the setting `home`.") from error
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as cache:
            cache.execute("PRAGMA journal_mode = WAL")
            cache.execute("PRAGMA synchronous = NORMAL")
            cache.execute("CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer BLOB, rejection TEXT)")
            yield cache
    except sqlite3.DatabaseError as error:
        raise MimawariError(f"Cannot use the cache {path}: {error}. If it is damaged, delete it.") from error


class Answers(Generic[T]):
    def __init__(self, source: Source[T], cache: sqlite3.Connection, retry: bool = False) -> None:
        """With `retry`, a text whose answer was rejected in an earlier run is asked about again."""
        self._source, self._cache, self._retry, self._terms = source, cache, retry, digest(source.terms)
        self.asked = self.cached = self._in_a_row = 0
        self.rejected: Counter[Rejection] = Counter()
        self._shown = time.monotonic()

    def about(self, texts: Sequence[str], doing: str) -> dict[str, T]:
        """Texts whose answers were rejected are left out, and counted."""
        known = {text: answer for text in texts if (answer := self._recall(text)) is not None}
        found = {text: answer for text, answer in known.items() if not (self._retry and isinstance(answer, Rejection))}
        self.cached += len(found)
        self.rejected.update(answer for answer in found.values() if isinstance(answer, Rejection))
        new, started = [text for text in texts if text not in found], time.monotonic()
        if new:
            say(f"{doing}: {len(new):,} to ask about, {len(found):,} in the cache.")
        for done, (text, answer) in enumerate(self._source.answer(new), 1):
            found[text] = answer
            self._keep(text, answer)
            if (now := time.monotonic()) - self._shown > 5:
                self._shown, left = now, (now - started) / done * (len(new) - done)
                say(f"  {done:,} of {len(new):,}, {self.rejected.total():,} rejected, {left / 60:,.1f} minutes left")
            if text not in known:  # A retry is likely to fail again.
                self._in_a_row = self._in_a_row + 1 if isinstance(answer, Rejection) else 0
            if self._in_a_row == _HOPELESS:
                raise MimawariError(f"Stopped, since {_HOPELESS} answers in a row were rejected. {self.advice()}")
        return {text: answer for text, answer in found.items() if not isinstance(answer, Rejection)}

    def summary(self) -> str:
        rejected = ", ".join(f"{self.rejected[each]:,} {each.value}" for each in Rejection)
        return f"Answers: {self.asked:,} new, {self.cached:,} from the cache. Rejected: {rejected}."

    def advice(self) -> str:
        if self.rejected[Rejection.CUT_OFF] > self.rejected.total() / 2:
            return """Try another model. An LLM that reasons first needs more room: --request '{"max_tokens": 4000}'."""
        return "Try a stronger model, or one that does not filter abuse. --retry-rejected asks the same one again."

    def _recall(self, text: str) -> T | Rejection | None:
        query = "SELECT answer, rejection FROM answers WHERE key = ?"
        answer, rejection = self._cache.execute(query, [digest(self._terms, text)]).fetchone() or (None, None)
        if answer is not None:
            return msgspec.json.decode(answer, type=self._source.kind)
        return Rejection(rejection) if rejection else None

    def _keep(self, text: str, answer: T | Rejection) -> None:
        row = (None, answer.value) if isinstance(answer, Rejection) else (msgspec.json.encode(answer), None)
        self._cache.execute("REPLACE INTO answers VALUES (?, ?, ?)", [digest(self._terms, text), *row])
        self.asked += 1
        if isinstance(answer, Rejection):
            self.rejected[answer] += 1
