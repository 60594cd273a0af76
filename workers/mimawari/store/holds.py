"""Texts under a legal hold. No other part of the store reads them."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.store import bulk
from mimawari.store.tables import held_texts, holds

Text = tuple[str, str, int, bytes, str]
"""Site, comment, revision, digest and text."""


async def preserve(connection: AsyncConnection, texts: Sequence[Text]) -> None:
    """Copy those whose comment is held. The caller has the comments locked."""
    query = select(holds.c.site, holds.c.comment_id)
    held = set(map(tuple, await bulk.fetch(connection, query, holds, {each[:2] for each in texts})))
    await bulk.upsert(connection, held_texts, [each for each in texts if each[:2] in held])
