"""Fit the character n-gram tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from mimawari.learning.corpus import Example
from mimawari.learning.finetune import targets
from mimawari.scoring import ngrams
from mimawari.scoring.bundle import Array
from mimawari.scoring.graph import quantise_rows


def fit_toxicity(examples: Sequence[Example]) -> dict[str, Array]:
    """One logistic regression a head, over features scaled by their naive Bayes ratio."""
    segments = [segment for example in examples for segment in _segments(example)]
    owners, buckets = ngrams.hashed([segment.text for segment in segments])
    values = ngrams.damping(np.bincount(owners))[owners].astype(float)
    kept = np.flatnonzero(np.bincount(buckets, minlength=ngrams.BUCKETS) >= 2)
    features = csr_matrix((values, (owners, buckets)), (len(segments), ngrams.BUCKETS))[:, kept]
    labels = np.array([targets(segment) for segment in segments]).T
    table, biases = np.zeros((len(labels), ngrams.BUCKETS), np.float32), []
    for head, wanted in enumerate(labels):
        known = ~np.isnan(wanted)
        rows, positive = features[known], wanted[known] > 0
        weight = np.where(positive, wanted[known], 1)
        present = rows.sign()
        toxic, fine = (0.5 + present.T @ (weight * side) for side in (positive, ~positive))
        odds = np.log(toxic / toxic.sum()) - np.log(fine / fine.sum())
        # Civil words are held back, so that adding some cannot excuse an abusive one.
        ratio = (np.abs(odds) + 0.3) * np.where(odds < 0, 0.3, 1)
        fitted = LogisticRegression(C=1, solver="liblinear", dual=True, tol=0.02, random_state=0, max_iter=1000)
        fitted.fit(rows.multiply(ratio).tocsr(), positive, weight)
        table[head, kept] = fitted.coef_[0] * ratio
        biases.append(fitted.intercept_[0])
    steps, scales = quantise_rows(table, 127)
    return {
        "wording.table": np.ascontiguousarray(steps.T),
        "wording.scale": scales,
        "wording.bias": np.array(biases, np.float32),
    }


def fit_rarity(texts: Sequence[str]) -> dict[str, Array]:
    """Each n-gram's inverse document frequency, in whole steps up to 10."""
    counts = np.bincount(ngrams.hashed(texts)[1], minlength=ngrams.BUCKETS)
    rarity = np.log(len(texts) / np.maximum(counts, 8))
    return {"relevance.rarity": np.rint(10 * rarity / rarity.max()).clip(0).astype(np.uint8)}


def _segments(example: Example) -> Iterator[Example]:
    """The example in the pieces that serving scores, as far as their labels are known."""
    if example.spans is None:
        yield example
        return
    for match in ngrams.SEGMENT.finditer(example.text):
        if example.level == 0 or any(a < match.end() and match.start() < b for a, b in example.spans):
            yield replace(example, text=match[0])
