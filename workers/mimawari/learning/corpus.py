"""Read the corpora into one kind of labelled example."""

import gzip
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mimawari.errors import MimawariError
from mimawari.events.inbound import lead
from mimawari.events.text import Span, fold, origins
from mimawari.places import resource

WRITTEN_THREADS = "written_threads"
THREADS = ("news_threads", WRITTEN_THREADS)
_SENTENCE = re.compile(r"[^。.!?\n]{12,}[。.!?]*")


@dataclass(frozen=True)
class Example:
    text: str
    """Folded."""
    level: int
    """0 fine, 1 borderline, 2 remove."""
    categories: frozenset[str] | None = frozenset()
    """None where the corpus does not say."""
    spans: tuple[Span, ...] | None = ()
    """Of the folded text; None where the corpus does not say."""
    on_topic: bool | None = None


@dataclass(frozen=True)
class Remark:
    """A comment under an article, for relevance."""

    text: str
    on_topic: bool = True
    is_reply: bool = False


@dataclass(frozen=True)
class Thread:
    language: str
    lead: str
    remarks: list[Remark]


def example(text: str, level: int, categories: Sequence[str] | None, spans: Sequence[Span] | None) -> Example:
    if level == 0:
        return Example(fold(text), 0)
    sources = origins(text) if spans else []
    inside = ([i for i, (source, _) in enumerate(sources) if start <= source < end] for start, end in spans or ())
    folded_spans = tuple((indices[0], indices[-1] + 1) for indices in inside if indices)
    return Example(fold(text), level, None if categories is None else frozenset(categories), folded_spans or None)


class Corpus:
    """One split of the corpora in a folder. docs/model.md gives their formats."""

    def __init__(self, folder: Path, split: str) -> None:
        self._folder, self._split = folder, split

    def rows(self, name: str) -> list[dict[str, Any]]:
        if name == WRITTEN_THREADS:
            return [row for row in _own_rows(name) if row["split"] == self._split]
        path = self._folder / f"{name}.jsonl.gz"
        if not path.is_file():
            raise MimawariError(f"{path} is missing. docs/model.md lists the corpora that the folder must hold.")
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            return [row for row in map(json.loads, lines) if row["split"] == self._split]

    def forum(self) -> list[Example]:
        return [example(row["text"], row["level"], row["categories"], None) for row in self.rows("ja_forum")]

    def comments(self, name: str, language: str | None = None) -> list[Example]:
        threads = [thread for thread in self.rows(name) if language in (thread["lang"], None)]
        return [_labelled(comment) for thread in threads for comment in thread["comments"]]

    def toxic_spans(self) -> list[Example]:
        return [example(row["text"], 2, row["categories"], row["spans"]) for row in self.rows("en_toxic_spans")]

    def yes_or_no(self, name: str) -> list[Example]:
        return [example(row["text"], 2 * row.get("toxic", 0), None, None) for row in self.rows(name)]

    def hate(self, name: str) -> list[Example]:
        labels = {"neither": (0, None), "offensive": (1, None), "hate": (2, ["hate"])}
        return [example(row["text"], *labels[row["label"]], None) for row in self.rows(name)]

    def threads(self) -> list[Thread]:
        return [
            Thread(
                row["lang"],
                fold(lead(row["title"], row["body"])),
                [Remark(fold(c["text"]), c["on_topic"], c.get("parent") is not None) for c in row["comments"]],
            )
            for name in THREADS
            for row in self.rows(name)
        ]

    def reports(self) -> list[Thread]:
        """News reports, whose later sentences stand in for comments on their opening."""
        threads = []
        for row in self.rows("ja_wikinews"):
            sentences = _SENTENCE.findall(fold(row["body"]))
            if later := [Remark(sentence[:80]) for sentence in sentences[2:]]:
                threads.append(Thread("ja", lead(fold(row["title"]), "".join(sentences[:2]))[:160], later))
        return threads


def written(language: str) -> list[Example]:
    """The training comments that this project wrote."""
    return [_labelled(row) for row in _own_rows(f"written_{language}")]


def unmarked_sentences(examples: Sequence[Example]) -> Iterator[Example]:
    """Sentences of abusive comments that hold none of the abuse: negatives from the same site."""
    for each in examples:
        for match in _SENTENCE.finditer(each.text) if each.spans else ():
            if not any(start < match.end() and match.start() < end for start, end in each.spans or ()):
                yield Example(match[0].strip(), 0)


def _own_rows(name: str) -> list[dict[str, Any]]:
    with (resource("data") / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def _labelled(row: dict[str, Any]) -> Example:
    return replace(example(row["text"], row["level"], row["categories"], row["spans"]), on_topic=row.get("on_topic"))
