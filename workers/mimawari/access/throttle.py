"""Counted attempts, in the database, so that every server shares the count."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256

import msgspec
from sqlalchemy import case, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Rebuff
from mimawari.store import bulk
from mimawari.store.database import Database
from mimawari.store.tables import throttles

_WINDOW = timedelta(minutes=15)


class Throttled(Rebuff):
    def __init__(self, wait: timedelta) -> None:
        self.seconds = int(wait.total_seconds()) + 1
        minutes = self.seconds // 60 + 1
        super().__init__(
            f"試行が多すぎます。{minutes} 分後にもう一度お試しください。",
            f"Too many attempts. Try again in {minutes} minutes.",
        )


async def attempt(database: Database, name: str, address: str) -> None:
    """Count an attempt before it is made, so that many at once get no more. One that is refused counts for nothing."""

    async def work(connection: AsyncConnection) -> None:
        now, column = datetime.now(UTC), throttles.c
        over = column.until <= now
        for digest, limit in _limits(name, address):
            counting = bulk.insertion(connection, throttles).values(digest=digest, spent=1, until=now + _WINDOW)
            counting = counting.on_conflict_do_update(
                index_elements=["digest"],
                set_={
                    "spent": case((over, 1), else_=column.spent + 1),
                    "until": case((over, counting.excluded.until), else_=column.until),
                },
            )
            spent, until = (await connection.execute(counting.returning(column.spent, column.until))).one()
            if spent > limit:
                raise Throttled(until - now)

    await database.transact(work)


async def succeeded(connection: AsyncConnection, name: str, address: str) -> None:
    """Only failures count, so a whole shift can sign in from one address."""
    for digest, _ in _limits(name, address):
        await connection.execute(update(throttles).filter_by(digest=digest).values(spent=throttles.c.spent - 1))


def _limits(name: str, address: str) -> list[tuple[bytes, int]]:
    """One address runs out before the account does, so it cannot lock the account's owner out."""
    limits = {(name, address): 5, (name, None): 30, (None, address): 50}
    return [(sha256(msgspec.json.encode(key)).digest(), limit) for key, limit in limits.items()]
