"""Figures from scores and labels. Abuse is level 2 and fine is level 0; borderline counts neither way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from mimawari.events.scores import Threshold
from mimawari.events.text import Span
from mimawari.scoring.bundle import Array

Figures = dict[str, Any]
_BINS = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])


@dataclass(frozen=True)
class Measured:
    """One score of one model, on one set."""

    name: str
    texts: Sequence[str]
    levels: Array
    scores: Array
    threshold: Threshold | None = None
    """None for a baseline, whose scores only rank."""
    more: Figures = field(default_factory=dict)
    otherwise: Array | bool = False
    """Which comments another of the model's scores flags."""

    @property
    def clear(self) -> tuple[Array, Array]:
        """Of the comments that are not borderline: whether each is abuse, and its score."""
        return self.levels[self.levels != 1] == 2, self.scores[self.levels != 1]

    @property
    def flagged(self) -> Array:
        limits = (self.threshold.review, self.threshold.hide) if self.threshold else ()
        return (self.scores >= min((at for at in limits if at is not None), default=np.inf)) | self.otherwise

    def figures(self) -> Figures:
        return {"set": self.name, "rows": len(self.levels)} | self._ranking() | self._actions() | self.more

    def curve(self) -> tuple[Array, Array] | None:
        """Recall and precision. None without both kinds of comment."""
        abusive, scores = self.clear
        if abusive.all() or not abusive.any():
            return None
        precision, recall, _ = precision_recall_curve(abusive, scores)
        return recall, precision

    def calibration(self) -> list[tuple[float, float, int]]:
        """For each band of scores: their mean, the share that is abuse, and the count."""
        abusive, scores = self.clear
        bands = np.digitize(scores, _BINS)
        inside = [bands == band for band in np.unique(bands)]
        return [(float(scores[rows].mean()), float(abusive[rows].mean()), int(rows.sum())) for rows in inside]

    def _ranking(self) -> Figures:
        if not (curve := self.curve()):
            return {}
        return {
            "AUC": round(float(roc_auc_score(*self.clear)), 4),
            "average precision": round(float(average_precision_score(*self.clear)), 4),
            "recall at precision 0.9": round(float(curve[0][curve[1] >= 0.9].max()), 4),
        }

    def _actions(self) -> Figures:
        if not self.threshold:
            return {}
        flagged = self.flagged
        figures = {"caught": share(flagged[self.levels == 2]), "fine flagged": share(flagged[self.levels == 0])}
        if self.threshold.hide is not None:
            hidden = self.scores >= self.threshold.hide
            figures["abuse hidden"], figures["fine hidden"] = (share(hidden[self.levels == each]) for each in (2, 0))
            figures["hide precision"] = share(self.levels[hidden & (self.levels != 1)] == 2)
        return figures


def share(rows: Sequence[float] | Array) -> float | None:
    return round(float(np.mean(rows)), 4) if len(rows) else None


def character_f1(found: Sequence[Span], labelled: Sequence[Span]) -> float:
    """As SemEval-2021 task 5 defines it: finding nothing where nothing is labelled scores 1."""
    ours, theirs = ({at for start, end in spans for at in range(start, end)} for spans in (found, labelled))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs)) if ours or theirs else 1.0
