"""Train on from a bundle: new weights for its n-grams and its heads, over its frozen encoder. It needs no PyTorch.

A comment is judged by its worst passage, as in serving. Anchors hold the bundle to what it said of other text, and a
penalty holds each weight to its old value.
"""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.sparse import csr_matrix, vstack
from scipy.special import expit

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Taught
from mimawari.events.scores import TOXICITY_HEADS
from mimawari.events.text import fold
from mimawari.learning import taught
from mimawari.learning.lexical import ngrams_of
from mimawari.learning.pieces import targets
from mimawari.learning.reading import Reader
from mimawari.scoring import ngrams
from mimawari.scoring.build import DEFAULT_BUNDLE
from mimawari.scoring.bundle import BUILT, MANIFEST, WEIGHTS, Array, Bundle, Lineage
from mimawari.scoring.heads import Toxicity
from mimawari.scoring.passages import Passages

MOST_LABELS = 100_000
CHECKPOINTS = "mimawari-checkpoints"
_HEADS = len(TOXICITY_HEADS)
_DIRECTIONS = 64
"""Of the encoder's vectors, along which the heads may change."""
_WORDING_FREEDOM, _HEAD_FREEDOM = 12.0, 0.1
"""How far weights are expected to move, in logits."""
_ANCHOR = 1.0
_CHANCE = 6
"""An n-gram counts as if this many more comments held it and said nothing, so that a few prove little."""
_SHARPNESS = 3
_AT_ONCE = 20_000
_STEPS = 120


class _Seen(NamedTuple):
    """Passages, as the bundle scores them now and as a change would reach them."""

    grams: csr_matrix
    directions: Array
    logits: Array
    slopes: Array
    """[passages, heads, 2]: what a logit of the encoder's, and one of the n-grams', counts for."""
    short_of_doubt: Array

    def after(self, wording: Array, heads: Array) -> tuple[Array, Array]:
        """Logits after a change, and how much of each passage is still kept from the encoder."""
        quick = self.grams @ wording
        short = self.short_of_doubt - quick[:, 0]
        logits = self.logits + self.slopes[..., 0] * (self.directions @ heads) + self.slopes[..., 1] * quick
        # The cascade's gate, smoothed: a passage that the n-grams do not doubt scores low, whatever the encoder says.
        logits[:, 0] -= np.logaddexp(0, short)
        return logits, expit(short)

    def back(self, gradient: Array, kept: Array) -> tuple[Array, Array]:
        by_quick = gradient * self.slopes[..., 1]
        by_quick[:, 0] += gradient[:, 0] * kept
        return self.grams.T @ by_quick, self.directions.T @ (gradient * self.slopes[..., 0])


def check_folder(out: Path, parent: Path | None) -> None:
    """Before any work: that a bundle can be written there, and would not replace the one that it comes from."""
    if out.resolve() in (DEFAULT_BUNDLE, parent and parent.resolve()):
        raise MimawariError(f"{out} holds the bundle to train on from, which would be lost. Name another --out.")
    if taken := [name for name in (MANIFEST, WEIGHTS, *BUILT) if (out / name).exists()]:
        try:
            Bundle.open(out)
        except MimawariError:
            raise MimawariError(
                f"{out} holds a {taken[0]} that is no bundle's, and would be lost. Name another --out."
            ) from None
    try:
        (out / CHECKPOINTS).mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise MimawariError(f"Cannot write to {out}: {error.strerror}.") from error


def train_on(
    parent: Bundle, labels: Sequence[Taught], out: Path, shows_progress: bool = False, training_set: str = ""
) -> Bundle:
    """Write a child of the built `parent` to `out`. A run that was interrupted goes on from its checkpoints there."""
    if parent.manifest.classifier:
        raise MimawariError(f"{parent.folder} is an imported classifier, which cannot be trained on. Name another.")
    if not 0 < len(labels) <= MOST_LABELS:
        raise MimawariError(f"Training takes 1 to {MOST_LABELS:,} labels, and there are {len(labels):,}.")
    reader, passages = Reader(parent, shows_progress), Passages([fold(each.example.text) for each in labels])
    anchors, anchor_vectors = reader.anchors()
    vectors = reader.vectors(passages.texts, out / CHECKPOINTS, f"Reading {len(labels):,} labelled comments")
    arrays = _Fit(parent, anchors, anchor_vectors, passages, vectors, labels).changed(parent.weights(""))
    origins = dict(Counter(each.origin for each in labels))
    lineage = Lineage(parent=parent.version, training_set=training_set or taught.version(labels), origins=origins)
    child = Bundle.write(out, replace(parent.manifest, lineage=lineage), arrays)
    shutil.rmtree(out / CHECKPOINTS)
    return child


