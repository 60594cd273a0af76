"""What was posted, removed, reported and restored on a site in a period. It holds no text, and names no one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from sqlalchemy import func, literal_column, select

from mimawari.errors import Rebuff
from mimawari.patrol.claims import IS_FINDING
from mimawari.store import history
from mimawari.store.database import Database
from mimawari.store.tables import decisions, requests, verdicts

DEADLINE = timedelta(days=7)
KINDS = ("report", "rights", "appeal")
OUTCOMES = ("hide", "allow", "delete", "open")
COLUMNS = ("section", "item", "detail", "value")
_YEARS = range(1970, 9999)


class Requests(NamedTuple):
    outcomes: Counter[str]
    seconds: tuple[int, int, int] | None
    """From receipt to settling: the median, the 90th percentile and the longest."""
    late: int


class Late(NamedTuple):
    """A comment's requests of one kind, that waited or have waited past the deadline."""

    kind: str
    comment_id: str
    received_at: datetime
    settled_at: datetime | None
    requests: int


class Report(NamedTuple):
    site: str
    first: date
    last: date
    made_at: datetime
    posts: int
    removals: Counter[tuple[str, str]]
    """By reason and source."""
    reversals: Counter[tuple[str, str]]
    """By the source of the hide, and by whether it was reversed on `appeal` or on `review`."""
    requests: dict[str, Requests]
    late: list[Late]

    def rows(self) -> Iterator[Sequence[object]]:
        yield from (("period", name, "", value) for name, value in zip(self._fields[:4], self, strict=False))
        yield "posts", "all", "", self.posts
        for name, counts in (("removals", self.removals), ("reversals", self.reversals)):
            yield name, "all", "", counts.total()
            yield from ((name, *key, count) for key, count in sorted(counts.items()))
        for kind, each in self.requests.items():
            yield "requests", kind, "all", each.outcomes.total()
            yield from (("requests", kind, outcome, each.outcomes[outcome]) for outcome in OUTCOMES)
            yield "requests", kind, "over_7_days", each.late
            times = zip(("median", "p90", "longest"), each.seconds or (), strict=False)
            yield from (("seconds_to_action", kind, name, value) for name, value in times)
        for late in self.late:
            days = ((late.settled_at or self.made_at) - late.received_at) / timedelta(days=1)
            yield f"days_{'taken' if late.settled_at else 'open'}", late.kind, late.comment_id, round(days, 1)


async def report(database: Database, site: str, first: date, last: date, zone: ZoneInfo) -> Report:
    """From the start of `first` to the end of `last`. Requests are as they stand now."""
    if not (first <= last and first.year in _YEARS and last.year in _YEARS):
        raise Rebuff(
            "from には、1970 年以降で to 以前の日を指定してください。",
            "`from` must be a day from 1970 on, and not after `to`.",
        )
    start, end = (datetime.combine(day, time(), zone) for day in (first, last + timedelta(days=1)))
    now = datetime.now(UTC)

    def within(table: Any, moment: str) -> Any:
        return (table.c.site == site) & (table.c[moment] >= start) & (table.c[moment] < end)

    earlier = decisions.alias()

    def before(table: Any) -> Any:
        return (earlier.c.site == table.c.site) & (earlier.c.comment_id == table.c.comment_id)

    posts = select(func.count()).where(within(decisions, "decided_at"), decisions.c.seq == 1)

    def stands(table: Any) -> Any:
        undone = select(verdicts).where(*(verdicts.c[name] == table.c[name] for name in ("site", "comment_id", "seq")))
        undone = undone.where(verdicts.c.undone, verdicts.c.action == "hide", verdicts.c.method != "blind")
        return (table.c.source != "patrol") | ~undone.correlate(table).exists()

    # The literal lets a prepared statement use the index of hides.
    is_hide, was_hide = (table.c.action == literal_column("'hide'") for table in (decisions, earlier))
    hid_before = select(earlier).where(before(decisions), earlier.c.seq < decisions.c.seq, was_hide, stands(earlier))
    is_first = (decisions.c.seq == 1) | ~hid_before.exists()
    removed = select(history.first_reason(database.engine.name).label("reason"), decisions.c.source)
    hides = removed.where(within(decisions, "decided_at"), is_hide, is_first, stands(decisions)).subquery()
    lifted = select(earlier.c.source).where(
        before(verdicts), earlier.c.seq == verdicts.c.seq - 1, earlier.c.action == "hide"
    )
    appealed = select(requests).where(
        *(requests.c[name] == verdicts.c[name] for name in ("site", "comment_id")),
        requests.c.kind == "appeal",
        requests.c.settled_at == verdicts.c.decided_at,
    )
    allows = (
        select(lifted.scalar_subquery().label("source"), appealed.exists().label("appealed"))
        .where(within(verdicts, "decided_at"), IS_FINDING, verdicts.c.action == "allow", verdicts.c.method != "blind")
        .subquery()
    )
    asked = select(
        requests.c.kind, requests.c.comment_id, requests.c.received_at, requests.c.settled_at, requests.c.outcome
    )
    asked = asked.where(requests.c.site == site, requests.c.kind.in_(KINDS), requests.c.received_at < end)
    # Those from before the period, too, if they were still open in it.
    rows = await database.read(asked.where(requests.c.settled_at.is_(None) | (requests.c.settled_at >= start)))

    removals, reversals = [
        await database.read(select(*each.c, func.count()).group_by(*each.c)) for each in (hides, allows)
    ]
    return Report(
        *(site, first, last, now, (await database.read(posts))[0][0]),
        Counter({(reason, source): count for reason, source, count in removals}),
        Counter({(source, "appeal" if appeal else "review"): count for source, appeal, count in reversals if source}),
        {
            kind: _requests([row for row in rows if row.kind == kind and row.received_at >= start], now)
            for kind in KINDS
        },
        _late([row for row in rows if _is_late(row, now)]),
    )


def _is_late(row: Any, now: datetime) -> bool:
    return bool((row.settled_at or now) - row.received_at > DEADLINE)


def _requests(rows: Sequence[Any], now: datetime) -> Requests:
    # A report on a comment that patrol has judged is settled as it comes, which is no one's speed.
    taken = [
        (row.settled_at - row.received_at).total_seconds()
        for row in rows
        if row.settled_at not in (None, row.received_at)
    ]
    median, p90, longest = map(round, np.percentile(taken or [0], [50, 90, 100]))
    late = sum(_is_late(row, now) for row in rows)
    return Requests(Counter(row.outcome or "open" for row in rows), (median, p90, longest) if taken else None, late)


def _late(rows: Sequence[Any]) -> list[Late]:
    groups: dict[tuple[str, str, datetime | None], list[datetime]] = {}
    for row in rows:
        groups.setdefault((row.kind, row.comment_id, row.settled_at), []).append(row.received_at)
    late = (Late(kind, name, min(times), settled, len(times)) for (kind, name, settled), times in groups.items())
    return sorted(late, key=lambda each: (each.kind != "rights", each.settled_at is not None, each.received_at))
