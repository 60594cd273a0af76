"""Read the corpora, and the project's own written data."""

import gzip
import re
from functools import cache
from pathlib import Path
from typing import Any, Self

import msgspec

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Example, Remark, Thread, example
from mimawari.events.inbound import lead
from mimawari.places import resource

WRITTEN_THREADS = "written_threads"
THREADS = ("news_threads", WRITTEN_THREADS)
_OWN = (WRITTEN_THREADS, "written_ja", "written_en", "forum_grades", "written_flames")
_SENTENCE = re.compile(r"[^。\n]{8,}")


class Corpus:
    """One split of the corpora in a folder. docs/training.md gives their formats."""

    def __init__(self, folder: Path, split: str) -> None:
        self._folder, self._split = folder, split

    @classmethod
    def own(cls, split: str) -> Self:
        """The project's written data, which needs no folder of corpora."""
        return cls(resource("data"), split)

    def rows(self, name: str) -> list[dict[str, Any]]:
        path = (resource("data") if name in _OWN else self._folder) / f"{name}.jsonl.gz"
        if not path.is_file():
            raise MimawariError(f"{path} is missing. docs/training.md lists the corpora that the folder must hold.")
        return [row for row in _read(path) if row["split"] == self._split]

    def labelled(self, name: str) -> list[Example]:
        """`ja_forum`, `written_ja` or `written_en`."""
        return [_labelled(row) for row in self.rows(name)]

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

    def threads(self, *names: str) -> list[Thread]:
        return [
            Thread(
                lead(row["title"], row["body"]),
                [Remark(c["text"], c["on_topic"], c.get("parent") is not None) for c in row["comments"]],
                row["lang"],
            )
            for name in names or THREADS
            for row in self.rows(name)
        ]

    def reports(self) -> list[Thread]:
        """News reports, whose later sentences stand in for comments on their opening."""
        threads = []
        for row in self.rows("ja_wikinews"):
            sentences = _SENTENCE.findall(row["body"])
            if later := [Remark(sentence, None) for sentence in sentences[2:]]:
                threads.append(Thread(lead(row["title"], "。".join(sentences[:2])), later, "reports"))
        return threads


@cache
def _read(path: Path) -> list[dict[str, Any]]:
    return msgspec.json.Decoder(dict[str, Any]).decode_lines(gzip.decompress(path.read_bytes()))


def _labelled(row: dict[str, Any]) -> Example:
    return example(row["text"], row["level"], row["categories"], row.get("spans") or None)
