"""A site's decisions in one order, for a cursor.

Decisions commit out of order, so a number given on writing could appear behind a cursor. Here one transaction at a
time numbers those that have committed, and so no row ever appears below one that has been read.
"""

from itertools import groupby
from operator import itemgetter

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.store import bulk, chores
from mimawari.store.database import Database
from mimawari.store.tables import decisions, feed

_AT_ONCE = 5000


async def catch_up(database: Database) -> bool:
    """Number some of the new decisions. Whether there were any."""

    async def work(connection: AsyncConnection) -> bool:
        entries = await chores.take(connection, "feed", _AT_ONCE)
        for site, some in groupby(sorted(entries, key=itemgetter(0)), itemgetter(0)):
            first = await end(connection, site) + 1
            await bulk.append(connection, feed, [(site, n, name, seq) for n, (_, name, seq) in enumerate(some, first)])
        return bool(entries)

    return await database.transact(work)


async def end(connection: AsyncConnection, site: str) -> int:
    return await connection.scalar(select(func.max(feed.c.place)).filter_by(site=site)) or 0


async def after(connection: AsyncConnection, site: str, place: int, limit: int) -> list[str]:
    """Decisions as JSON. Places have no gaps, so the last one's is `place` plus their number."""
    its = (decisions.c[name] == feed.c[name] for name in ("site", "comment_id", "seq"))
    query = select(select(decisions.c.body).where(*its).scalar_subquery()).select_from(feed)
    query = query.where(feed.c.site == site, feed.c.place > place).order_by(feed.c.place).limit(limit)
    return list(await connection.scalars(query))
