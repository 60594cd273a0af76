"""What the gate, and a comparison of labels, find."""

from typing import Literal

from msgspec import Struct

CheckName = Literal[
    "error", "ranking", "chance", "verdict_false_alarms", "cases", "false_alarms", "fine_hidden", "missed"
]


class Gain(Struct, frozen=True):
    """How far the weighted mean squared error falls, with its 95% bootstrap interval."""

    value: float
    low: float
    high: float


class Check(Struct, frozen=True):
    name: CheckName
    live: float
    candidate: float
    passed: bool


class Findings(Struct, frozen=True):
    held_out: int
    gain: Gain
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(each.passed for each in self.checks)


class Trial(Struct, frozen=True, omit_defaults=True):
    labels: str
    rows: int
    error: float
    average_precision: float
    gain_over_own_labels: Gain | None = None
    helps: bool = False
    """Wrong labels can lower the error by raising every score, so the average precision must not fall either."""
