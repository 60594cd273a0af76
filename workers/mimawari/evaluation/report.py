"""The figures as one HTML page, with plots and the worst errors. It needs no script and no network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from mimawari.evaluation.figures import Measured
from mimawari.scoring.bundle import Bundle

_ERRORS = 10
_POINTS = 300
_PLAIN = ("AUC", "precision", "F1")
"""Figures whose names hold one of these are shown as numbers, and the rest as percentages."""


def render(bundle: Bundle, source: str, results: Sequence[Measured]) -> str:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    sections = [_section(each) for each in results]
    return templates.get_template("report.html").render(bundle=bundle, source=source, sections=sections)


def _section(measured: Measured) -> dict[str, Any]:
    figures = {name: _shown(name, value) for name, value in measured.figures().items() if value is not None}
    curve, threshold = measured.curve(), measured.threshold
    abusive, scores = measured.clear
    actions = {"review": threshold.review, "hide": threshold.hide} if threshold and curve else {}
    return {
        "name": measured.name,
        "figures": figures,
        "curve": np.column_stack(curve)[np.linspace(0, len(curve[0]) - 1, _POINTS).astype(int)] if curve else [],
        "actions": [
            (action, (scores[abusive] >= at).mean(), abusive[scores >= at].mean())
            for action, at in actions.items()
            if at is not None and (scores >= at).any()
        ],
        "calibration": measured.calibration() if threshold and curve else [],
        "errors": {"Fine, but flagged": _errors(measured, 0), "Missed": _errors(measured, 2)} if threshold else {},
    }


def _errors(measured: Measured, level: int) -> list[tuple[float, str]]:
    wrong = np.flatnonzero((measured.levels == level) & (measured.flagged != (level == 2)))
    worst = wrong[np.argsort(measured.scores[wrong] * (1 if level else -1))[:_ERRORS]]
    return [(float(measured.scores[row]), measured.texts[row]) for row in worst]


def _shown(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else str(value)
    return f"{value:.3f}" if any(word in name for word in _PLAIN) else f"{value:.1%}"
