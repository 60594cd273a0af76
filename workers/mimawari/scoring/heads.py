"""The `toxicity` and `relevance` stages: vectors and folded text to calibrated scores."""

from functools import lru_cache

import numpy as np

from mimawari.events.scores import TOXICITY_HEADS
from mimawari.scoring import ngrams
from mimawari.scoring.bundle import Array, Bundle

_KINDS_OF_ABUSE = slice(1, TOXICITY_HEADS.index("profanity"))


def calibrated(features: Array, calibration: Array) -> Array:
    """Logistic regression over the last axis. The last coefficient is the intercept."""
    logits = (features * calibration[..., :-1]).sum(axis=-1) + calibration[..., -1]
    probabilities: Array = (0.5 + 0.5 * np.tanh(logits / 2)).astype(np.float32)
    return probabilities


class Toxicity:
    """Blends the encoder's opinion of a window with the n-grams' opinion of its worst sentence."""

    def __init__(self, bundle: Bundle) -> None:
        self._weights, self._wording = bundle.weights("toxicity."), ngrams.Wording(bundle)

    def features(self, vectors: Array, texts: Array) -> Array:
        """[windows, heads, 2]: both logits."""
        encoded = np.einsum("wd,hd->wh", vectors, self._weights["weight"]) + self._weights["bias"]
        return np.stack([encoded, self._wording.logits(list(texts))], axis=-1)

    def __call__(self, vectors: Array, texts: Array) -> tuple[Array]:
        scores = calibrated(self.features(vectors, texts), self._weights["calibration"])
        # No kind of abuse is likelier than abuse, so one measured threshold holds for them all.
        scores[:, _KINDS_OF_ABUSE] = np.minimum(scores[:, _KINDS_OF_ABUSE], scores[:, :1])
        return (scores,)


class Relevance:
    """Two towers, which meet only here: an article is encoded once, however many comments it gets."""

    def __init__(self, bundle: Bundle) -> None:
        self._weights = bundle.weights("relevance.")

    def features(self, comments: Array, articles: Array, texts: Array, leads: Array) -> Array:
        """[comments, 6]: likeness in meaning and in wording, and what the comment shows by itself."""
        weights = self._weights
        comments, articles = (vectors[:, : vectors.shape[1] // 2] for vectors in (comments, articles))
        cosine = (_tower(comments, weights["comment"]) * _tower(articles, weights["article"])).sum(axis=1)
        shared = self._shared_wording(texts, leads)
        alone = np.einsum("nd,d->n", comments, weights["alone"])
        # A short reaction is on topic with little in common, so likeness counts for more with length.
        length = np.log(np.clip([len(text.encode()) for text in texts], 8, 300) / 100)
        return np.stack([cosine, shared, alone, length, cosine * length, shared * length], axis=-1)

    def __call__(self, comments: Array, articles: Array, texts: Array, leads: Array) -> tuple[Array]:
        """The likelier of two ways to be off topic: anywhere, as spam is, or only under this article."""
        features = self.features(comments, articles, texts, leads)
        return (calibrated(features[:, None], self._weights["calibration"]).max(axis=1, keepdims=True),)

    def _shared_wording(self, texts: Array, leads: Array) -> Array:
        """How much of each comment, weighted by rarity, also stands in its article."""
        owners, buckets = ngrams.hashed(list(texts))
        parts = np.split(buckets, np.cumsum(np.bincount(owners))[:-1])
        found = []
        for part, lead in zip(parts, leads, strict=True):
            known = _buckets(lead)
            found.append(known.take(np.searchsorted(known, part), mode="clip") == part)
        rarity = (self._weights["rarity"][buckets] / 10.0) ** 3
        shared: Array = np.bincount(owners, rarity * np.concatenate(found)) / np.bincount(owners, rarity + 1)
        roots: Array = np.sqrt(shared) * 5
        return roots


@lru_cache(maxsize=2048)
def _buckets(lead: str) -> Array:
    return ngrams.hashed([lead])[1]


def _tower(vectors: Array, weight: Array) -> Array:
    # einsum stays on this thread, where a BLAS call would wake a pool that spins against the encoder.
    projected: Array = np.einsum("nd,kd->nk", vectors, weight)
    unit: Array = projected / np.linalg.norm(projected, axis=1, keepdims=True)
    return unit
