"""Block phrases, and the allow phrases that cancel them."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from ahocorasick_rs import AhoCorasick

from mimawari.events.text import Span, fold, one_line


class Phrases:
    def __init__(self, block: Sequence[str], allow: Sequence[str]) -> None:
        self._blocks = len(block)
        self._matcher = AhoCorasick([fold(one_line(phrase)).strip() for phrase in (*block, *allow)])

    def blocked(self, folded: str) -> list[Span]:
        """Where block phrases stand in folded text, less those that an allow phrase overlaps."""
        if not self._blocks:
            return []
        blocks: list[Span] = []
        allows: list[Span] = []
        for phrase, start, end in self._matcher.find_matches_as_indexes(folded, overlapping=True):
            if not _splits_a_word(folded, start) and not _splits_a_word(folded, end):
                (blocks if phrase < self._blocks else allows).append((start, end))
        allows.sort()
        starts, furthest = [start for start, _ in allows], [0, *accumulate((end for _, end in allows), max)]
        return sorted({(start, end) for start, end in blocks if furthest[bisect_left(starts, end)] <= start})


def _splits_a_word(folded: str, at: int) -> bool:
    """Only Latin words have edges that can be seen; in Japanese, allow phrases do this job."""
    pair = folded[at - 1 : at + 1] if at else ""
    return len(pair) == 2 and pair.isascii() and (pair.isalpha() or pair.isdigit())
