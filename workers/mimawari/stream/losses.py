"""Events that Kafka dropped before a worker read them. The audit log keeps each loss."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.logs import logger
from mimawari.store import audit
from mimawari.store.database import Database
from mimawari.store.tables import audit_log
from mimawari.stream import metrics

log = logger(__name__)

WORKER = "(worker)"
_JOINING = timedelta(hours=1)
"""By then a new group has an offset for every partition."""


class Loss(NamedTuple):
    at: datetime
    where: str
    events: int | None
    """None if the group's place in the partition is lost too."""


async def report(database: Database, partition: TopicPartition, first: int | None, end: int) -> None:
    """Offsets from `first`, if that is known, up to `end` were never read. Safe to repeat."""
    where = f"{partition.topic}:{partition.partition}:{'?' if first is None else first}-{end}"
    events = None if first is None else end - first
    if await _note(database, "events_lost", where, events=events) is None:
        metrics.LOST_EVENTS.inc(events or 1)
        log.error("events_lost", where=where, events=events, outcome="send those events again from the site")


async def is_established(database: Database, group: str) -> bool:
    """Whether the group has been reading for a while. Kafka forgets the offsets of a group that stays away."""
    began = await _note(database, "reading_began", group)
    return began is not None and datetime.now(UTC) - began > _JOINING


async def recorded(database: Database) -> list[Loss]:
    """Newest first."""
    rows = await database.read(select(audit_log).filter_by(actor=WORKER, act="events_lost").order_by(audit_log.c.id))
    return [Loss(row.at, row.subject, msgspec.json.decode(row.detail).get("events")) for row in reversed(rows)]


async def _note(database: Database, act: str, subject: str, **detail: object) -> datetime | None:
    """Make an entry, or give the time of the one that there is."""

    async def work(connection: AsyncConnection) -> datetime | None:
        earlier = select(audit_log.c.at).filter_by(subject=subject, actor=WORKER, act=act).order_by(audit_log.c.id)
        at: datetime | None = await connection.scalar(earlier)
        if not at:
            await audit.record(connection, audit.EVERY_SITE, WORKER, act, subject, **detail)
        return at

    return await database.transact(work)
