"""Token ids for the encoder, in overlapping windows where a text has more than one holds."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from math import ceil
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from mimawari.scoring.bundle import Array

WINDOW = 128
"""Tokens in a window, with the opening and closing ones."""
OVERLAP = 24
PADDING = -1
TOKEN_BUDGET = 512
"""Tokens in one encoder call on a CPU, padding included. Larger calls fall out of a core's cache and get slower."""


@lru_cache(4)
def load_tokenizer(file: Path) -> Tokenizer:
    return Tokenizer.from_file(str(file))


def tokenise(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    tokenizer.encode_special_tokens = True  # A comment that spells out "</s>" is text like any other.
    return [each.ids for each in tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)]


class Windows:
    """Every window of some texts, in order. Each text has at least one."""

    def __init__(self, tokenizer: Tokenizer, texts: Sequence[str], width: int = WINDOW) -> None:
        template = tokenizer.encode("").ids
        self.lead_in: int = tokenizer.encode("a").special_tokens_mask.index(0)
        """Special tokens before the text's own."""
        room = width - len(template)
        self.cuts: list[tuple[int, int, int]] = []
        """Each window's text, and the range of that text's tokens that it holds."""
        rows: list[list[int]] = []
        firsts = []
        for owner, ids in enumerate(tokenise(tokenizer, texts)):
            firsts.append(len(rows))
            for start, end in _cuts(len(ids), room) if len(ids) > room else [(0, len(ids))]:
                rows.append(ids[start:end])
                self.cuts.append((owner, start, end))
        self.firsts: Array = np.array(firsts, int)
        """The index of each text's first window."""
        ends = np.fromiter(map(len, rows), int, len(rows))[:, None] + self.lead_in
        self.ids: Array = np.full((len(rows), width), PADDING, np.int32)
        inside = np.arange(width) < ends
        inside[:, : self.lead_in] = False
        self.ids[inside] = np.fromiter(chain.from_iterable(rows), np.int32)
        self.ids[:, : self.lead_in] = template[: self.lead_in]
        closing = np.array(template[self.lead_in :], np.int32)
        np.put_along_axis(self.ids, ends + np.arange(len(closing)), closing[None], axis=1)


def first_windows(tokenizer: Tokenizer, texts: Sequence[str]) -> Array:
    windows = Windows(tokenizer, texts)
    ids: Array = windows.ids[windows.firsts]
    return ids


def _cuts(tokens: int, room: int) -> Iterator[tuple[int, int]]:
    """As few windows as fit, of even length."""
    count = ceil((tokens - OVERLAP) / (room - OVERLAP))
    stride = ceil((tokens - OVERLAP) / count)
    for index in range(count):
        yield index * stride, min(tokens, (index + 1) * stride + OVERLAP)


def by_length(ids: Array, budget: int = TOKEN_BUDGET) -> list[tuple[Array, int]]:
    """Group rows of like length under a token budget: each group's row numbers and width, longest first."""
    lengths = (ids != PADDING).sum(axis=1)
    order = np.argsort(-lengths, kind="stable")
    groups, start = [], 0
    while start < len(order):
        width = max(1, int(lengths[order[start]]))
        rows = order[start : start + max(1, budget // width)]
        # A further call costs about as much as 8 tokens, so a much shorter row waits for it.
        rows = rows[lengths[rows] >= width - max(8, width // 8)]
        groups.append((rows, width))
        start += len(rows)
    return groups
