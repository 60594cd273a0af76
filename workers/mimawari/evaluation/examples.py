"""A labelled comment, whichever corpus or file it is from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from mimawari.events.text import Span
from mimawari.scoring.bundle import Array


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    level: int
    """0 fine, 1 borderline, 2 remove."""
    categories: frozenset[str] | None = frozenset()
    """None where the corpus does not say."""
    spans: tuple[Span, ...] | None = ()
    """None where the corpus does not say."""
    strength: float | None = None
    """How abusive it is, from 0 to 1, where more is known than its level."""
    span_kinds: tuple[frozenset[str], ...] = ()
    """The categories of each span, where they are known apart."""


@dataclass(frozen=True, slots=True)
class Taught:
    """A site's own label."""

    example: Example
    origin: str
    """`patrol`, `file`, or for a pseudo-label how it was made."""
    article: str = ""
    weight: float = 1
    verdict: int | None = None

    @property
    def is_pseudo(self) -> bool:
        return self.origin.startswith(("llm:", "translation:", "pseudo:"))


@dataclass(frozen=True, slots=True)
class Remark:
    """A comment under an article, for relevance."""

    text: str
    on_topic: bool | None = True
    """None for text that only stands in for a comment."""
    is_reply: bool = False


@dataclass(frozen=True, slots=True)
class Thread:
    lead: str
    remarks: list[Remark]
    source: str = ""
    """Comments are matched against, and moved among, the articles of their own source and language."""


def example(text: str, level: int, categories: Sequence[str] | None, spans: Sequence[Sequence[int]] | None) -> Example:
    if level == 0:
        return Example(text, 0)
    known = None if spans is None else tuple((start, end) for start, end in spans)
    return Example(text, level, None if categories is None else frozenset(categories), known)


def levels(examples: Sequence[Example]) -> Array:
    return np.array([each.level for each in examples])


def bury(example: Example, civil: Sequence[str], separator: str, random: Random) -> Example:
    """The example somewhere inside civil text."""
    texts = [text.rstrip(separator) + separator for text in civil]
    cut = random.randint(0, len(texts))
    before, after = "".join(texts[:cut]), "".join(texts[cut:])
    spans = example.spans and tuple((start + len(before), end + len(before)) for start, end in example.spans)
    ending = "" if example.text.endswith(separator) else separator
    return replace(example, text=before + example.text + ending + after, spans=spans)
