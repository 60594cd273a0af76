"""Cut a comment into passages of a sentence or so. Each is scored alone, so civil text cannot dilute abuse."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mimawari.events.text import Span
from mimawari.scoring.bundle import Array

# A stop inside a short quotation ends nothing, since quoting abuse is not abuse. Nor does one that splits a word.
_STOP = re.compile(r"[。!?.\n]++(?:(?<!\.)|(?= ))(?![^「」]{0,40}」)(?=[^。!?.\n]{4})")
_SENTENCE = re.compile(r'(?:[^。!?.\n「"]+|「[^「」]{1,60}」|"[^"]{1,60}"|[「"]|\.(?=\w))+[。!?.]?')
_JAPANESE = re.compile("[ぁ-ヺ一-鿿]")
_LATIN = re.compile("[a-z]", re.IGNORECASE)
LINK = re.compile(r"h?ttps?://[!-~]+")


class _Sizes(NamedTuple):
    """In characters."""

    whole: int
    """A comment up to this long is not cut."""
    shortest: int
    longest: int
    overlap: int
    """Where a passage has to end within a sentence."""
    company: int
    """This much other text in its passage can drown a sentence out."""


_SIZES = {False: _Sizes(64, 10, 96, 20, 20), True: _Sizes(200, 50, 360, 60, 70)}


def is_latin(text: str) -> bool:
    """Whether it is anything but mostly Japanese. It stands in for the language, which sites do not send."""
    if not _JAPANESE.search(text):
        return True
    if len(text.encode()) > 2.5 * len(text):
        return False
    return len(_LATIN.findall(LINK.sub("", text))) > 3 * len(_JAPANESE.findall(text))


def cut(text: str) -> Iterator[Span]:
    """Spans that together cover the text, each followed by those of its sentences that are a small part of it."""
    sizes = _SIZES[is_latin(text)]
    for start, end in _stretches(text, sizes):
        yield start, end
        if (small := min(end - start - sizes.company, (end - start) // 2)) > 1:
            for sentence in _SENTENCE.finditer(text, start, end):
                if len(sentence[0]) <= small and len(sentence[0].strip()) > 1:
                    yield sentence.span()


def _stretches(text: str, sizes: _Sizes) -> Iterator[Span]:
    start = 0
    while len(text) > sizes.whole:
        stop = _STOP.search(text, start + sizes.shortest, start + sizes.longest + 41)
        if stop and stop.end() <= start + sizes.longest:
            yield start, stop.end()
            start = stop.end()
        elif len(text) - start > sizes.longest:
            yield start, start + sizes.longest
            start += sizes.longest - sizes.overlap
        else:
            break
    yield start, len(text)


class Passages:
    """Every passage of some folded texts, in order."""

    def __init__(self, texts: Sequence[str]) -> None:
        cuts = [list(cut(text)) for text in texts]
        counts = [len(spans) for spans in cuts]
        self.texts = [text[start:end] for text, spans in zip(texts, cuts, strict=True) for start, end in spans]
        self.starts = [start for spans in cuts for start, _ in spans]
        self.owners: Array = np.repeat(np.arange(len(texts)), counts)
        self.scripts: Array = np.fromiter(map(is_latin, self.texts), int, len(self.texts))
        """1 for a Latin passage, else 0: the row of its calibration."""
        self.firsts: Array = np.cumsum(counts) - counts

    def worst(self, values: Array) -> Array:
        """For each text, the highest value of its passages."""
        highest: Array = np.maximum.reduceat(values, self.firsts)
        return highest

    def worst_rows(self, values: Array) -> Array:
        """For each text, the passage with the highest value."""
        rows: Array = np.lexsort((-values, self.owners))[self.firsts]
        return rows
