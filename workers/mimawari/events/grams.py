"""What a text is searched by: its Latin words, and elsewhere each pair of characters and each one but kana."""

import re
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

BITS = 20
Grams = NDArray[np.int32]

_WORD = re.compile("[a-z]+|[0-9]+")
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


def grams(folded: str, salt: int = 0) -> Grams:
    """Sorted, distinct hashes. A text has all the grams of each phrase that it holds."""
    codes = np.frombuffer(folded.encode("utf-32-le"), np.uint32).astype(np.uint64)
    wide = codes > 0x7F
    pairs = (codes[:-1] << np.uint64(21) | codes[1:])[wide[:-1] & wide[1:]]
    singles = codes[wide & ((codes < 0x3000) | (codes > 0x30FF))]
    words = np.array([crc32(word.encode()) for word in _WORD.findall(folded)], np.uint64)
    hashes = (np.concatenate([pairs, singles, words]) + np.uint64(salt)) * _SPREAD >> np.uint64(64 - BITS)
    return np.unique(hashes.astype(np.int32))


def tag(name: str, salt: int = 0) -> int:
    """A gram for something that is not in the text."""
    return crc32(name.encode(), salt) >> 32 - BITS
