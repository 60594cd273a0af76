"""Purge text that is older than a site keeps it. Decisions and counts stay."""

from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
from sqlalchemy import ColumnElement, Table, delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import EPOCH
from mimawari.store import audit, history, policies
from mimawari.store.database import Database, alone
from mimawari.store.docket import Docket
from mimawari.store.tables import dead_letters, feedback, holds, requests, review_items, sites

MOST_DAYS = 36_500
_AT_ONCE = 500
_START: history.Place = EPOCH, "", 0


async def days_kept(database: Database, site: str) -> int | None:
    return next((days for (days,) in await database.read(select(sites.c.retention_days).filter_by(site=site))), None)


async def keep_for(database: Database, site: str, days: int | None, actor: str) -> None:
    """None keeps text until it is deleted."""

    async def work(connection: AsyncConnection) -> None:
        await policies.require(connection, site)
        await connection.execute(update(sites).filter_by(site=site).values(retention_days=days))
        await audit.record(connection, site, actor, "retention_set", days=days)

    await database.transact(work)


async def purge(database: Database) -> bool:
    """Some of each site's old text. Whether there may be more."""
    limited = await database.read(select(sites.c.site, sites.c.retention_days).where(sites.c.retention_days > 0))
    now, more = datetime.now(UTC), False
    for site, days in limited:
        more |= await database.transact(partial(_purge_some, site=site, until=now - timedelta(days=days)))
    if limited and not more:
        await database.scrub()
    return more


async def _purge_some(connection: AsyncConnection, site: str, until: datetime) -> bool:
    """A comment's age is that of its last decision. One that waits for a person gets a later one, and so its turn."""
    if not await alone(connection, "purge"):
        return False
    so_far = await connection.scalar(select(sites.c.purged_to).filter_by(site=site))
    place = msgspec.json.decode(so_far, type=history.Place) if so_far else _START
    old, onward = await history.walk(connection, site, place, until, _AT_ONCE)
    docket = await Docket.lock(connection, [case.key for case, _ in old])
    for case, _ in old:
        if docket.cases[case.key].seq == case.seq:
            docket.cases[case.key].purge()
    await docket.write()
    reached = msgspec.json.encode(onward or max(place, (until, "", 0))).decode()
    await connection.execute(update(sites).filter_by(site=site).values(purged_to=reached))
    if not onward:
        notes = update(requests).where(requests.c.note.is_not(None), _is_not_in(review_items, requests))
        letters = update(dead_letters).where(dead_letters.c.original.is_not(None), _is_not_in(holds, dead_letters))
        for erasing in (notes.values(note=None), letters.values(original=None), delete(feedback)):
            await connection.execute(erasing.where(erasing.table.c.site == site, erasing.table.c.received_at < until))
    return onward is not None


def _is_not_in(table: Table, rows: Table) -> ColumnElement[bool]:
    return ~select(table).where(table.c.site == rows.c.site, table.c.comment_id == rows.c.comment_id).exists()
