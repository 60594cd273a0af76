"""Hashed character n-grams, which catch the slang and names that the encoder's vocabulary lacks."""

import re
from collections.abc import Sequence

import numpy as np

from mimawari.scoring.bundle import Array

BITS = 20
BUCKETS = 1 << BITS
LONGEST = 4

_MIX = np.uint64(0x9E3779B97F4A7C15)
_EDGE = "\x00"
# Abuse is scored a sentence or so at a time, so that civil text around it cannot dilute it.
SEGMENT = re.compile(r".{32,128}?[。.!?\n]+|.{1,128}", re.DOTALL)


def hashed(texts: Sequence[str]) -> tuple[Array, Array]:
    """The distinct 1- to 4-grams of folded texts, as (text index, bucket) pairs in ascending order.

    Each text has at least one pair.
    """
    joined = "".join(f"{_EDGE}{text}{_EDGE}" for text in texts)
    codes = np.frombuffer(joined.encode("utf-32-le"), np.uint32).astype(np.uint64)
    # Katakana counts as hiragana here, since swapping them is the commonest disguise.
    codes[(codes >= 0x30A1) & (codes <= 0x30F6)] -= np.uint64(0x60)
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), [len(text) + 2 for text in texts])
    state, keys = np.ones(len(codes), np.uint64), []
    for extra in range(min(LONGEST, len(codes))):
        count = len(codes) - extra
        state = (state[:count] + codes[extra:]) * _MIX
        state ^= state >> np.uint64(29)
        key = (owners[:count] << np.uint64(BITS)) | (state >> np.uint64(64 - BITS))
        keys.append(key[owners[:count] == owners[extra:]])
    ordered = np.sort(np.concatenate(keys)).astype(np.int64)
    distinct = ordered[np.diff(ordered, prepend=-1) != 0]
    return distinct >> BITS, distinct & (BUCKETS - 1)


def normalised_sums(texts: Sequence[str], table: Array) -> Array:
    """For each text, the sum of its n-grams' rows of `table` over the root of their number."""
    owners, buckets = hashed(texts)
    counts = np.bincount(owners)
    sums: Array = np.add.reduceat(table[buckets].astype(np.float32), np.cumsum(counts) - counts)
    scaled: Array = sums / np.sqrt(counts, dtype=np.float32)[:, None]
    return scaled
