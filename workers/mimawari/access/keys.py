"""API keys. Each belongs to one site, and only its digest is stored."""

import re
import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.access.sessions import digest
from mimawari.errors import MimawariError
from mimawari.store import audit, policies
from mimawari.store.database import Database
from mimawari.store.tables import api_keys

_KEY = re.compile("mw_([0-9a-f]{12})_[0-9a-f]{48}")
_COLUMN = api_keys.c
_LIVE = select(api_keys).where(_COLUMN.id.in_(bindparam("ids", expanding=True)), _COLUMN.revoked_at.is_(None))


class Key(NamedTuple):
    id: str
    site: str
    rate: float

    @property
    def actor(self) -> str:
        """As the audit log names it."""
        return f"(key {self.id})"


async def create(database: Database, site: str, rate: float, label: str = "") -> str:
    name = secrets.token_hex(6)
    secret = f"mw_{name}_{secrets.token_hex(24)}"

    async def work(connection: AsyncConnection) -> None:
        await policies.register(connection, [site])
        row = {"id": name, "digest": digest(secret), "site": site, "label": label, "rate": rate}
        await connection.execute(api_keys.insert().values(**row, created_at=datetime.now(UTC)))
        await audit.record(connection, site, audit.OPERATOR, "key_created", name)

    await database.transact(work)
    return secret


async def revoke(database: Database, key_or_id: str) -> None:
    name = found[1] if (found := _KEY.fullmatch(key_or_id)) else key_or_id

    async def work(connection: AsyncConnection) -> None:
        revoking = update(api_keys).filter_by(id=name, revoked_at=None).values(revoked_at=datetime.now(UTC))
        if not (site := await connection.scalar(revoking.returning(_COLUMN.site))):
            raise MimawariError("No live key has that id. `mimawari keys list` shows them.")
        await audit.record(connection, site, audit.OPERATOR, "key_revoked", name)

    await database.transact(work)


async def listed(database: Database) -> Sequence[Any]:
    return await database.read(
        select(*(each for each in _COLUMN if each.name != "digest")).order_by(_COLUMN.created_at)
    )


async def look_up(database: Database, given: Sequence[str]) -> list[Key | None]:
    """Read each time, so a revoked key fails at once."""
    ids = {found[1] for each in given if (found := _KEY.fullmatch(each))}
    async with database.reading() as connection:
        rows = await connection.execute(_LIVE, {"ids": list(ids)})
    keys = {row.digest: Key(row.id, row.site, row.rate) for row in rows}
    return [keys.get(digest(each)) for each in given]


class Rates:
    """A token bucket for each key, on this server, that holds a second's requests."""

    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}

    def wait(self, key: Key) -> float:
        """Take a token and give 0, or give the seconds until there is one."""
        now, size = time.monotonic(), max(key.rate, 1)
        tokens, then = self._buckets.get(key.id, (size, now))
        tokens = min(size, tokens + (now - then) * key.rate)
        self._buckets[key.id] = tokens - (tokens >= 1), now
        return max(0, (1 - tokens) / key.rate)
