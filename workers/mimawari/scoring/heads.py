"""The `toxicity` stage: the encoder's vectors to calibrated scores."""

from collections.abc import Callable

import numpy as np

from mimawari.events.scores import TOXICITY_HEADS
from mimawari.scoring.bundle import Array, Bundle

Stage = Callable[..., tuple[Array, ...]]
"""Arrays with a row an item in, and out. Either the real thing, or a call to the Triton model that hosts it."""

_KINDS_OF_ABUSE = slice(1, TOXICITY_HEADS.index("profanity"))


def sigmoid(logits: Array) -> Array:
    probabilities: Array = (0.5 + 0.5 * np.tanh(logits.astype(float) / 2)).astype(np.float32)
    return probabilities


def logistic(features: Array, calibration: Array) -> Array:
    """Logistic regression over the last axis. The last coefficient is the intercept."""
    return sigmoid((features * calibration[..., :-1]).sum(axis=-1) + calibration[..., -1])


def kinds_within_abuse(scores: Array) -> Array:
    """No kind of abuse is likelier than abuse, so one measured threshold holds for them all."""
    scores[:, _KINDS_OF_ABUSE] = np.minimum(scores[:, _KINDS_OF_ABUSE], scores[:, :1])
    return scores


class Toxicity:
    """Blends the encoder's opinion of a passage with the n-grams'."""

    def __init__(self, bundle: Bundle) -> None:
        self._weights = bundle.weights("toxicity.")

    def features(self, vectors: Array, quick: Array) -> Array:
        """[windows, heads, 2]: both logits."""
        encoded = np.einsum("wd,hd->wh", vectors, self._weights["weight"]) + self._weights["bias"]
        return np.stack([encoded, quick], axis=-1)

    def __call__(self, vectors: Array, quick: Array, scripts: Array) -> tuple[Array]:
        calibration = self._weights["calibration"][scripts[:, 0]]
        return (kinds_within_abuse(logistic(self.features(vectors, quick), calibration)),)
