"""The `relevance` stage: a comment tower and an article tower, over one table of trained token vectors."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from mimawari.events.text import fold
from mimawari.scoring.bundle import TOKENIZER, TOPICS, Array, Bundle
from mimawari.scoring.heads import logistic
from mimawari.scoring.passages import is_latin
from mimawari.scoring.windows import load_tokenizer, tokenise

WEIGHT, ALONE = -2, -1
"""Columns of the table, after a token's unit vector: how much it says about a topic, and its logit of being spam."""
FEATURES = 9
_TELLING = 0.1
_ARTICLE_TOKENS = 128
_CACHED_ARTICLES = 4096
_AT_ONCE = 16
"""Comments whose token vectors fit in a core's cache."""


class Article(NamedTuple):
    words: Array
    """Its most telling tokens."""
    vector: Array
    pairs: Array
    """Its pairs of neighbouring tokens, sorted. A name is often several tokens, each common by itself."""


class Relevance:
    """The towers meet only here: an article is read once, however many comments it gets."""

    def __init__(self, bundle: Bundle) -> None:
        self._tokenizer = load_tokenizer(bundle.folder / TOKENIZER)
        self.table: Array = np.asarray(np.load(bundle.folder / TOPICS, mmap_mode="r"))
        self._weights, self._alone = np.array(self.table[:, WEIGHT:].T)
        self._fitted = bundle.weights("relevance.")
        # The text is the key, so an edited article is read anew.
        self.article = lru_cache(_CACHED_ARTICLES)(self._read_article)

    def __call__(self, texts: Array, leads: Array) -> tuple[Array, Array]:
        """The chance that a comment is off topic, anywhere as spam is or under this article, and its topic vector."""
        calibration = self._fitted["calibration"][[int(is_latin(text)) for text in texts]]
        features, vectors = self._compare(list(texts), list(leads))
        return 1 - (1 - logistic(features[:, None], calibration)).prod(axis=1, keepdims=True), vectors

    def features(self, texts: Sequence[str], leads: Sequence[str]) -> Array:
        """[comments, FEATURES], for folded comments and unfolded leads."""
        return self._compare(texts, leads)[0]

    def manner(self, texts: Sequence[str]) -> Array:
        """A unit vector for how each folded text is written: of its tokens, the less each says about a topic."""
        (owners, tokens), _ = self._tokens(texts)
        vectors = np.zeros((len(texts), self.table.shape[1] + WEIGHT), np.float32)
        np.add.at(vectors, owners, self.table[tokens, :WEIGHT] / (1 + (self._weights[tokens, None] / _TELLING) ** 4))
        return _unit(vectors)

    def _compare(self, texts: Sequence[str], leads: Sequence[str]) -> tuple[Array, Array]:
        by_lead: dict[str, list[int]] = {}
        for row, lead in enumerate(leads):
            by_lead.setdefault(lead, []).append(row)
        order = list(chain.from_iterable(by_lead.values()))
        (owners, tokens), (pair_owners, pairs) = self._tokens([texts[row] for row in order])
        bounds, pair_bounds = (np.searchsorted(each, np.arange(len(texts) + 1)) for each in (owners, pair_owners))
        weights = self._weights[tokens]
        nearest, quoted = np.empty_like(weights), np.empty(len(pairs), bool)
        comments, articles = np.empty((2, len(texts), self.table.shape[1] + WEIGHT), np.float32)
        done = 0
        for lead, rows in by_lead.items():
            article, start, done = self.article(lead), done, done + len(rows)
            articles[start:done], candidates = article.vector, self.table.take(article.words, axis=0)[:, :WEIGHT]
            some = slice(pair_bounds[start], pair_bounds[done])
            quoted[some] = article.pairs[np.searchsorted(article.pairs, pairs[some])] == pairs[some]
            for first in range(start, done, _AT_ONCE):
                last = min(first + _AT_ONCE, done)
                some = slice(bounds[first], bounds[last])
                vectors = self.table.take(tokens[some], axis=0)[:, :WEIGHT]
                nearest[some] = (candidates @ vectors.T).max(axis=0, initial=0)
                comments[first:last] = ((owners[some] == np.arange(first, last)[:, None]) * weights[some]) @ vectors

        def total(values: Array) -> Array:
            return np.bincount(owners, values, len(texts))

        comments, mass = _unit(comments), total(weights**2) + 0.1
        cosine = (comments * articles).sum(axis=1)
        # How much of the comment has a like word in the article. Cubed, so that faint likeness counts for little.
        shared = np.sqrt(total((weights * nearest) ** 2 * nearest) / mass)
        phrases = self._weights[pairs[quoted] >> 32] * self._weights[pairs[quoted] & 0xFFFFFFFF]
        # The same two for other articles, since some comments are a little like any.
        usual_cosine = np.log(np.exp((10 * comments) @ self._fitted["others"].T).mean(axis=1)) / 10
        usual_shared = np.sqrt(total(weights**2 * self._fitted["usual"][tokens]) / mass)
        # A short reaction is on topic with little in common, so likeness counts for more as a comment says more.
        said = np.log(np.minimum(mass, 12))
        features = np.empty((len(texts), FEATURES), np.float32)
        features[order] = np.column_stack(
            [
                *(cosine, shared, said, cosine * said, shared * said, usual_cosine, usual_shared),
                np.sqrt(np.bincount(pair_owners[quoted], phrases, len(texts))),
                total(self._alone[tokens]) / np.sqrt(np.diff(bounds) + 1),
            ]
        )
        return features, comments[np.argsort(order)]

    def _tokens(self, texts: Sequence[str]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """The texts' distinct tokens and their pairs of neighbouring tokens, each after the index of its text."""
        ids = tokenise(self._tokenizer, texts)
        owners = np.repeat(np.arange(len(texts)), [len(each) for each in ids])
        tokens = np.fromiter(chain.from_iterable(ids), np.int64, len(owners))
        keys = np.sort(owners << 32 | tokens)
        keys, within = keys[np.diff(keys, prepend=-1) != 0], owners[1:] == owners[:-1]
        return (keys >> 32, keys & 0xFFFFFFFF), (owners[1:][within], (tokens[:-1] << 32 | tokens[1:])[within])

    def _read_article(self, lead: str) -> Article:
        (_, tokens), (_, pairs) = self._tokens([fold(lead)])
        tokens = tokens[np.argsort(-self._weights[tokens])[:_ARTICLE_TOKENS]]
        vector = _unit(self._weights[tokens] @ self.table[tokens, :WEIGHT])
        return Article(tokens, vector, np.sort(np.append(pairs, np.iinfo(np.int64).max)))


def topic_table(embeddings: Array, trained: dict[str, Array]) -> Array:
    """A row for every token: the base's embedding projected, plus what was learnt of the tokens seen in training."""
    table: Array = embeddings @ trained["projection"].astype(np.float32) + trained["bias"]
    table[trained["tokens"], :WEIGHT] += trained["residual"] * trained["scale"].astype(np.float32)[:, None]
    table[trained["tokens"], WEIGHT:] += trained["residual_scalars"]
    table[:, :WEIGHT] = _unit(table[:, :WEIGHT])
    table[:, WEIGHT] = np.exp(table[:, WEIGHT])
    return table


def _unit(vectors: Array) -> Array:
    unit: Array = vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True) + 1e-12)
    return unit
