"""The `moderate` stage: comments and their articles to scores and evidence, through the other three."""

import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from mimawari.events.scores import SCORE_NAMES
from mimawari.events.text import Span, fold, unfold
from mimawari.scoring.bundle import TOKENIZER, Array, Bundle
from mimawari.scoring.encoder import Encoder
from mimawari.scoring.heads import Relevance, Toxicity
from mimawari.scoring.ngrams import Wording
from mimawari.scoring.windows import PADDING, Windows

Stage = Callable[..., tuple[Array, ...]]
"""Arrays with a row an item in, and out. Either the real thing, or a call to the Triton model that hosts it."""

MAX_SPANS = 8
_CACHED_ARTICLES = 4096
_MARKED = -0.5
"""The token logit from which a token is evidence."""
_NO_WORD = re.compile("[ぁ-ゖa-z、。,.!?]")


class Engine:
    """Not for several threads at once."""

    def __init__(self, bundle: Bundle, bert: Stage, toxicity: Stage, relevance: Stage) -> None:
        self.tokenizer = Tokenizer.from_file(str(bundle.folder / TOKENIZER))
        self._bert, self._toxicity, self._relevance = bert, toxicity, relevance
        self._wording = Wording(bundle)
        self._articles: OrderedDict[str, tuple[Array, str]] = OrderedDict()

    @classmethod
    def in_process(cls, bundle: Bundle) -> Self:
        return cls(bundle, Encoder(bundle), Toxicity(bundle), Relevance(bundle))

    def __call__(self, texts: Sequence[str], leads: Sequence[str]) -> tuple[Array, Array]:
        """Scores [comments, 7] and spans [comments, MAX_SPANS, 2], padded with -1.

        An empty lead stands for an unknown article, and its comment's `off_topic` is NaN.
        """
        folded = [fold(text) for text in texts]
        windows = self.windows(folded)
        vectors, marks = self._bert(windows.ids)
        (toxicity,) = self._toxicity(vectors, objects(windows.texts))
        scores = np.full((len(texts), len(SCORE_NAMES)), np.nan, np.float32)
        scores[:, :-1] = np.maximum.reduceat(toxicity, windows.firsts)
        if known := [row for row, lead in enumerate(leads) if lead]:
            pairs = self.pair(windows, vectors, folded, leads, known)
            (scores[known, -1:],) = self._relevance(*pairs)
        return scores, _evidence(texts, folded, windows, marks)

    def windows(self, folded: Sequence[str]) -> Windows:
        return Windows(self.tokenizer, folded, self._wording.suspects(folded))

    def pair(
        self, windows: Windows, vectors: Array, folded: Sequence[str], leads: Sequence[str], rows: list[int]
    ) -> tuple[Array, Array, Array, Array]:
        """The inputs of the relevance stage for some of the comments."""
        tokens = (windows.ids != PADDING).sum(axis=1, keepdims=True, dtype=np.float32)
        comments = np.add.reduceat(vectors * tokens, windows.firsts) / np.add.reduceat(tokens, windows.firsts)
        articles, folded_leads = zip(*self._encode_articles([leads[row] for row in rows]), strict=True)
        return comments[rows], np.stack(articles), objects([folded[row] for row in rows]), objects(folded_leads)

    def _encode_articles(self, leads: list[str]) -> list[tuple[Array, str]]:
        """Each article's vector and folded lead. The text is the key, so an edit is encoded anew."""
        cache = self._articles
        if new := [lead for lead in dict.fromkeys(leads) if lead not in cache]:
            folded = [fold(lead) for lead in new]
            windows = Windows(self.tokenizer, folded)
            vectors, _ = self._bert(windows.ids[windows.firsts])
            for lead, vector, text in zip(new, vectors, folded, strict=True):
                cache[lead] = vector.copy(), text
        for lead in leads:
            cache.move_to_end(lead)
        encoded = [cache[lead] for lead in leads]
        while len(cache) > _CACHED_ARTICLES:
            cache.popitem(last=False)
        return encoded


def objects(texts: Sequence[str]) -> Array:
    return np.array(texts, dtype=object)


def _evidence(texts: Sequence[str], folded: Sequence[str], windows: Windows, marks: Array) -> Array:
    """The strongest runs of marked tokens, as spans of the texts as they were sent."""
    marked = marks >= _MARKED
    tokens: dict[int, list[tuple[Span, float]]] = {}
    offsets: dict[int, list[Span]] = {}
    for row in np.flatnonzero(marked.any(axis=1)):
        owner, encoding, start, end = windows.windows[row]
        if owner not in offsets:
            offsets[owner] = encoding.offsets
        for position in np.flatnonzero(marked[row, 1 : 1 + end - start]):
            tokens.setdefault(owner, []).append((offsets[owner][start + position], marks[row, position + 1]))
    evidence = np.full((len(texts), MAX_SPANS, 2), PADDING, np.int32)
    for owner, found in tokens.items():
        if spans := _strongest_runs(folded[owner], found):
            evidence[owner, : len(spans)] = unfold(texts[owner], spans)
    return evidence


def _strongest_runs(text: str, tokens: list[tuple[Span, float]]) -> list[Span]:
    runs: list[tuple[int, int, float]] = []
    for (start, end), mark in sorted(tokens):
        start = end - len(text[start:end].lstrip())
        if start == end:
            continue
        if runs and start - runs[-1][1] <= 1:
            start, previous_end, previous_mark = runs.pop()
            end, mark = max(end, previous_end), max(mark, previous_mark)
        runs.append((start, end, mark))
    runs = [run for run in runs if not _NO_WORD.fullmatch(text, run[0], run[1])]
    return sorted((start, end) for start, end, _ in sorted(runs, key=lambda run: -run[2])[:MAX_SPANS])
