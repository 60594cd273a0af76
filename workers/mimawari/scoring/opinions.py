"""Opinion vectors, and the conflict of a pair of them from 1 (agrees) to 5 (hostile).

A vector is a linear map of what scoring has made of a comment: its n-grams, its scores and its topic vector. Each
comment's part of any pair is worked out here once, so that whoever compares two vectors needs no model.
"""

from collections.abc import Sequence

import numpy as np

from mimawari.events.scores import OPINION_SIZE, TOXICITY_HEADS
from mimawari.scoring import ngrams
from mimawari.scoring.bundle import Array, Bundle

ALONE, REPLYING, PROVOKING = range(3)
"""Its conflict with no one in particular, its conflict as a reply, and what it adds to that of a reply to it."""
RANK = (OPINION_SIZE - 3) // 2
STANCE, TARGET = slice(3, 3 + RANK), slice(3 + RANK, OPINION_SIZE)
"""Where it stands towards others, and where it stands for them."""
SCORE_FEATURES = 2 * len(TOXICITY_HEADS)


def conflict(opinions: Array, others: Array, role: int = REPLYING) -> Array:
    """Of each opinion towards the other in its row. `ALONE` is for one that is not addressed to that other."""
    between = (opinions[:, STANCE] * others[:, TARGET]).sum(axis=1)
    level: Array = np.clip(opinions[:, role] + others[:, PROVOKING] * (role == REPLYING) + between, 1, 5)
    return level


def evenly(counts: Array) -> Array:
    """The value of each of a text's n-grams, such that a long text's sum is no noisier than a short one's."""
    values: Array = 3 / np.sqrt(counts.astype(np.float32))
    return values


def dense_features(scores: Array, topics: Array) -> Array:
    """From the toxicity heads' scores and topic vectors."""
    return np.hstack([scores, np.log(np.clip(scores, 1e-3, 1)) / 4, topics / 2], dtype=np.float32)


class Opinions:
    def __init__(self, bundle: Bundle) -> None:
        self._weights = bundle.weights("conflict.")

    def __call__(self, folded: Sequence[str], scores: Array, topics: Array) -> Array:
        weights = self._weights
        wording = ngrams.summed(folded, weights["table"], evenly) @ weights["from_table"]
        vectors: Array = wording + dense_features(scores, topics) @ weights["from_dense"] + weights["bias"]
        return vectors.astype(np.float16)
