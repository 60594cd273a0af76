"""From the encoder's marks on tokens to the words that support each kind of abuse."""

import re
from collections.abc import Iterable, Iterator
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


def strongest_runs(text: str, tokens: Iterable[Run], marked: float, within: float, likely: int = 0) -> list[Run]:
    """Runs of tokens, in the text's order: those with a logit from `marked` that is `within` reach of the strongest.

    The strongest are always kept, and those of each kind in `likely`, or an insult would outshine a threat beside it.
    """
    links = [link.span() for link in LINK.finditer(text)]
    outside = (token for token in tokens if not any(start < token.end <= end for start, end in links))
    words = [word for token in outside if (word := _whole_word(text, token))]
    lowest = max(marked, max((word.mark for word in words), default=0) - within)
    kept = {word for word in words if word.mark >= lowest}
    kinds = [1 << bit for bit in range(likely.bit_length()) if likely >> bit & 1]
    for some in (words, *([word for word in words if word.kinds & kind] for kind in kinds)):
        strongest = max((word.mark for word in some), default=0)
        kept.update(word for word in some if word.mark >= strongest - _NEAR)
    runs: list[Run] = []
    for word in sorted(kept):
        if runs and word.start - runs[-1].end <= 1 and (word.start < runs[-1].end or word.kinds & runs[-1].kinds):
            last = runs.pop()
            word = Run(last.start, max(word.end, last.end), max(word.mark, last.mark), word.kinds | last.kinds)
        runs.append(word)
    runs = [run for run in runs if not _NO_WORD.fullmatch(text, run.start, run.end)]
    return sorted(sorted(runs, key=lambda run: -run.mark)[:MAX_SPANS])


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
