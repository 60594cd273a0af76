"""Fit the character n-gram table."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix, hstack
from sklearn.linear_model import LogisticRegression

from mimawari.evaluation.examples import Example
from mimawari.learning.pieces import targets
from mimawari.scoring import ngrams
from mimawari.scoring.bundle import Array
from mimawari.scoring.graph import quantise_rows
from mimawari.scoring.passages import is_latin


def ngrams_of(texts: Sequence[str]) -> csr_matrix:
    """[texts, buckets], with the values that `Wording` gives them."""
    owners, buckets = ngrams.hashed(texts)
    values = ngrams.damping(np.bincount(owners))[owners]
    return csr_matrix((values, (owners, buckets)), (len(texts), ngrams.BUCKETS))


def fit_wording(weighted: Sequence[tuple[Example, float]]) -> dict[str, Array]:
    """One logistic regression a head, over features scaled by their naive Bayes ratio."""
    passages, weights = [each for each, _ in weighted], np.array([weight for _, weight in weighted])
    latin = np.array([is_latin(each.text) for each in passages])
    features = ngrams_of([each.text for each in passages]).astype(float)
    kept = np.flatnonzero(features.getnnz(axis=0) >= 2)
    features = features[:, kept]
    labels = np.array([targets(each) for each in passages]).T
    table, biases = np.zeros((len(labels), ngrams.BUCKETS), np.float32), []
    for head, wanted in enumerate(labels):
        table[head, kept], bias = _fit(features, wanted, weights, latin)
        biases.append(bias)
    # The kinds only name a reason, and coarse steps keep the bundle small.
    steps, scales = zip(quantise_rows(table[:1], 127), quantise_rows(table[1:], 31), strict=True)
    return {
        "wording.table": np.ascontiguousarray(np.concatenate(steps).T),
        "wording.scale": np.concatenate(scales),
        "wording.bias": np.array(biases, np.float32),
    }


def _fit(features: csr_matrix, wanted: Array, weights: Array, latin: Array) -> tuple[Array, float]:
    # A borderline comment is a light positive and no negative: its words should raise doubt.
    toxic, fine = np.flatnonzero(wanted > 0.01), np.flatnonzero(wanted < 0.18)
    chosen = np.concatenate([toxic, fine])
    rows, latin, positive = features[chosen], latin[chosen], np.arange(len(chosen)) < len(toxic)
    weight = np.where(positive, wanted[chosen], 1 - wanted[chosen]) * weights[chosen]
    # [script, fine or toxic, n-gram]. Odds are within an n-gram's own script, since the scripts differ in their mix.
    present = rows.sign().T
    counts = 0.5 + np.array([[present @ (weight * (latin == a) * (positive == b)) for b in (0, 1)] for a in (0, 1)])
    odds = np.diff(np.log(counts / counts.sum(axis=2, keepdims=True)), axis=1)[:, 0]
    odds = np.choose(counts.sum(axis=1).argmax(axis=0), odds)
    # Civil words are held back, so that adding some cannot excuse an abusive one.
    ratio = (np.abs(odds) + 0.3) * np.where(odds < 0, 0.3, 1)
    fitted = LogisticRegression(C=1, solver="liblinear", dual=True, tol=0.02, random_state=0, max_iter=1000)
    # The script's own intercept is left to calibration.
    fitted.fit(hstack([rows.multiply(ratio), latin[:, None]], "csr"), positive, weight)
    return fitted.coef_[0, :-1] * ratio, fitted.intercept_[0]
