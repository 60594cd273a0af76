"""Whether a candidate is better than the live bundle on held-out verdicts, and no worse on what must not regress."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.stats import mannwhitneyu
from sklearn.metrics import average_precision_score

from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus
from mimawari.evaluation.examples import Taught, levels
from mimawari.events.scores import TOXICITY_HEADS, Threshold
from mimawari.events.text import fold, storable
from mimawari.learning.findings import Check, CheckName, Findings, Gain
from mimawari.learning.pieces import strength
from mimawari.places import resource
from mimawari.scoring.bundle import Array, Bundle
from mimawari.scoring.engine import Engine
from mimawari.scoring.scorer import portions

FEWEST = 5
"""Of held-out abuse, and of held-out fine comments."""
_RESAMPLES, _FEWEST_ARTICLES = 2000, 10
_RANKING_NOISE, _BY_CHANCE = 0.01, 0.01


class Scored(NamedTuple):
    toxicity: Array
    flagged: Array
    hidden: Array

    def rows(self, some: slice) -> "Scored":
        return Scored(*(each[some] for each in self))


def scored(bundle: Bundle, texts: Sequence[str]) -> Scored:
    """By the bundle's own thresholds."""
    judge = Engine.in_process(bundle).judge
    scores = np.concatenate([judge(texts[rows], list(map(fold, texts[rows])))[0] for rows in portions(texts)])
    limits = [msgspec.structs.astuple(bundle.manifest.thresholds.get(name, Threshold())) for name in TOXICITY_HEADS]
    review, hide = np.nan_to_num(np.array(limits, float), nan=np.inf).T
    return Scored(scores[:, 0], (scores >= np.minimum(review, hide)).any(axis=1), (scores >= hide).any(axis=1))


def can_tell(held_out: Sequence[Taught]) -> bool:
    known = levels([each.example for each in held_out])
    return bool(min((known == 2).sum(), (known == 0).sum()) >= FEWEST)


def error(scores: Array, held_out: Sequence[Taught]) -> float:
    return round(float(np.average(_errors(scores, held_out), weights=[each.weight for each in held_out])), 4)


def ranking(scores: Array, held_out: Sequence[Taught]) -> float:
    """Average precision."""
    abusive, weights = [each.example.level == 2 for each in held_out], [each.weight for each in held_out]
    return round(float(average_precision_score(abusive, scores, sample_weight=weights)), 4)


def gain(before: Array, after: Array, held_out: Sequence[Taught]) -> Gain:
    """Articles are resampled whole, where there are enough, since their comments resemble each other."""
    weights = np.array([each.weight for each in held_out])
    units = np.unique([each.article or f"\1{row}" for row, each in enumerate(held_out)], return_inverse=True)[1]
    units = units if units.max() + 1 >= _FEWEST_ARTICLES else np.arange(len(held_out))
    gains = np.bincount(units, weights * (_errors(before, held_out) - _errors(after, held_out)))
    masses, random = np.bincount(units, weights), np.random.default_rng(0)
    draws = (random.integers(len(gains), size=len(gains)) for _ in range(_RESAMPLES))
    low, high = np.quantile([gains[draw].sum() / masses[draw].sum() for draw in draws], [0.025, 0.975])
    return Gain(*(round(float(each), 4) for each in (gains.sum() / masses.sum(), low, high)))


def judge(live: Bundle, candidate: Bundle, held_out: Sequence[Taught]) -> Findings:
    """Both must be built, and `can_tell` must hold."""
    own = Corpus.own("dev")
    written = own.comments(WRITTEN_THREADS) + own.labelled("written_en")
    cases = list(map(json.loads, (resource("data") / "cases.jsonl").read_bytes().splitlines()))
    texts = [each.example.text for each in held_out] + [e.text for e in written] + [storable(e["text"]) for e in cases]
    both, first, second = [scored(each, texts) for each in (live, candidate)], len(held_out), len(texts) - len(cases)
    on_verdicts, on_written, on_cases = (
        [each.rows(some) for each in both] for some in (slice(first), slice(first, second), slice(second, None))
    )
    known, written_levels = levels([each.example for each in held_out]), levels(written)
    found = gain(on_verdicts[0].toxicity, on_verdicts[1].toxicity, held_out)
    errors, ranks = ([measure(each.toxicity, held_out) for each in on_verdicts] for measure in (error, ranking))
    chances = [
        round(float(mannwhitneyu(each.toxicity[known == 2], each.toxicity[known == 0], alternative="greater")[1]), 4)
        for each in on_verdicts
    ]
    wrong = [each.flagged == np.array([case["expect"] == "allow" for case in cases]) for each in on_cases]
    checks = [
        Check("error", errors[0], errors[1], found.low > 0),
        Check("ranking", ranks[0], ranks[1], ranks[1] >= ranks[0] - _RANKING_NOISE),
        # Verdicts that are noise reward any model that says less, so it must also tell them apart.
        Check("chance", chances[0], chances[1], chances[1] < _BY_CHANCE),
        _no_more("verdict_false_alarms", *(each.flagged[known == 0] for each in on_verdicts)),
        Check("cases", int(wrong[0].sum()), int(wrong[1].sum()), not (wrong[1] & ~wrong[0]).any()),
        _no_more("false_alarms", *(each.flagged[written_levels == 0] for each in on_written)),
        _no_more("fine_hidden", *(each.hidden[written_levels == 0] for each in on_written)),
        _no_more("missed", *(~each.flagged[written_levels == 2] for each in on_written)),
    ]
    return Findings(len(held_out), found, checks)


def _errors(scores: Array, held_out: Sequence[Taught]) -> Array:
    squares: Array = (scores - np.array([strength(each.example) for each in held_out])) ** 2
    return squares


def _no_more(name: CheckName, before: Array, after: Array) -> Check:
    """A comment at a threshold crosses it by chance, so mistakes may rise by the root of how many changed sides."""
    live, candidate = int(before.sum()), int(after.sum())
    return Check(name, live, candidate, bool(candidate - live <= np.sqrt((before != after).sum())))
