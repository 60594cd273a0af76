"""Work that a transaction leaves for the background, so that storing a batch stays cheap."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.store.database import alone
from mimawari.store.tables import chores

_ROWS_AT_ONCE = 200


async def post(connection: AsyncConnection, work: Mapping[str, Sequence[Any]]) -> None:
    """The entries of each kind."""
    if rows := [{"kind": kind, "entries": msgspec.msgpack.encode(some)} for kind, some in work.items() if some]:
        await connection.execute(chores.insert().inline(), rows)


async def take(connection: AsyncConnection, kind: str, enough: int) -> list[Any]:
    """The oldest entries, for this transaction to deal with. One at a time gets any, so they commit in order."""
    if not await alone(connection, kind):
        return []
    waiting = select(chores.c.id, chores.c.entries).filter_by(kind=kind).order_by(chores.c.id).limit(_ROWS_AT_ONCE)
    taken, entries = [], []
    for number, packed in await connection.execute(waiting):
        taken.append(number)
        entries += msgspec.msgpack.decode(packed)
        if len(entries) >= enough:
            break
    if taken:
        await connection.execute(delete(chores).where(chores.c.id.in_(taken)))
    return entries
