"""The dashboard's figures. Each rate is over verdicts alone, so an unreviewed item never counts as confirmed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import func, literal, select, union_all

from mimawari.events.outbound import ABUSE
from mimawari.patrol import backlog
from mimawari.patrol.backlog import Backlog
from mimawari.patrol.claims import IS_FINDING
from mimawari.policy.rates import Rate, rate
from mimawari.store.database import Database
from mimawari.store.tables import backlog_samples, verdicts

_VERDICT = verdicts.c


class Handling(NamedTuple):
    verdicts: int
    median: int | None
    p90: int | None


class Figures(NamedTuple):
    now: Backlog
    samples: list[tuple[datetime, int, float]]
    """Open items, and the age in seconds of the oldest, over time."""
    handling: dict[datetime, Handling]
    """By the start of each hour or day."""
    all_handling: Handling
    reverted: dict[str, Rate]
    """Automatic hides, by their first reason."""
    all_reverted: Rate | None
    missed: Rate | None
    unreviewed_sample: int
    pairs: Counter[tuple[str, str]]
    """First verdicts and blind second opinions."""

    @property
    def agreement(self) -> Rate | None:
        return rate(self.pairs["hide", "hide"] + self.pairs["allow", "allow"], self.pairs.total())

    @property
    def kappa(self) -> float | None:
        """Cohen's: agreement beyond what chance would give."""
        if not (agreed := self.agreement):
            return None
        first, second = (sum(n for pair, n in self.pairs.items() if pair[i] == "hide") / agreed.cases for i in (0, 1))
        chance = first * second + (1 - first) * (1 - second)
        return (agreed.value - chance) / (1 - chance) if chance < 1 else None


async def gather(database: Database, sites: Sequence[str], days: int, zone: ZoneInfo) -> Figures:
    starts = _starts(days, zone)
    standing = _VERDICT.site.in_(sites), IS_FINDING
    traits: list[Any] = [_VERDICT[name] for name in ("action", "reasons", "method", "queue", "sampled")]
    traits += [_VERDICT.prior_action, _VERDICT.prior_reason, _VERDICT.overruled_by.is_(None).label("last")]
    counting = select(*traits, func.count().label("n")).where(*standing, _VERDICT.decided_at >= starts[0])
    kinds, now = await database.read(counting.group_by(*traits)), await backlog.measure(database, sites)

    timed = select(_VERDICT.seconds, func.count()).where(*standing, _VERDICT.method.in_(["single", "blind"]))
    timed = timed.where(_VERDICT.seconds.is_not(None)).group_by(_VERDICT.seconds)
    ends = [*starts[1:], datetime.now(UTC)]
    each_step = (
        timed.add_columns(literal(step)).where(_VERDICT.decided_at >= start, _VERDICT.decided_at < end)
        for step, (start, end) in enumerate(zip(starts, ends, strict=True))
    )
    times = [Counter[int]() for _ in starts]
    for seconds, count, step in await database.read(union_all(*each_step)):
        times[step][seconds] = count

    hides = [row for row in kinds if row.prior_action == "hide" and row.method == "single" and row.last]
    by_reason = {
        reason: [row for row in hides if row.prior_reason == reason] for reason in {r.prior_reason for r in hides}
    }
    reverted = {reason: found for reason, rows in by_reason.items() if (found := _share(rows, _is_allowed))}
    pairs = Counter[tuple[str, str]]()
    for row in kinds:
        pairs[row.prior_action, row.action] += row.n * (row.method == "blind")
    return Figures(
        now,
        await _samples(database, sites, starts[0]),
        {start: _handling(each) for start, each in zip(starts, times, strict=True)},
        _handling(sum(times, Counter[int]())),
        dict(sorted(reverted.items(), key=lambda each: -each[1].cases)),
        _share(hides, _is_allowed),
        _missed([row for row in kinds if row.sampled], now),
        sum(pile.size for pile in now.piles if pile.sampled),
        pairs,
    )


def _starts(days: int, zone: ZoneInfo) -> list[datetime]:
    hour = datetime.now(zone).replace(minute=0, second=0, microsecond=0)
    if days == 1:
        return [hour.astimezone(UTC) - timedelta(hours=back) for back in range(23, -1, -1)]
    return [(hour.replace(hour=0) - timedelta(days=back)).astimezone(UTC) for back in range(days - 1, -1, -1)]


def _is_allowed(row: Any) -> bool:
    return bool(row.action == "allow")


def _is_abuse(row: Any) -> bool:
    return not ABUSE.isdisjoint(row.reasons.split())


def _share(rows: Sequence[Any], test: Callable[[Any], bool]) -> Rate | None:
    return rate(sum(row.n for row in rows if test(row)), sum(row.n for row in rows))


def _missed(sampled: Sequence[Any], now: Backlog) -> Rate | None:
    """Abuse among the comments that were allowed.

    A sampled comment that is reported is reviewed sooner, and is likelier to be abuse. So those and the rest are two
    strata, each weighted by how many were drawn, read or not.
    """
    strata, read = [], [row for row in sampled if row.method == "single"]
    for in_turn in (True, False):
        drawn = sum(row.n for row in sampled if (row.queue == "audit") == in_turn)
        drawn += sum(pile.size for pile in now.piles if pile.sampled and (pile.queue == "audit") == in_turn)
        strata.append((_share([row for row in read if (row.queue == "audit") == in_turn], _is_abuse), drawn))
    if not (usual := strata[0][0]):
        return None
    drawn = sum(size for _, size in strata)
    unknown = Rate(usual.value, 0, 1, 0)
    value, low, high = (sum((found or unknown)[part] * size for found, size in strata) / drawn for part in range(3))
    return Rate(value, low, high, sum(row.n for row in read))


def _handling(times: Mapping[int, int]) -> Handling:
    ordered, total = sorted(times), sum(times.values())
    so_far = list(zip(ordered, accumulate(times[seconds] for seconds in ordered), strict=True))
    median, p90 = (next((seconds for seconds, n in so_far if n >= share * total), None) for share in (0.5, 0.9))
    return Handling(total, median, p90)


async def _samples(database: Database, sites: Sequence[str], since: datetime) -> list[tuple[datetime, int, float]]:
    column = backlog_samples.c
    query = select(column.at, func.sum(column.open), func.max(column.oldest_seconds))
    query = query.where(column.site.in_(sites), column.at >= since).group_by(column.at).order_by(column.at)
    return list(map(tuple, await database.read(query)))
