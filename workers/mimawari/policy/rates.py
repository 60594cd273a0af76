"""Shares of few cases, and when one has jumped."""

from math import sqrt
from typing import NamedTuple

_FEWEST_HIDES = 20
_ODDS, _MARGIN = 3, 0.03


class Rate(NamedTuple):
    """With its interval."""

    value: float
    low: float
    high: float
    cases: int


def rate(hits: int, cases: int, z: float = 1.96) -> Rate | None:
    """Wilson's interval, which holds for rare events and few cases."""
    if not cases:
        return None
    middle, reach = hits + z**2 / 2, z * sqrt(hits * (cases - hits) / cases + z**2 / 4)
    return Rate(
        hits / cases, max(0, (middle - reach) / (cases + z**2)), min(1, (middle + reach) / (cases + z**2)), cases
    )


def has_jumped(hidden: int, decided: int, usual: float) -> bool:
    """Whether the share of hides is, beyond chance, at three times its usual odds and three points above it."""
    found = rate(hidden, decided)
    limit = max(_ODDS * usual / (1 + (_ODDS - 1) * usual), usual + _MARGIN)
    return found is not None and hidden >= _FEWEST_HIDES and found.low > limit
