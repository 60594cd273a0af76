"""Events that could not be used, kept with their cause and bytes."""

from collections.abc import AsyncIterator, Collection, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec.structs import asdict, replace
from sqlalchemy import select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import MimawariError
from mimawari.events.inbound import MAX_EVENT_BYTES
from mimawari.events.outbound import DeadLetter, message_key
from mimawari.store import bulk, outbox
from mimawari.store.database import Database
from mimawari.store.tables import dead_letters

_LARGEST_ON_TOPIC = 500_000
"""In base64, anything much larger would pass Kafka's default limit on a message."""
_PAGE = 50
_COLUMN = dead_letters.c
_LETTER = select(*(_COLUMN[name] for name in DeadLetter.__struct_fields__))


async def file(
    connection: AsyncConnection, letters: Sequence[DeadLetter], returned: Collection[str]
) -> list[DeadLetter]:
    """Store and publish the letters that are new, and give those. Reopen the `returned` ones, which failed again."""
    if not letters:
        return []
    unique = {letter.id: letter for letter in reversed(letters)}
    inserting = bulk.insertion(connection, dead_letters).on_conflict_do_nothing().returning(_COLUMN.id)
    inserted = await connection.scalars(inserting, [asdict(unique[name]) for name in sorted(unique)])
    new = [unique[name] for name in inserted]
    await outbox.post(connection, "dead-letters", [(each.id.encode(), _message(each)) for each in new])
    if returned:
        await connection.execute(update(dead_letters).where(_COLUMN.id.in_(returned)).values(replayed_at=None))
    return new


async def waiting(database: Database) -> AsyncIterator[DeadLetter]:
    """The letters that have not been replayed, or failed again, by id."""
    after = ""
    unreplayed = _LETTER.where(_COLUMN.replayed_at.is_(None)).order_by(_COLUMN.id).limit(_PAGE)
    while rows := await database.read(unreplayed.where(_COLUMN.id > after)):
        for row in rows:
            yield DeadLetter(**row._asdict())
        after = rows[-1].id


def can_replay(letter: DeadLetter) -> bool:
    return letter.original is not None and len(letter.original) <= MAX_EVENT_BYTES


async def replay(database: Database, letter_id: str) -> None:
    """Send a letter's bytes to their topic again, by way of the outbox."""

    async def resend(connection: AsyncConnection) -> None:
        row = (await connection.execute(_LETTER.where(_COLUMN.id == letter_id).with_for_update())).first()
        if row is None:
            raise MimawariError(f"There is no dead letter {letter_id}. `mimawari dead-letters list` shows them.")
        letter = DeadLetter(**row._asdict())
        if letter.original is None or not can_replay(letter):
            why = "its comment was deleted" if letter.original is None else "it is over the size limit"
            raise MimawariError(f"Dead letter {letter_id} cannot be replayed: {why}.")
        key = message_key((letter.site or "", letter.comment_id or letter.id))
        await outbox.post(connection, letter.topic, [(key, letter.original)])
        replayed = update(dead_letters).where(_COLUMN.id == letter_id).values(replayed_at=datetime.now(UTC))
        await connection.execute(replayed)

    await database.transact(resend)


def _message(letter: DeadLetter) -> bytes:
    too_large = len(letter.original or b"") > _LARGEST_ON_TOPIC
    return msgspec.json.encode(replace(letter, original=None) if too_large else letter)
