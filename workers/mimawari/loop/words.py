"""Words that are new to a site, found as repeated strings: Japanese has no spaces, and slang no dictionary."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

MOST = 12
_FEWEST, _TIMES = 5, 10
_LONGEST, _MOST_TRIED = 16, 1000
_SHARED = 0.8
_RUN = re.compile(r"[a-z]{3,}|[^\W\da-z_]{2,}")
_PARTICLES = re.compile("[ぁ-ゖ]{1,2}")


def frequencies(texts: Sequence[str]) -> Counter[str]:
    """Of each Latin word, and each two or three other letters in a row: how many folded texts hold it."""
    counts = Counter[str]()
    for text in texts:
        counts.update(set(_pieces(text)))
    return counts


def emerging(texts: Sequence[str], usual: Counter[str], of: int, news: str) -> dict[str, list[int]]:
    """The commonest words that are ten times as common as in the `usual` counts `of` that many texts, with the texts
    that hold them. A word that stands in the `news` is a topic, and no slang.
    """
    counts, found = frequencies(texts), dict[str, list[int]]()
    common = takewhile(lambda piece: counts[piece] >= _FEWEST, (piece for piece, _ in counts.most_common()))
    new = [
        e for e in common if counts[e] * of >= _TIMES * (usual[e] + 0.5) * len(texts) and not _PARTICLES.fullmatch(e)
    ]
    topics = {piece for piece in new[:_MOST_TRIED] if piece in news}
    for piece in new[:_MOST_TRIED]:
        if len(found) < MOST and piece not in topics and not any(piece in word for word in found):
            holders = {row for row, text in enumerate(texts) if piece in text}
            word = piece if piece.isascii() else _grown(piece, [texts[row] for row in holders])
            is_echo = any(
                each in word or len(holders & set(its)) > _SHARED * len(holders) for each, its in found.items()
            )
            if not is_echo and topics.isdisjoint(_pieces(word)):
                found[word] = [row for row in sorted(holders) if word in texts[row]]
    return found


def _pieces(text: str) -> Iterator[str]:
    for run in _RUN.findall(text):
        if run.isascii():
            yield run
        else:
            yield from (run[at : at + size] for size in (2, 3) for at in range(len(run) - size + 1))


def _grown(word: str, texts: Sequence[str]) -> str:
    """By each letter that nearly always stands beside it."""
    for pattern in (r"[^\W\d]{}", r"{}[^\W\d]"):
        while len(word) < _LONGEST:
            longer = Counter(found[0] for text in texts if (found := re.search(pattern.format(word), text)))
            if not longer or longer.most_common(1)[0][1] < _SHARED * len(texts):
                break
            word = longer.most_common(1)[0][0]
    return word
