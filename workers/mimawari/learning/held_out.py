"""The sets that thresholds are chosen on (dev) and figures are reported on (test)."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from mimawari.learning.corpus import THREADS, WRITTEN_THREADS, Corpus, Example, Thread
from mimawari.learning.mixture import bury
from mimawari.scoring.bundle import Array
from mimawari.scoring.engine import Engine


class Pair(NamedTuple):
    text: str
    lead: str
    off_topic: bool
    moved: bool


def toxicity_sets(corpus: Corpus) -> dict[str, list[Example]]:
    """Each holds abuse and fine comments, so each has a precision of its own."""
    return {
        "ja_forum": corpus.forum(),
        **{name: corpus.comments(name) for name in THREADS},
        "en_toxic_spans + en_wiki_talk": corpus.toxic_spans() + corpus.yes_or_no("en_wiki_talk"),
    }


def padded(corpus: Corpus) -> list[Example]:
    """Japanese news comments, each somewhere among three long, civil ones."""
    random = Random(0)
    civil = [each.text for each in corpus.comments(WRITTEN_THREADS, "ja") if each.level == 0 and len(each.text) > 80]
    return [bury(each, random.choices(civil, k=3), "。", random) for each in corpus.comments("news_threads", "ja")]


def relevance_pairs(threads: Sequence[Thread]) -> list[Pair]:
    """Every comment under its own article, and the substantial top-level ones under another too."""
    random, pairs = Random(0), []
    for thread in threads:
        others = [other for other in threads if other is not thread and other.language == thread.language]
        for remark in thread.remarks:
            pairs.append(Pair(remark.text, thread.lead, not remark.on_topic, False))
            if others and remark.on_topic and not remark.is_reply and len(remark.text) >= 30:
                pairs.append(Pair(remark.text, random.choice(others).lead, True, True))
    return pairs


def off_topic_ways(pairs: Sequence[Pair]) -> Iterator[tuple[str, Array, Array]]:
    """Each way to be off topic: its name, a mask of the pairs that test it, and which of those are off topic."""
    off_topic, moved = np.array([(pair.off_topic, pair.moved) for pair in pairs]).T
    for name, rows in (("as labelled", ~moved), ("moved", moved | ~off_topic)):
        yield name, rows, off_topic[rows]


def toxicity_scores(engine: Engine, examples: Sequence[Example]) -> Array:
    return engine([each.text for each in examples], [""] * len(examples))[0][:, :-1]


def off_topic_scores(engine: Engine, pairs: Sequence[Pair]) -> Array:
    return engine([pair.text for pair in pairs], [pair.lead for pair in pairs])[0][:, -1]


def levels(examples: Sequence[Example]) -> Array:
    return np.array([each.level for each in examples])
