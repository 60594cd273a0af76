"""Events that could not be used, kept with their cause and bytes.

A letter is `open`, then perhaps `replaying`, and in the end `closed`. The outbox holds only its id, so
that bytes which are erased meanwhile are not published.
"""

from collections.abc import AsyncIterator, Collection, Sequence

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
    """Store and publish the letters that are new, and give those. Reopen any of the `returned` among them."""
    if not letters:
        return []
    unique = {letter.id: letter for letter in reversed(letters)}
    inserting = bulk.insertion(connection, dead_letters).on_conflict_do_nothing().returning(_COLUMN.id)
    rows = [asdict(unique[name]) | {"state": "open"} for name in sorted(unique)]
    new = [unique[name] for name in await connection.scalars(inserting, rows)]
    await outbox.post(connection, "dead-letters", [(letter.id.encode(), b"") for letter in new])
    if failed_again := [name for name in returned if name in unique]:
        await connection.execute(update(dead_letters).where(_COLUMN.id.in_(failed_again)).values(state="open"))
    return new


async def take_back(connection: AsyncConnection, ids: Collection[str]) -> set[str]:
    """Close those of these letters that are being replayed, and give their ids. Each replay counts once."""
    if not ids:
        return set()
    closing = update(dead_letters).where(_COLUMN.id.in_(ids), _COLUMN.state == "replaying").values(state="closed")
    return set(await connection.scalars(closing.returning(_COLUMN.id)))


async def messages(database: Database, topic: str, ids: Collection[str]) -> list[outbox.Message]:
    """What the outbox stands for: the letters on their own topic, and on any other their bytes."""
    letters = [DeadLetter(*row) for row in await database.read(_LETTER.where(_COLUMN.id.in_(ids)))]
    if topic == "dead-letters":
        small = (replace(e, original=None) if len(e.original or b"") > _LARGEST_ON_TOPIC else e for e in letters)
        return [(letter.id.encode(), msgspec.json.encode(letter)) for letter in small]
    return [
        (message_key((letter.site or "", letter.comment_id or letter.id)), letter.original)
        for letter in letters
        if letter.original is not None
    ]


async def waiting(database: Database) -> AsyncIterator[DeadLetter]:
    """The open letters, by id."""
    after = ""
    page = _LETTER.where(_COLUMN.state == "open").order_by(_COLUMN.id).limit(_PAGE)
    while rows := await database.read(page.where(_COLUMN.id > after)):
        for row in rows:
            yield DeadLetter(*row)
        after = rows[-1].id


def can_replay(letter: DeadLetter) -> bool:
    return letter.original is not None and len(letter.original) <= MAX_EVENT_BYTES


async def replay(database: Database, letter_id: str) -> None:
    """Send a letter's bytes to their topic again, by way of the outbox."""

    async def resend(connection: AsyncConnection) -> None:
        letter = await _change(connection, letter_id, state="replaying")
        if not can_replay(letter):
            why = "its bytes are erased" if letter.original is None else "it is over the size limit"
            raise MimawariError(f"Dead letter {letter_id} cannot be replayed: {why}. Discard it instead.")
        await outbox.post(connection, letter.topic, [(letter.id.encode(), b"")])

    await database.transact(resend)


async def discard(database: Database, letter_id: str) -> None:
    """Close a letter and erase its bytes. The row stays, so that reading the event again changes nothing."""
    await database.transact(lambda connection: _change(connection, letter_id, state="closed", original=None))
    await database.scrub()


async def _change(connection: AsyncConnection, letter_id: str, **values: str | None) -> DeadLetter:
    changing = update(dead_letters).where(_COLUMN.id == letter_id).values(values)
    row = (await connection.execute(changing.returning(*_LETTER.selected_columns))).first()
    if row is None:
        raise MimawariError(f"There is no dead letter {letter_id}. `mimawari dead-letters list` shows them.")
    return DeadLetter(*row)
