"""The `moderate` stage: comments and their articles to scores and evidence, through the other three."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from mimawari.events.scores import SCORE_NAMES
from mimawari.events.text import fold
from mimawari.scoring.bundle import CLASSIFIER, Array, Bundle
from mimawari.scoring.cascade import Cascade
from mimawari.scoring.classifier import Classified, ClassifierEncoder, LabelMapping
from mimawari.scoring.encoder import best_encoder
from mimawari.scoring.heads import Stage, Toxicity
from mimawari.scoring.relevance import Relevance


class Engine:
    def __init__(self, bundle: Bundle, bert: Stage, toxicity: Stage, relevance: Stage) -> None:
        self.judge = (Classified if bundle.manifest.classifier else Cascade)(bundle, bert, toxicity)
        self._relevance = relevance

    @classmethod
    def in_process(cls, bundle: Bundle) -> Self:
        return cls(bundle, bert_stage(bundle), toxicity_stage(bundle), Relevance(bundle))

    def __call__(self, texts: Sequence[str], leads: Sequence[str]) -> tuple[Array, Array]:
        """Scores [comments, 7], and evidence as `Cascade` gives it.

        An empty lead stands for an unknown article, and its comment's `off_topic` is NaN.
        """
        folded = [fold(text) for text in texts]
        scores = np.full((len(texts), len(SCORE_NAMES)), np.nan, np.float32)
        scores[:, :-1], evidence = self.judge(texts, folded)
        if known := [row for row, lead in enumerate(leads) if lead]:
            (scores[known, -1:],) = self._relevance(objects(folded)[known], objects(leads)[known])
        return scores, evidence


def bert_stage(bundle: Bundle) -> Stage:
    return ClassifierEncoder(bundle.folder / CLASSIFIER) if bundle.manifest.classifier else best_encoder(bundle)


def toxicity_stage(bundle: Bundle) -> Stage:
    return LabelMapping(bundle) if bundle.manifest.classifier else Toxicity(bundle)


def objects(texts: Sequence[str]) -> Array:
    return np.array(texts, dtype=object)
