"""From the encoder's marks on tokens to the words that support each kind of abuse."""

import re
from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from mimawari.events.text import Span
from mimawari.scoring.bundle import Array
from mimawari.scoring.passages import LINK

MAX_SPANS = 8
_FAINTEST = -3.0
"""Below this logit a token is no evidence, even the strongest of a flagged comment."""
_NEAR = 0.3
"""How far, in logits, a word may be behind the strongest and still count as one of them."""
_BEHIND = 1
"""The same for the kinds of one word."""
_ANY = ~0
_NO_WORD = re.compile(r"[ぁ-ゖa-z]?[\s、。,.!?]*")
_LETTER = re.compile("[a-z0-9*]")


class Run(NamedTuple):
    start: int
    end: int
    mark: float
    kinds: int
    """A bit for each of `TOXICITY_HEADS` that the words read as."""


def marked_tokens(offsets: list[Span], shift: int, marks: Array) -> Iterator[Run]:
    """The tokens of a window that could be evidence. `marks` is [tokens, heads]."""
    for token in (marks[:, 0] >= _FAINTEST).nonzero()[0].tolist():
        mark, *kinds = marks[token].tolist()
        # Its likeliest kind, and any other that is likely and not far behind: a slur is both insult and hate.
        lowest = min(max(kinds), max(-0.5, max(kinds) - _BEHIND))
        bits = sum(2 << head for head, logit in enumerate(kinds) if logit >= lowest)
        yield Run(offsets[token][0] + shift, offsets[token][1] + shift, mark, bits)


def learnt_runs(spans: list[Span], shift: int) -> Iterator[Run]:
    """As strong as a plain insult. They have no kind, so they support the comment's worst reason."""
    return (Run(start + shift, end + shift, 3.0, 1) for start, end in spans)


def strongest_runs(text: str, tokens: Iterable[Run], marked: float, within: float, likely: int = 0) -> list[Run]:
    """Runs of tokens, in the text's order: those with a logit from `marked` that is `within` reach of the strongest.

    The strongest are always kept, and those of each kind in `likely`, or an insult would outshine a threat beside it.
    """
    linked = {at for link in LINK.finditer(text) for at in range(*link.span())}
    words = [word for token in tokens if token.end - 1 not in linked and (word := _whole_word(text, token))]
    kinds = [1 << bit for bit in range(likely.bit_length()) if likely >> bit & 1]
    # A particle or a mark of punctuation can be part of a run, but sets no standard and is no run by itself.
    telling = [word for word in words if not _NO_WORD.fullmatch(text, word.start, word.end)]
    lowest = max(marked, max((word.mark for word in telling), default=0) - within)
    kept = {word for word in words if word.mark >= lowest}
    for kind in (_ANY, *kinds):
        strongest = max((word.mark for word in telling if word.kinds & kind), default=inf)
        kept.update(word for word in words if word.kinds & kind and word.mark >= strongest - _NEAR)
    runs = [run for run in _joined(sorted(kept)) if not _NO_WORD.fullmatch(text, run.start, run.end)]
    runs.sort(key=lambda run: -run.mark)
    firsts = [first for kind in kinds if (first := next((run for run in runs if run.kinds & kind), None))]
    return sorted(list(dict.fromkeys(firsts + runs))[:MAX_SPANS])


def _joined(words: list[Run]) -> list[Run]:
    """Words that overlap, or that stand side by side and share a kind, as one."""
    runs: list[Run] = []
    for word in words:
        if runs and word.start - runs[-1].end <= 1 and (word.start < runs[-1].end or word.kinds & runs[-1].kinds):
            last = runs.pop()
            word = Run(last.start, max(word.end, last.end), max(word.mark, last.mark), word.kinds | last.kinds)
        runs.append(word)
    return runs


def _whole_word(text: str, token: Run) -> Run | None:
    """The token without its leading space, grown to the Latin word that it is part of."""
    start, end = token.end - len(text[token.start : token.end].lstrip()), token.end
    if start == end:
        return None
    while start > max(0, token.start - 20) and _LETTER.match(text, start) and _LETTER.match(text, start - 1):
        start -= 1
    while end < token.end + 20 and _LETTER.match(text, end - 1) and _LETTER.match(text, end):
        end += 1
    return token._replace(start=start, end=end)
