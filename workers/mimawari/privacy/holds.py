"""Legal holds, which keep a comment's texts through deletion and purge. Placing, reading and releasing are audited."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, select, union
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Rebuff
from mimawari.store import audit, bulk
from mimawari.store.database import Database
from mimawari.store.docket import Docket
from mimawari.store.holds import preserve
from mimawari.store.tables import comments, earlier_texts, held_texts, holds


async def place(database: Database, site: str, comment_id: str, reference: str, actor: str) -> None:
    """Its dead letters are copied now. Its texts go to the hold as they are erased."""

    async def work(connection: AsyncConnection) -> None:
        docket = await Docket.lock(connection, [(site, comment_id)])
        (case,) = docket.cases.values()
        if await connection.scalar(select(holds.c.site).filter_by(site=site, comment_id=comment_id)):
            raise Rebuff("このコメントはすでに保全されています。", "That comment is held already.")
        if case.text is None:
            raise Rebuff(
                "このコメントは届いていないか、本文がすでに消去されています。",
                "That comment has not come, or its text is erased already.",
            )
        await bulk.append(
            connection, holds, [(*case.key, reference, actor, docket.now, case.author_id, case.created_at)]
        )
        await preserve(connection, [case.key], [])
        await audit.record(connection, site, actor, "hold_placed", comment_id)

    await database.transact(work)


async def listed(database: Database, site: str) -> Sequence[Any]:
    return await database.read(select(holds).filter_by(site=site).order_by(holds.c.placed_at.desc()))


async def read(database: Database, site: str, comment_id: str, actor: str) -> tuple[Any, Sequence[Any]]:
    """The hold, and each revision with its text."""
    key = {"site": site, "comment_id": comment_id}

    async def work(connection: AsyncConnection) -> tuple[Any, Sequence[Any]]:
        if not (hold := (await connection.execute(select(holds).filter_by(**key))).first()):
            raise _not_held()
        await audit.record(connection, site, actor, "hold_read", comment_id)
        tables = held_texts, earlier_texts, comments
        texts = union(*(select(e.c.revision, e.c.text).filter_by(**key).where(e.c.text.is_not(None)) for e in tables))
        return hold, sorted(await connection.execute(texts))

    return await database.transact(work)


async def release(database: Database, site: str, comment_id: str, actor: str) -> None:
    """Texts that only the hold kept are gone for good."""
    key = {"site": site, "comment_id": comment_id}

    async def work(connection: AsyncConnection) -> None:
        await Docket.lock(connection, [(site, comment_id)])
        if not await connection.scalar(delete(holds).filter_by(**key).returning(holds.c.site)):
            raise _not_held()
        await connection.execute(delete(held_texts).filter_by(**key))
        await audit.record(connection, site, actor, "hold_released", comment_id)

    await database.transact(work)
    await database.scrub()


def _not_held() -> Rebuff:
    return Rebuff("このコメントは保全されていません。", "That comment is not held.")