class _Fit:
    def __init__(
        self,
        parent: Bundle,
        anchors: Passages,
        anchor_vectors: Array,
        passages: Passages,
        vectors: Array,
        labels: Sequence[Taught],
    ) -> None:
        self._parent, self._passages = parent, passages
        self._mean = anchor_vectors.mean(axis=0, dtype=np.float32)
        spreads, axes = np.linalg.eigh(np.cov(anchor_vectors, rowvar=False))
        self._axes = (_HEAD_FREEDOM * axes[:, -_DIRECTIONS:] / np.sqrt(spreads[-_DIRECTIONS:])).astype(np.float32)
        wanted = np.array([targets(each.example) for each in labels], np.float32)
        self._wanted = np.nan_to_num(wanted)
        self._weights = ~np.isnan(wanted) * np.array([each.weight for each in labels], np.float32)[:, None]
        held, own = self._see(anchors, anchor_vectors), self._see(passages, vectors)
        nothing = np.zeros((ngrams.BUCKETS, _HEADS), np.float32), np.zeros((_DIRECTIONS, _HEADS), np.float32)
        self._before = expit(held.after(*nothing)[0])
        errors = (self._wanted - expit(passages.worst(own.after(*nothing)[0])))[:, 0] * self._weights[:, 0]
        self._buckets, self._freedom = _telling(own.grams, passages.owners, errors, held.grams)
        self._held, self._own = (
            each._replace(grams=each.grams[:, self._buckets].multiply(self._freedom).tocsr()) for each in (held, own)
        )

    def changed(self, arrays: dict[str, Array]) -> dict[str, Array]:
        start = np.zeros((len(self._buckets) + _DIRECTIONS) * _HEADS)
        found = minimize(self._loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
        wording, heads = self._parts(found.x)
        wording, heads = wording * self._freedom[:, None], (self._axes @ heads).T
        # Floats from here on: to round the whole table anew in each generation would wear it down.
        table = arrays["wording.table"].astype(np.float16)
        table[self._buckets] += (wording / arrays["wording.scale"]).astype(np.float16)
        learnt = arrays.get("wording.learnt", np.zeros((ngrams.BUCKETS, 1), np.float16))
        learnt[self._buckets] += wording[:, :1].astype(np.float16)
        return arrays | {
            "wording.table": table,
            "wording.learnt": learnt,
            "toxicity.weight": arrays["toxicity.weight"] + heads,
            "toxicity.bias": arrays["toxicity.bias"] - heads @ self._mean,
        }

    def _see(self, passages: Passages, vectors: Array) -> _Seen:
        parent, texts, scripts = self._parent, passages.texts, passages.scripts
        wording, toxicity = ngrams.Wording(parent), Toxicity(parent)
        stretches = [slice(start, start + _AT_ONCE) for start in range(0, len(texts), _AT_ONCE)]
        quick = np.concatenate([wording.logits(texts[rows]) for rows in stretches])
        features = np.concatenate([toxicity.features(vectors[rows], quick[rows]) for rows in stretches])
        directions = np.concatenate([(vectors[rows] - self._mean) @ self._axes for rows in stretches])
        calibration = parent.weights("toxicity.")["calibration"][scripts]
        logits = (features * calibration[..., :-1]).sum(axis=-1) + calibration[..., -1]
        short = parent.weights("cascade.")["doubt"][scripts] - quick[:, 0]
        return _Seen(vstack([ngrams_of(texts[rows]) for rows in stretches]), directions, logits, calibration, short)

    def _parts(self, flat: Array) -> tuple[Array, Array]:
        both = flat.astype(np.float32).reshape(-1, _HEADS)
        return both[:-_DIRECTIONS], both[-_DIRECTIONS:]

    def _loss(self, flat: Array) -> tuple[float, Array]:
        change, passages = self._parts(flat), self._passages
        (held, held_kept), (own, own_kept) = self._held.after(*change), self._own.after(*change)
        # A soft maximum, so that a passage can be found to be the abusive one before it is the worst.
        worst = passages.worst(own)
        shares = np.exp(_SHARPNESS * (own - worst[passages.owners]))
        totals = np.add.reduceat(shares, passages.firsts)
        comments = worst + np.log(totals) / _SHARPNESS
        loss = _ANCHOR * _entropy(held, self._before, 1) + _entropy(comments, self._wanted, self._weights)
        by_comment = (expit(comments) - self._wanted) * self._weights / totals
        parts = (
            self._held.back(_ANCHOR * (expit(held) - self._before), held_kept),
            self._own.back(by_comment[passages.owners] * shares, own_kept),
        )
        return loss + flat @ flat / 2, sum(np.concatenate(each).ravel() for each in parts) + flat


def _telling(grams: csr_matrix, owners: Array, errors: Array, anchors: csr_matrix) -> tuple[Array, Array]:
    """The n-grams that may change, and how far: the more, the more surely a comment that holds one is misjudged."""
    by_comment = csr_matrix((np.ones(len(owners), np.float32), (owners, np.arange(len(owners)))))
    present = (by_comment @ grams).sign()
    counts = present.getnnz(axis=0)
    sureness = np.abs(present.T @ errors) / (counts + anchors.getnnz(axis=0) + _CHANCE)
    buckets = np.flatnonzero((counts >= 2) & (sureness > 0.02))
    return buckets, (_WORDING_FREEDOM * sureness[buckets] ** 1.5).astype(np.float32)


def _entropy(logits: Array, wanted: Array, weights: Array | float) -> float:
    return float(((np.logaddexp(0, logits) - wanted * logits) * weights).sum(dtype=float))
