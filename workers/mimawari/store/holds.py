"""Texts under a legal hold. No other part of the store reads them."""

from collections.abc import Collection, Sequence

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Key
from mimawari.events.text import storable
from mimawari.store import bulk
from mimawari.store.tables import dead_letters, held_texts, holds

Text = tuple[str, str, int, bytes, str]
"""Site, comment, revision, digest and text."""


async def preserve(connection: AsyncConnection, keys: Collection[Key], texts: Sequence[Text]) -> None:
    """Copy the texts and the dead letters of those comments that are held. The caller has them locked.

    What was cut from an over-long comment is only in its dead letter.
    """
    held = set(map(tuple, await bulk.fetch(connection, select(holds.c.site, holds.c.comment_id), holds, keys)))
    kept, letters = [each for each in texts if each[:2] in held], dead_letters.c
    refused = select(letters.site, letters.comment_id, letters.id, letters.original).where(
        letters.original.is_not(None)
    )
    for site, name, letter_id, original in await bulk.fetch(connection, refused, dead_letters, held):
        kept.append((site, name, 0, letter_id.encode(), storable(original.decode(errors="replace"))))
    await bulk.upsert(connection, held_texts, kept)
