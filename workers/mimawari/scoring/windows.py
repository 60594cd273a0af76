"""Cut text into overlapping windows of tokens, so that the whole of a long comment is read."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from mimawari.events.text import Span
from mimawari.scoring.bundle import Array

WINDOW = 160
"""Tokens in a window, with the opening and closing ones."""
OVERLAP = 24
PADDING = -1
TOKEN_BUDGET = 512
"""Tokens in one encoder call, padding included. Larger calls fall out of a core's cache and get slower."""


class Window(NamedTuple):
    owner: int
    """The index of the text that it is cut from."""
    encoding: Encoding
    start: int
    end: int


class Windows:
    """Every window of some folded texts, in order. Each text has at least one, and one more for each `focus` span."""

    def __init__(self, tokenizer: Tokenizer, texts: Sequence[str], focus: Mapping[int, list[Span]] = {}) -> None:
        opening, closing = tokenizer.encode("").ids
        # A comment that spells out "</s>" is text like any other.
        tokenizer.encode_special_tokens = True
        self.windows: list[Window] = []
        self.texts: list[str] = []
        rows: list[list[int]] = []
        firsts = []
        for owner, encoding in enumerate(tokenizer.encode_batch(list(texts), add_special_tokens=False)):
            ids, cuts, text = encoding.ids, list(_cuts(len(encoding))), texts[owner]
            offsets = encoding.offsets if len(cuts) > 1 or owner in focus else []
            cuts += _token_ranges(offsets, focus.get(owner, []))
            firsts.append(len(rows))
            for start, end in cuts:
                rows.append([opening, *ids[start:end], closing])
                self.windows.append(Window(owner, encoding, start, end))
                self.texts.append(text[offsets[start][0] : offsets[end - 1][1]] if offsets else text)
        self.firsts: Array = np.array(firsts)
        """The index of each text's first window."""
        self.ids: Array = np.full((len(rows), WINDOW), PADDING, np.int32)
        for index, row in enumerate(rows):
            self.ids[index, : len(row)] = row


def _token_ranges(offsets: list[Span], spans: list[Span]) -> Iterator[tuple[int, int]]:
    for first, last in spans:
        start, end = bisect_right(offsets, first, key=itemgetter(1)), bisect_left(offsets, last, key=itemgetter(0))
        if start < end:
            yield start, min(end, start + WINDOW - 2)


def _cuts(tokens: int) -> Iterator[tuple[int, int]]:
    """As few windows as fit, of even length."""
    count = max(1, ceil((tokens - OVERLAP) / (WINDOW - 2 - OVERLAP)))
    stride = ceil((tokens - OVERLAP) / count)
    for index in range(count):
        yield index * stride, min(tokens, (index + 1) * stride + OVERLAP)


def by_length(ids: Array, budget: int = TOKEN_BUDGET) -> list[tuple[Array, int]]:
    """Group rows of like length under a token budget: each group's row numbers and width, longest first."""
    lengths = (ids != PADDING).sum(axis=1)
    order = np.argsort(-lengths, kind="stable")
    groups, start = [], 0
    while start < len(order):
        width = int(lengths[order[start]])
        rows = order[start : start + max(1, budget // width)]
        # A further call costs about as much as 8 tokens, so a much shorter row waits for it.
        rows = rows[lengths[rows] >= width - max(8, width // 8)]
        groups.append((rows, width))
        start += len(rows)
    return groups
