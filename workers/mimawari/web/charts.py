"""The geometry of the dashboard's charts. The templates draw them as SVG."""

from collections.abc import Sequence
from datetime import datetime
from math import floor, log10
from typing import NamedTuple

LEFT, RIGHT, TOP, BOTTOM = 56, 544, 12, 160
_MOST_POINTS = 240


class Scale(NamedTuple):
    """From zero to a round number."""

    top: float

    @classmethod
    def over(cls, values: Sequence[float], unit: float = 1) -> "Scale":
        half = max(*values, 2 * unit, 0) / unit / 2
        power = 10 ** floor(log10(half))
        return cls(2 * unit * next(step * power for step in (1, 2, 3, 4, 5, 10) if step * power >= half))

    def y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / self.top, 1)

    @property
    def ticks(self) -> list[tuple[float, float]]:
        return [(value, self.y(value)) for value in (0, self.top / 2, self.top)]


class Line(NamedTuple):
    scale: Scale
    points: list[tuple[float, float]]
    times: list[tuple[datetime, float]]


def line(series: Sequence[tuple[datetime, float]], *, seconds: bool = False, top: float | None = None) -> Line:
    """Thinned to the highest value of each stretch, so that no peak is lost."""
    step = len(series) // _MOST_POINTS + 1
    kept = [max(series[at : at + step], key=lambda each: each[1]) for at in range(0, len(series), step)]
    start, length = series[0][0], series[-1][0] - series[0][0]
    values = [value for _, value in kept]
    unit = next((each for each in (86400, 3600, 60) if seconds and max(values) >= 3 * each), 1)
    scale = Scale(top) if top else Scale.over(values, unit)
    points = [
        (round(LEFT + (RIGHT - LEFT) * ((at - start) / length if length else 1), 1), scale.y(v)) for at, v in kept
    ]
    return Line(scale, points, [(start + length * share, LEFT + (RIGHT - LEFT) * share) for share in (0, 0.5, 1)])
