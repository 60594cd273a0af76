"""The bundles that sites can be served by. An entry never changes, and is checked against its checksum when read."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Outage
from mimawari.events.scores import CONFIGURED, checksum, version_of
from mimawari.store.database import Database
from mimawari.store.tables import bundles

Files = tuple[bytes, bytes]
"""A bundle's manifest and weights."""


async def add(database: Database, files: Files, site: str, note: str = "") -> int:
    """Gives its number, which is the same if it is there already."""
    row = {"version": version_of(*files), "checksum": checksum(*files), "site": site, "note": note}

    async def work(connection: AsyncConnection) -> int:
        if known := await connection.scalar(select(bundles.c.number).filter_by(checksum=row["checksum"])):
            return int(known)
        number = int(await connection.scalar(select(func.max(bundles.c.number))) or CONFIGURED) + 1
        content = {"number": number, "manifest": files[0], "weights": files[1], "created_at": datetime.now(UTC)}
        await connection.execute(bundles.insert().values(row | content))
        return number

    return await database.transact(work)


async def files(database: Database, number: int) -> Files:
    for row in await database.read(select(bundles).filter_by(number=number)):
        if checksum(row.manifest, row.weights) == row.checksum:
            return row.manifest, row.weights
    raise Outage(f"bundle {number} is missing from the registry or fails its checksum; `mimawari learn rollback` helps")


async def lineage(database: Database, number: int) -> dict[str, Any] | None:
    rows = await database.read(select(bundles.c.manifest).filter_by(number=number))
    return next((msgspec.json.decode(row.manifest).get("lineage") for row in rows), None)


async def entries(database: Database) -> Sequence[Any]:
    """Without their weights, the newest first."""
    return await database.read(select(*(e for e in bundles.c if e.name != "weights")).order_by(bundles.c.number.desc()))
