"""The `moderate` stage: comments and their articles to scores and evidence, through the other three."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mimawari.events.text import fold
from mimawari.scoring.bundle import CLASSIFIER, Array, Bundle
from mimawari.scoring.cascade import Cascade
from mimawari.scoring.classifier import Classified, ClassifierEncoder, LabelMapping
from mimawari.scoring.encoder import best_encoder
from mimawari.scoring.heads import Stage, Toxicity
from mimawari.scoring.opinions import Opinions
from mimawari.scoring.relevance import Relevance


class Understanding(NamedTuple):
    folded: list[str]
    scores: Array
    evidence: Array
    topics: Array


class Engine:
    def __init__(self, bundle: Bundle, bert: Stage, toxicity: Stage, relevance: Stage) -> None:
        self.judge = (Classified if bundle.manifest.classifier else Cascade)(bundle, bert, toxicity)
        self._relevance, self._opinions = relevance, Opinions(bundle)

    @classmethod
    def in_process(cls, bundle: Bundle) -> Self:
        return cls(bundle, bert_stage(bundle), toxicity_stage(bundle), Relevance(bundle))

    def __call__(self, texts: Sequence[str], leads: Sequence[str]) -> tuple[Array, Array, Array]:
        """Scores [comments, 7], evidence as `Cascade` gives it, and opinion vectors.

        An empty lead stands for an unknown article, and its comment's `off_topic` is NaN.
        """
        folded, scores, evidence, topics = self.understand(texts, leads)
        return scores, evidence, self._opinions(folded, scores[:, :-1], topics)

    def understand(self, texts: Sequence[str], leads: Sequence[str]) -> Understanding:
        folded = [fold(text) for text in texts]
        toxicity, evidence = self.judge(texts, folded)
        off_topic, topics = self._relevance(objects(folded), objects(leads))
        is_known = np.array([bool(lead) for lead in leads])[:, None]
        scores = np.hstack([toxicity, np.where(is_known, off_topic, np.nan)], dtype=np.float32)
        return Understanding(folded, scores, evidence, topics)


def bert_stage(bundle: Bundle) -> Stage:
    return ClassifierEncoder(bundle.folder / CLASSIFIER) if bundle.manifest.classifier else best_encoder(bundle)


def toxicity_stage(bundle: Bundle) -> Stage:
    return LabelMapping(bundle) if bundle.manifest.classifier else Toxicity(bundle)


def objects(texts: Sequence[str]) -> Array:
    return np.array(texts, dtype=object)
