"""All that is kept of an article's thread, which is bounded, and when it raises and clears its alert."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mimawari.events.signals import Factors, Signal
from mimawari.scoring.bundle import Array
from mimawari.watch import risk
from mimawari.watch.risk import DEPTH, NOTE, ORDER, RISK

RAISE, CLEAR = 0.5, 0.25
CALM_COMMENTS, CALM_SECONDS = 10, 600
"""An alert clears once the risk has been below `CLEAR` for both."""
LATENESS = 128
"""A comment may come after this many later ones. Any later than that is dropped."""
ATTENTION_MINUTES = 15
_KEPT = DEPTH + LATENESS
_MINUTES_KEPT = 200
_PAST_POINTS = 240


class Point(NamedTuple):
    """A reading, at a time in seconds since the epoch."""

    at: float
    risk: float
    deviation: float
    expression: float
    topicality: float
    speed: float

    @property
    def moment(self) -> datetime:
        return datetime.fromtimestamp(self.at, UTC)

    @property
    def factors(self) -> Factors:
        return Factors(*self[2:])


class Thread(Struct):
    """Call `admit` and then `read`, in turns."""

    comments: int = 0
    too_late: int = 0
    notes: bytes = b""
    """The newest, in time order."""
    readings: bytes = b""
    """At each of the notes, up to the first that `admit` has added."""
    past: list[Point] = []
    """The highest readings of what has left the notes."""
    minutes: dict[int, int] = {}
    """Comments in each recent minute since the epoch."""
    is_hot: bool = False
    changed_at: float = -1
    warm_at: float = 0
    """The last time at or above `CLEAR` among what has left the notes."""
    first_alert_at: float | None = None

    def admit(self, signals: Sequence[Signal]) -> Counter[int]:
        """Take those that are neither repeats nor too late, and give their count by minute."""
        notes, new = np.frombuffer(self.notes, NOTE), risk.notes_of(signals)
        new = new[np.unique(new["id"], return_index=True)[1]]
        new = new[~np.isin(new["id"], notes["id"])]
        if self.comments > len(notes):  # This also stops a repeat of one that has left the notes.
            limit = notes[ORDER][DEPTH - 1].item()
            in_time = np.array([each > limit for each in new[ORDER].tolist()], bool)
            new, self.too_late = new[in_time], self.too_late + int((~in_time).sum())
        if not len(new):
            return Counter()
        joined = np.concatenate([notes, new])
        order = np.lexsort([joined[name] for name in reversed(ORDER)])
        self.notes, self.comments = joined[order].tobytes(), self.comments + len(new)
        self.readings = self._readings()[: np.argmax(order >= len(notes))].tobytes()
        counts = Counter((new["at"] // 60).astype(int).tolist())
        self.minutes = dict(Counter(self.minutes) + counts)
        return counts

    def first_unread_minute(self) -> int:
        return int(np.frombuffer(self.notes, NOTE)["at"][len(self._readings())] // 60)

    def read(self, site: "Attention") -> list[tuple[bool, Point]]:
        """Read what was admitted. Gives each change of `is_hot`, with the reading that brought it about."""
        notes, settled = np.frombuffer(self.notes, NOTE), self._readings()
        start = max(0, len(settled) - DEPTH)
        minutes = (notes["at"][start:] // 60).astype(int)
        shares = Attention(self.minutes).before(minutes) / np.maximum(site.before(minutes), 1)
        fresh = risk.readings(notes[start:], np.minimum(shares, 1))[len(settled) - start :]
        readings = np.concatenate([settled, fresh.astype("<f2")])
        changes = self._changes(notes["at"], readings, len(settled))
        if (gone := len(notes) - _KEPT) > 0:
            self._remember(notes["at"][:gone], readings[:gone])
        self.notes, self.readings = notes[-_KEPT:].tobytes(), readings[-_KEPT:].tobytes()
        if len(self.minutes) > _MINUTES_KEPT:
            self.minutes = dict(sorted(self.minutes.items())[-_MINUTES_KEPT:])
        return changes

    def points(self) -> list[Point]:
        times = np.frombuffer(self.notes, NOTE)["at"]
        return [*self.past, *(_point(*each) for each in zip(times, self._readings(), strict=True))]

    def latest(self) -> Point:
        return _point(np.frombuffer(self.notes, NOTE)["at"][-1], self._readings()[-1])

    def peak(self) -> Point:
        return max(self.points(), key=lambda each: each.risk)

    def _readings(self) -> Array:
        return np.frombuffer(self.readings, "<f2").reshape(-1, len(Point._fields) - 1)

    def _changes(self, times: Array, readings: Array, start: int) -> list[tuple[bool, Point]]:
        """A late comment may change what was read before, but reopens nothing from before the last change."""
        changes, risks = list[tuple[bool, Point]](), readings[:, RISK]
        lit = np.cumsum(np.concatenate([np.zeros(CALM_COMMENTS), risks >= CLEAR]))
        warm_at = np.maximum.accumulate(np.where(risks >= CLEAR, times, self.warm_at))
        is_calm = (lit[CALM_COMMENTS:] == lit[:-CALM_COMMENTS]) & (times - warm_at >= CALM_SECONDS)
        due = {False: np.flatnonzero(risks >= RAISE), True: np.flatnonzero(is_calm)}
        while True:
            start = max(start, int(np.searchsorted(times, self.changed_at, "right")))
            later = due[self.is_hot][np.searchsorted(due[self.is_hot], start) :]
            if not len(later):
                return changes
            point = _point(times[later[0]], readings[later[0]])
            self.is_hot, self.changed_at = not self.is_hot, point.at
            self.first_alert_at = point.at if self.first_alert_at is None else self.first_alert_at
            changes.append((self.is_hot, point))

    def _remember(self, times: Array, readings: Array) -> None:
        """The highest of each minute, and of longer stretches as the thread goes on."""
        self.warm_at = float(times[readings[:, RISK] >= CLEAR].max(initial=self.warm_at))
        starts = np.flatnonzero(np.diff(times // 60, prepend=-1))
        for start, end in zip(starts, [*starts[1:], len(times)], strict=True):
            highest = start + readings[start:end, RISK].argmax()
            point = _point(times[highest], readings[highest])
            if self.past and self.past[-1].at // 60 == point.at // 60:
                point = max(self.past.pop(), point, key=lambda each: each.risk)
            self.past.append(point)
            if len(self.past) > _PAST_POINTS:
                self.past = [max(self.past[n : n + 2], key=lambda each: each.risk) for n in range(0, len(self.past), 2)]


class Attention:
    """Comments by minute since the epoch."""

    def __init__(self, counts: Mapping[int, int]) -> None:
        self._minutes = np.array(sorted(counts), int)
        self._totals = np.cumsum([0, *map(counts.__getitem__, self._minutes.tolist())])

    def before(self, minutes: Array) -> Array:
        """In the whole minutes before each. Those are complete by then, so the order of arrival does not matter."""
        ends, starts = (np.searchsorted(self._minutes, minutes - back) for back in (0, ATTENTION_MINUTES))
        counts: Array = self._totals[ends] - self._totals[starts]
        return counts


def _point(at: float, reading: Array) -> Point:
    return Point(float(at), *(round(value, 3) for value in reading.tolist()))
