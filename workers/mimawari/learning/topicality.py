"""Turn the relevance towers' features into a probability of being off topic."""

from collections.abc import Sequence
from random import Random

import numpy as np

from mimawari.evaluation.examples import Thread
from mimawari.evaluation.held_out import relevance_pairs
from mimawari.events.text import fold
from mimawari.learning.draft import Draft, exceeded_by, fit_logistic
from mimawari.scoring.engine import objects
from mimawari.scoring.passages import is_latin
from mimawari.scoring.relevance import WEIGHT, Relevance

OFF_TOPIC_SHARE = 0.02
"""Of on-topic comments, and of the short ones among them, the most that may go to review."""
_OTHERS = 128
_MOVED_WEIGHT = 0.03
"""Few comments are under the wrong article, though most of the pairs are."""


def calibrate_relevance(draft: Draft, train: Sequence[Thread], dev: Sequence[Thread]) -> float:
    """Fills in the draft's arrays, and gives the threshold for review."""
    _describe_other_articles(draft, train)
    pairs = relevance_pairs(dev)
    texts, leads = [fold(pair.text) for pair in pairs], [pair.lead for pair in pairs]
    features, latin = Relevance(draft).features(texts, leads), np.array([is_latin(text) for text in texts])
    off_topic, moved = np.array([(pair.off_topic, pair.moved) for pair in pairs]).T
    weights = np.where(moved, _MOVED_WEIGHT, 1)
    draft.arrays["relevance.calibration"] = np.array(
        [
            [
                fit_logistic(features, np.where(script & way, off_topic, np.nan), weights)
                for way in (~moved, moved | ~off_topic)
            ]
            for script in (~latin, latin)
        ]
    )
    scores, short = Relevance(draft)(objects(texts), objects(leads))[0], np.array([len(text) < 30 for text in texts])
    return max(exceeded_by(scores[rows], OFF_TOPIC_SHARE) for rows in (~off_topic, ~off_topic & short) if rows.any())


def _describe_other_articles(draft: Draft, threads: Sequence[Thread]) -> None:
    """Some articles' vectors, and how well each token is matched in an article of its script, whatever the topic."""
    relevance, leads = Relevance(draft), [thread.lead for thread in Random(0).sample(threads, len(threads))]
    scripts = [[relevance.article(lead) for lead in leads if is_latin(lead) == latin][:_OTHERS] for latin in (0, 1)]
    seen = draft.arrays["topics.tokens"]
    vectors, usual = relevance.table[seen, :WEIGHT], np.zeros(len(relevance.table), np.float16)
    for articles in filter(None, scripts):
        nearest = [(relevance.table[each.words, :WEIGHT] @ vectors.T).max(axis=0, initial=0) for each in articles]
        usual[seen] = np.maximum(usual[seen], np.mean(np.power(nearest, 3), axis=0))
    others = np.array([each.vector for articles in scripts for each in articles])
    draft.arrays.update({"relevance.others": others, "relevance.usual": usual})
