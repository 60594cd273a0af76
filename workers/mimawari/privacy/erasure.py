"""Erase a comment or an author, for good."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import or_, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.decode import named
from mimawari.store import audit, bulk, erased_authors, items, policies, tables
from mimawari.store.database import Database
from mimawari.store.docket import Docket

_AT_ONCE = 500
_LETTERS_AT_ONCE = 50
_STRAGGLERS = timedelta(seconds=30)
"""A batch that began before an erasure may commit this much later."""


async def erase_comment(database: Database, site: str, comment_id: str, actor: str) -> int:
    """As a `delete` event does, whether or not the comment has come. Gives 1 if it had a text, else 0."""

    async def work(connection: AsyncConnection) -> int:
        await policies.require(connection, site)
        await audit.record(connection, site, actor, "comment_erased", comment_id)
        return await _delete(connection, site, [comment_id])

    count = await database.transact(work)
    await database.scrub()
    return count


async def erase_author(database: Database, site: str, author_id: str, actor: str) -> int:
    """Gives how many comments there were. If this is cut short, `finish` completes it."""
    now = datetime.now(UTC)

    async def begin(connection: AsyncConnection) -> None:
        await policies.require(connection, site)
        await connection.execute(update(tables.sites).filter_by(site=site).values(last_erasure=now))
        row = site, erased_authors.digest(site, author_id), now, author_id
        await bulk.upsert(connection, tables.erased_authors, [row], ["erased_at", "author_id"])
        await audit.record(connection, site, actor, "author_erased")

    await database.transact(begin)
    return await _erase_traces(database, site, author_id, now)


async def finish(database: Database) -> None:
    """Go over each erasure once more, for what was in flight, and then forget the author's id."""
    column = tables.erased_authors.c
    due = column.author_id.is_not(None) & (column.erased_at < datetime.now(UTC) - _STRAGGLERS)
    for site, digest, erased_at, author_id in await database.read(select(tables.erased_authors).where(due)):
        await _erase_traces(database, site, author_id, erased_at)
        this = update(tables.erased_authors).filter_by(site=site, digest=digest, erased_at=erased_at)
        await database.write(this.values(author_id=None))
        await database.scrub()


async def _erase_traces(database: Database, site: str, author_id: str, until: datetime) -> int:
    comments, requests, count = tables.comments.c, tables.requests.c, 0
    theirs = select(comments.comment_id).filter_by(site=site, author_id=author_id).where(comments.created_at <= until)
    while names := [name for (name,) in await database.read(theirs.limit(_AT_ONCE))]:
        count += await database.transact(partial(_delete, site=site, names=names))
    reports = update(tables.requests).filter_by(site=site, reporter_id=author_id)
    reports = reports.where(requests.kind.in_(items.REPORTS), requests.received_at <= until + _STRAGGLERS)
    await database.write(reports.values(reporter_id=None, note=None))
    await _erase_letters(database, site, author_id)
    await database.scrub()
    return count


async def _delete(connection: AsyncConnection, site: str, names: Collection[str]) -> int:
    docket = await Docket.lock(connection, [(site, name) for name in names])
    count = sum(case.text is not None for case in docket.cases.values())
    for key in docket.cases:
        docket.delete(key)
    await docket.write()
    return count


async def _erase_letters(database: Database, site: str, author_id: str) -> None:
    """By their bytes, since a dead letter may be too broken to parse."""
    letters, after = tables.dead_letters.c, ""

    def is_theirs(original: bytes) -> bool:
        return named(original, "site") == site and author_id in (
            named(original, "author_id"),
            named(original, "reporter_id"),
        )

    maybe = select(letters.id, letters.original).where(letters.original.is_not(None))
    maybe = maybe.where(or_(letters.site == site, letters.site.is_(None))).order_by(letters.id).limit(_LETTERS_AT_ONCE)
    while rows := await database.read(maybe.where(letters.id > after)):
        after = rows[-1].id
        if theirs := [name for name, original in rows if is_theirs(original)]:
            await database.write(update(tables.dead_letters).where(letters.id.in_(theirs)).values(original=None))
