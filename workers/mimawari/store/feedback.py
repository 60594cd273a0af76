"""Scores that a site suggests for a text. They change no decision."""

from collections.abc import AsyncIterator
from typing import Any

import msgspec
from sqlalchemy import select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.store import bulk
from mimawari.store.database import Database
from mimawari.store.docket import Docket, text_digest
from mimawari.store.tables import feedback

COLUMNS = ("site", "comment_id", "text", "scores", "received_at")
_PAGE = 500


async def save(database: Database, site: str, comment_id: str | None, text: str, scores: object) -> None:
    """The last on each text stands. None is kept on a comment whose text was erased."""

    async def work(connection: AsyncConnection) -> None:
        docket = await Docket.lock(connection, [(site, comment_id)] if comment_id else [])
        if not any(case.deleted or (case.seq and case.text is None) for case in docket.cases.values()):
            row = site, comment_id or "", text_digest(text), text, msgspec.json.encode(scores).decode(), docket.now
            await bulk.upsert(connection, feedback, [row], ["scores", "received_at"])
            await docket.write()  # A row for the comment, which a delete at the same moment must wait for.

    await database.transact(work)


async def everything(database: Database, site: str) -> AsyncIterator[list[Any]]:
    order, after = (feedback.c.comment_id, feedback.c.digest), ("", b"")
    page = select(feedback).filter_by(site=site).order_by(*order).limit(_PAGE)
    while rows := await database.read(page.where(tuple_(*order) > after)):
        for row in rows:
            yield [getattr(row, name) for name in COLUMNS]
        after = rows[-1].comment_id, rows[-1].digest
