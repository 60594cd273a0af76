"""Hashed character n-grams, which catch the slang and names that the encoder's vocabulary lacks."""

from collections.abc import Callable, Sequence

import numpy as np

from mimawari.events.text import Span
from mimawari.scoring.bundle import Array, Bundle

BITS = 20
BUCKETS = 1 << BITS
LONGEST = 4

_LEARNT = 1.5
"""What a passage must have gained, in logits, for its new words to be evidence."""
_MIX = np.uint64(0x9E3779B97F4A7C15)
_EDGE = "\x00"
_PUNCTUATION = np.array([ord(mark) for mark in "、。・,._/|\n"], np.uint64)


def hashed(texts: Sequence[str]) -> tuple[Array, Array]:
    """The distinct n-grams of folded texts, as (text index, bucket) pairs in ascending order.

    They have up to 3 characters, or 4 from a Latin one. Each text has at least one pair.
    """
    joined = "".join(f"{_EDGE}{text}{_EDGE}" for text in texts)
    codes = np.frombuffer(joined.encode("utf-32-le"), np.uint32).astype(np.uint64)
    # Katakana counts as hiragana here, since swapping them is the commonest disguise.
    codes[(codes >= 0x30A1) & (codes <= 0x30F6)] -= np.uint64(0x60)
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), [len(text) + 2 for text in texts])
    # Punctuation would mark a text as civil, and is used to split words.
    kept = ~np.isin(codes, _PUNCTUATION)
    codes, owners = codes[kept], owners[kept]
    state, keys = np.ones(len(codes), np.uint64), []
    for extra in range(min(LONGEST, len(codes))):
        count = len(codes) - extra
        state = (state[:count] + codes[extra:]) * _MIX
        state ^= state >> np.uint64(29)
        key = (owners[:count] << np.uint64(BITS)) | (state >> np.uint64(64 - BITS))
        within = owners[:count] == owners[extra:]
        keys.append(key[within if extra < 3 else within & (codes[:count] < 128)])
    ordered = np.sort(np.concatenate(keys)).astype(np.int64)
    distinct = ordered[np.diff(ordered, prepend=-1) != 0]
    return distinct >> BITS, distinct & (BUCKETS - 1)


def damping(counts: Array) -> Array:
    """The value of each of a text's n-grams. It falls slowly with their number: one bad word counts in a long text."""
    values: Array = counts.astype(np.float32) ** -0.25
    return values


def summed(texts: Sequence[str], table: Array, value: Callable[[Array], Array] = damping) -> Array:
    """The sum of each text's rows of a table, each at the `value` that their number gives them."""
    owners, buckets = hashed(texts)
    counts = np.bincount(owners)
    sums: Array = np.add.reduceat(table.take(buckets, axis=0).astype(np.float32), np.cumsum(counts) - counts)
    sums *= value(counts)[:, None]
    return sums


class Wording:
    """Logistic regression over n-grams: a quick opinion on each toxicity head."""

    def __init__(self, bundle: Bundle) -> None:
        self._weights = bundle.weights("wording.")

    def learnt_words(self, text: str) -> list[Span]:
        """The stretches that training on has taught the table to flag, and of which the encoder knows nothing."""
        if (learnt := self._weights.get("learnt")) is None or summed([text], learnt)[0, 0] < _LEARNT:
            return []
        pairs = summed([text[at : at + 2] for at in range(max(1, len(text) - 1))], learnt, np.ones_like)[:, 0]
        return [(at, min(at + 2, len(text))) for at in np.flatnonzero(pairs >= 0.6 * pairs.max()).tolist()]

    def logits(self, texts: Sequence[str]) -> Array:
        """[texts, heads]."""
        logits: Array = summed(texts, self._weights["table"]) * self._weights["scale"] + self._weights["bias"]
        return logits
