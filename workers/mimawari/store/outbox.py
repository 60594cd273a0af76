"""Messages that are committed and not yet on their topic."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import delete, func, or_, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.store import bulk
from mimawari.store.database import Database
from mimawari.store.tables import outbox, relays

Message = tuple[bytes, bytes]
"""A key and a value. On a topic that is not among `WHOLE`, the outbox holds a dead letter's id for its message."""

WHOLE = ("decisions", "signals", "alerts")
LEASE = timedelta(seconds=10)
ROWS_A_CLAIM = 16
_UNWANTED_AT_ONCE = 200
_POSTING = outbox.insert().inline()
_PARCEL = outbox.c.id, outbox.c.topic, outbox.c.messages


class Parcel(NamedTuple):
    id: int
    topic: str
    """Without the prefix."""
    messages: list[Message]


async def post(connection: AsyncConnection, topic: str, messages: Sequence[Message]) -> None:
    await post_all(connection, {topic: messages})


async def post_all(connection: AsyncConnection, topics: Mapping[str, Sequence[Message]]) -> None:
    if rows := [{"topic": topic, "messages": msgspec.msgpack.encode(some)} for topic, some in topics.items() if some]:
        await connection.execute(_POSTING, rows)


async def claim(database: Database) -> list[Parcel]:
    """Lease some unsent rows. There is no cursor, since rows commit out of order.

    If their relay dies, the lease runs out and another sends them.
    """
    now = datetime.now(UTC)
    free = select(outbox.c.id).where(or_(outbox.c.claimed_until.is_(None), outbox.c.claimed_until < now))
    free = free.order_by(outbox.c.id).limit(ROWS_A_CLAIM).with_for_update(skip_locked=True)
    # Materialised, or PostgreSQL may run it again for each row and so claim them all.
    chosen = select(free.cte("free", nesting=True).prefix_with("MATERIALIZED", dialect="postgresql").c.id)
    leasing = update(outbox).where(outbox.c.id.in_(chosen)).values(claimed_until=now + LEASE)
    return _parcels(await database.transact(lambda connection: connection.execute(leasing.returning(*_PARCEL))))


async def mark_sent(database: Database, parcels: Sequence[Parcel]) -> None:
    """Call only once the brokers have acknowledged every message."""
    await database.write(delete(outbox).where(outbox.c.id.in_([parcel.id for parcel in parcels])))


async def note_relay(database: Database, kafka: str) -> None:
    """From now on, nothing leaves the outbox but for Kafka."""
    await database.transact(lambda connection: bulk.upsert(connection, relays, [(kafka,)]))


async def forget_relay(database: Database, kafka: str) -> None:
    """For a broker that is thrown away."""
    await database.write(delete(relays).filter_by(kafka=kafka))


async def has_had_relay(database: Database) -> bool:
    return bool(await database.read(select(relays).limit(1)))


async def take_unwanted(connection: AsyncConnection) -> list[Parcel]:
    """Remove some of what is for sites and for flame watch, if this database has never had a Kafka to send it to."""
    never, ours = ~select(relays).exists(), outbox.c.topic.in_([*WHOLE, "dead-letters"])
    some = select(outbox.c.id).where(never, ours).order_by(outbox.c.id).limit(_UNWANTED_AT_ONCE)
    if not (ids := list(await connection.scalars(some.with_for_update(skip_locked=True)))):
        return []
    return _parcels(await connection.execute(delete(outbox).where(outbox.c.id.in_(ids)).returning(*_PARCEL)))


def _parcels(rows: Iterable[Any]) -> list[Parcel]:
    return [
        Parcel(number, topic, msgspec.msgpack.decode(messages, type=list[Message]))
        for number, topic, messages in sorted(rows)
    ]


async def unsent(database: Database) -> tuple[int, int | None]:
    """How many rows there are, and the id of the first."""
    ((rows, first),) = await database.read(select(func.count(), func.min(outbox.c.id)))
    return rows, first


async def is_empty(database: Database) -> bool:
    return not await database.read(select(outbox.c.id).limit(1))
