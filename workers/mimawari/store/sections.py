"""Whether an article's comment section is open, held for review, or closed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import func, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.signals import Section, SectionChange
from mimawari.store import alerts, audit, bulk, policies
from mimawari.store.tables import sections, sites


async def change(connection: AsyncConnection, site: str, article_id: str, state: Section, actor: str | None) -> None:
    """Publish it to the site. Workers follow from their next batch.

    With no `actor` the policy does it, unless a lead has had a say on that section.
    """
    await policies.register(connection, [site])
    count = func.coalesce(sites.c.section_changes, 0) + 1
    seq = await connection.scalar(
        update(sites).filter_by(site=site).values(section_changes=count).returning(sites.c.section_changes)
    )
    by_patrol = select(sections.c.seq).filter_by(site=site, article_id=article_id, source="patrol")
    if state != await state_of(connection, site, article_id) and (actor or not await connection.scalar(by_patrol)):
        made = SectionChange(site, article_id, seq or 0, state, "patrol" if actor else "rule", datetime.now(UTC))
        await bulk.upsert(connection, sections, [msgspec.structs.astuple(made)], sections.c.keys()[2:])
        await alerts.post(connection, made)
        await audit.record(connection, site, actor or audit.AUTOMATION, f"section_{state}", article_id)


async def state_of(connection: AsyncConnection, site: str, article_id: str) -> Section:
    return await connection.scalar(select(sections.c.state).filter_by(site=site, article_id=article_id)) or "open"


async def restricted(connection: AsyncConnection, names: Sequence[str], limit: int | None = None) -> Sequence[Any]:
    """Those that are not open, the last changed first."""
    query = select(sections).where(sections.c.site.in_(names), sections.c.state != "open")
    return (await connection.execute(query.order_by(sections.c.issued_at.desc()).limit(limit))).all()


async def changed_after(connection: AsyncConnection, site: str, seq: int, limit: int) -> list[SectionChange]:
    """Each article's last change. They are numbered under the site's lock, so a cursor skips none."""
    query = select(sections).where(sections.c.site == site, sections.c.seq > seq).order_by(sections.c.seq)
    return [SectionChange(*row) for row in await connection.execute(query.limit(limit))]
