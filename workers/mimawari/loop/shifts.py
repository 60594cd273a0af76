"""How far a window of traffic stands from a site's own earlier windows. Each value is a share of its limit.

Articles are the unit of chance. Comments under one resemble each other, and the next hour has other articles, so a
window is expected to differ by as much as articles do. That is why a change of topics is no drift.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from mimawari.policy.rates import rate
from mimawari.scoring.bundle import Array

FEWEST_WINDOWS = 4
_SCORE_BANDS = (0.05, 0.3, 0.8)
_Z, _SQUARES = 4, 4
"""The limits in standard errors: on any one feature, and on the mean square of all."""
_LEAST_SHARE, _LEAST_DISTANCE = 0.02, 0.06
"""However sure, a smaller change is of no account: of comments in a band, and of the vectors' variance."""


class Moments(Struct, array_like=True):
    """Of some features of a window's comments. An article counts by the root of its size, so that none dominates."""

    mean: list[float]
    within: list[float]
    within_freedom: int
    between: list[float]
    between_scales: tuple[float, float]
    """What `between` is expected to hold of the variance between articles, and of that within one."""
    scales: tuple[float, float]
    """The same for the variance of `mean`."""


def moments(features: Array, articles: Sequence[object]) -> Moments:
    numbers: dict[object, int] = {}
    owners = np.array([numbers.setdefault(each, len(numbers)) for each in articles])
    sizes, means = np.bincount(owners), np.zeros((len(numbers), features.shape[1]))
    np.add.at(means, owners, features)
    means /= sizes[:, None]
    weights = np.sqrt(sizes) / np.sqrt(sizes).sum()
    mean = weights @ means
    between, own = ((float(each.sum()), float((each / sizes).sum())) for each in (weights * (1 - weights), weights**2))
    within = ((features - means[owners]) ** 2).sum(axis=0)
    return Moments(
        mean.tolist(), within.tolist(), len(owners) - len(sizes), (weights @ (means - mean) ** 2).tolist(), between, own
    )


def score_bands(scores: Array) -> Array:
    """From the toxicity heads' scores: whether `toxicity` is in each band, and whether each kind is likely."""
    return np.column_stack([scores[:, :1] >= _SCORE_BANDS, scores[:, 1:] >= _SCORE_BANDS[1]]).astype(float)


def of_scores(now: Moments, reference: Sequence[Moments]) -> float:
    usual, _, variance = _expected(now, reference)
    moved = np.abs(now.mean - usual)
    # A rare band is skewed, so its noise is taken where the window stands, if that is higher.
    variance = variance * np.maximum(1, (now.mean + usual) / (2 * usual + 1e-3)) + 1e-6
    return float(np.minimum(moved / np.sqrt(variance) / _Z, moved / np.maximum(_LEAST_SHARE, usual / 2)).max())


def of_vectors(now: Moments, reference: Sequence[Moments]) -> float:
    usual, total, variance = _expected(now, reference)
    squares = ((now.mean - usual) ** 2).sum()
    return float(min(squares / (variance.sum() + 1e-9) / _SQUARES, squares / (total.sum() + 1e-9) / _LEAST_DISTANCE))


def of_rate(counts: Sequence[tuple[int, int]], enough: int, margin: float) -> float | None:
    """From hits and cases, the newest first: the latest `enough` cases, against twice the rate before them."""
    hits, cases = np.cumsum(np.array(counts).reshape(-1, 2), axis=0).T
    last = int(np.searchsorted(cases, enough))
    if last >= len(cases) or cases[-1] - cases[last] < enough:
        return None
    recent = rate(int(hits[last]), int(cases[last]), z=2.5)
    before = rate(int(hits[-1] - hits[last]), int(cases[-1] - cases[last]), z=2)
    assert recent and before
    return recent.low / max(2 * before.high / (1 + before.high), before.high + margin)


def _expected(now: Moments, reference: Sequence[Moments]) -> tuple[Array, Array, Array]:
    """The usual mean, the variance of one comment, and the variance of this window's distance from that mean."""
    means = np.array([each.mean for each in reference])
    within = np.sum([each.within for each in reference], axis=0) / max(1, sum(e.within_freedom for e in reference))
    of_between, of_within = np.sum([each.between_scales for each in reference], axis=0)
    between = np.maximum(0, np.sum([e.between for e in reference], axis=0) - of_within * within) / max(of_between, 1e-9)
    by_chance = np.array([between * each.scales[0] + within * each.scales[1] for each in (now, *reference)])
    # Windows differ by more than their articles explain: by the hour of the day, and by a story that fills many.
    seasonal = np.maximum(0, means.var(axis=0, ddof=1) - by_chance[1:].mean(axis=0))
    variance = by_chance[0] + seasonal + (by_chance[1:].mean(axis=0) + seasonal) / len(reference)
    return means.mean(axis=0), within + between, variance
