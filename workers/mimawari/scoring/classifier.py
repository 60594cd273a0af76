"""Toxicity from someone else's sequence classifier, in place of the cascade. It reads every comment as it was sent."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mimawari.events.scores import TOXICITY_HEADS
from mimawari.scoring.bundle import CLASSIFIER_TOKENIZER, Array, Bundle, Classifier
from mimawari.scoring.encoder import Graph
from mimawari.scoring.evidence import MAX_SPANS
from mimawari.scoring.heads import Stage, sigmoid
from mimawari.scoring.windows import PADDING, Windows, load_tokenizer


class ClassifierEncoder:
    """Its `bert` stage. A vector is the classifier's logits, and no token is marked."""

    def __init__(self, file: Path) -> None:
        self._graph = Graph(file)

    def __call__(self, ids: Array) -> tuple[Array, Array]:
        logits = np.empty((len(ids), self._graph.width), np.float32)
        for rows, _, (some,) in self._graph.run(ids):
            logits[rows] = some
        return logits, np.zeros((len(ids), 1, len(TOXICITY_HEADS)), np.float32)


class LabelMapping:
    """Its `toxicity` stage. A score with no label is 0."""

    def __init__(self, bundle: Bundle) -> None:
        self._classifier = _classifier(bundle)

    def __call__(self, logits: Array, *_: Array) -> tuple[Array]:
        if self._classifier.exclusive:
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            chances, join = odds / odds.sum(axis=1, keepdims=True), np.add
        else:
            chances, join = sigmoid(logits), np.maximum  # type: ignore[assignment]
        scores = [
            join.reduce(chances[:, self._classifier.labels.get(head, [])], 1, initial=0) for head in TOXICITY_HEADS
        ]
        return (np.stack(scores, axis=1).clip(0, 1),)


class Classified:
    def __init__(self, bundle: Bundle, bert: Stage, toxicity: Stage) -> None:
        self._tokenizer = load_tokenizer(bundle.folder / CLASSIFIER_TOKENIZER)
        self._bert, self._toxicity, self._width = bert, toxicity, _classifier(bundle).window

    def __call__(self, texts: Sequence[str], _: Sequence[str]) -> tuple[Array, Array]:
        windows = Windows(self._tokenizer, texts, self._width)
        logits, _marks = self._bert(windows.ids)
        unused = np.zeros((len(logits), len(TOXICITY_HEADS)), np.float32), np.zeros((len(logits), 1), np.int32)
        (scores,) = self._toxicity(logits, *unused)
        return np.maximum.reduceat(scores, windows.firsts), np.full((len(texts), MAX_SPANS, 3), PADDING, np.int32)


def _classifier(bundle: Bundle) -> Classifier:
    assert bundle.manifest.classifier
    return bundle.manifest.classifier
