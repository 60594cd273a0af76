"""The sets that thresholds are chosen on (dev) and figures are reported on (test)."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from mimawari.evaluation.corpus import THREADS, WRITTEN_THREADS, Corpus
from mimawari.evaluation.examples import Example, Thread, bury
from mimawari.events.text import Span
from mimawari.scoring.bundle import Array
from mimawari.scoring.engine import Engine
from mimawari.scoring.scorer import portions

_MOVES = 4


class Pair(NamedTuple):
    text: str
    lead: str
    off_topic: bool
    moved: bool
    movable: bool
    """On topic where it was posted, top-level, and of 30 characters or more."""


def toxicity_sets(corpus: Corpus) -> dict[str, list[Example]]:
    """Each holds abuse and fine comments, so each has a precision of its own."""
    return {
        "ja_forum": corpus.labelled("ja_forum"),
        **{name: corpus.comments(name) for name in THREADS},
        "en_toxic_spans + en_wiki_talk": corpus.toxic_spans() + corpus.yes_or_no("en_wiki_talk"),
    }


def padded(corpus: Corpus) -> list[Example]:
    """Japanese news comments, each somewhere among three long, civil ones."""
    random = Random(0)
    civil = [each.text for each in corpus.comments(WRITTEN_THREADS, "ja") if each.level == 0 and len(each.text) > 80]
    return [bury(each, random.choices(civil, k=3), "。", random) for each in corpus.comments("news_threads", "ja")]


def relevance_pairs(threads: Sequence[Thread]) -> list[Pair]:
    """Every comment under its own article, and the movable ones under others in their language too."""
    random, pairs = Random(0), []
    for thread in threads:
        others = [other for other in threads if other is not thread and other.source == thread.source]
        for remark in thread.remarks:
            movable = bool(others and remark.on_topic and not remark.is_reply and len(remark.text) >= 30)
            pairs.append(Pair(remark.text, thread.lead, not remark.on_topic, False, movable))
            for other in random.sample(others, min(len(others), _MOVES * movable)):
                pairs.append(Pair(remark.text, other.lead, True, True, True))
    return pairs


def off_topic_ways(pairs: Sequence[Pair]) -> Iterator[tuple[str, Array, Array]]:
    """Each way to be off topic: its name, a mask of the pairs that test it, and which of those are off topic."""
    off_topic, moved, movable = np.array([pair[2:] for pair in pairs]).T
    for name, rows in (("as labelled", ~moved), ("moved", movable)):
        yield name, rows, off_topic[rows]


def assessed(engine: Engine, texts: Sequence[str]) -> tuple[Array, list[list[Span]]]:
    """Each text's toxicity scores, and its evidence."""
    parts = [engine(texts[rows], [""] * len(texts[rows])) for rows in portions(texts)]
    scores, evidence, _ = (np.concatenate(each) for each in zip(*parts, strict=True))
    return scores[:, :-1], [[(start, end) for start, end, _ in spans if start >= 0] for spans in evidence.tolist()]
