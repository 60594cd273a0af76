"""What is waiting. Counted from the items themselves, so a count cannot drift from the rows."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import delete, func, select

from mimawari.patrol.surge import surging
from mimawari.policy.case import Queue
from mimawari.store import bulk
from mimawari.store.database import Database
from mimawari.store.tables import backlog_samples, review_items, sites

SAMPLE_EVERY = 300
_SAMPLES_KEPT = timedelta(days=35)
_ITEM = review_items.c


class Pile(NamedTuple):
    site: str
    queue: Queue
    minor: bool
    sampled: bool
    size: int
    oldest: datetime


class Backlog(NamedTuple):
    piles: list[Pile]
    surges: dict[str, datetime]

    def served(self, queue: Queue | None = None) -> tuple[int, datetime | None]:
        """How many items are on offer, and when the oldest opened."""
        piles = [each for each in self.piles if queue in (None, each.queue) and not self._is_suspended(each)]
        return sum(each.size for each in piles), min((each.oldest for each in piles), default=None)

    def suspended(self, queue: Queue | None = None) -> int:
        return sum(each.size for each in self.piles if queue in (None, each.queue) and self._is_suspended(each))

    def _is_suspended(self, pile: Pile) -> bool:
        return pile.minor and pile.site in self.surges


async def measure(database: Database, names: Sequence[str]) -> Backlog:
    traits = _ITEM.site, _ITEM.queue, _ITEM.minor, _ITEM.sampled
    query = select(*traits, func.count(), func.min(_ITEM.opened_at)).where(_ITEM.site.in_(names)).group_by(*traits)
    return Backlog([Pile(*row) for row in await database.read(query)], await surging(database, names))


async def sample(database: Database) -> None:
    """Note each site's backlog, for the dashboard. Every server may; the first in each interval counts."""
    now, names = datetime.now(UTC), sorted(row.site for row in await database.read(select(sites.c.site)))
    at, sizes, ages = datetime.fromtimestamp(now.timestamp() // SAMPLE_EVERY * SAMPLE_EVERY, UTC), Counter[str](), {}
    for pile in sorted((await measure(database, names)).piles, key=lambda each: each.oldest, reverse=True):
        sizes[pile.site] += pile.size
        ages[pile.site] = (now - pile.oldest).total_seconds()
    rows = [(site, at, sizes[site], ages.get(site, 0.0)) for site in names]
    await database.transact(lambda connection: bulk.upsert(connection, backlog_samples, rows))
    old = backlog_samples.c.site.in_(names) & (backlog_samples.c.at < now - _SAMPLES_KEPT)
    await database.write(delete(backlog_samples).where(old))
