"""The audit log: who did what, and when. An entry commits with the deed that it records, and holds no text."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import select, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.store.database import Database
from mimawari.store.tables import audit_log

EVERY_SITE = ""
"""No event can name it."""
OPERATOR = "(operator)"
"""The actor of a command. No account can have the name."""
AUTOMATION = "(policy)"


async def record(
    connection: AsyncConnection, site: str, actor: str, act: str, *subjects: str | None, **detail: object
) -> None:
    """One entry for each subject: a comment's id, an account, or whatever else `act` is done to."""
    entry = {"at": datetime.now(UTC), "site": site, "actor": actor, "act": act}
    entry["detail"] = msgspec.json.encode({name: value for name, value in detail.items() if value}).decode()
    await connection.execute(audit_log.insert().inline(), [entry | {"subject": each} for each in subjects or [None]])


async def entries(
    database: Database, sites: Collection[str], before: int | None, limit: int, **equal: str
) -> Sequence[Any]:
    """Newest first. `equal` narrows them by `actor` or `subject`, unless that is empty."""
    newest = select(audit_log).filter_by(**{name: value for name, value in equal.items() if value})
    newest = newest.where(audit_log.c.id < before) if before else newest
    # Site by site, so that a quiet site's entries are not sought among a busy one's.
    parts = [
        select(newest.filter_by(site=site).order_by(audit_log.c.id.desc()).limit(limit).subquery()) for site in sites
    ]
    if not parts:
        return []
    merged = union_all(*parts).subquery()
    return await database.read(select(merged).order_by(merged.c.id.desc()).limit(limit))
