"""Decisions, read back."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import JSON, ColumnElement, Select, cast, select, tuple_, type_coerce
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Key
from mimawari.events.outbound import Decision
from mimawari.policy.case import Case
from mimawari.store import bulk
from mimawari.store.tables import comments, decisions

decode = msgspec.json.Decoder(Decision).decode

_IS_CURRENT = (
    (decisions.c.site == comments.c.site)
    & (decisions.c.comment_id == comments.c.comment_id)
    & (decisions.c.seq == comments.c.seq)
)
_BODY = select(decisions.c.body).where(_IS_CURRENT).scalar_subquery().label("body")
CURRENT: Select[*tuple[Any, ...]] = select(comments, _BODY).where(comments.c.seq > 0)
"""Decided comments, whose rows `Decided.of` reads."""

Place = tuple[datetime, str, int]
"""How far a walk over a site's decisions has come."""


class Decided(NamedTuple):
    case: Case
    decision: Decision

    @classmethod
    def of(cls, row: Any) -> "Decided":
        return cls(Case(*row[:-1]), decode(row[-1]))


async def current(connection: AsyncConnection, keys: Collection[Key]) -> dict[Key, Decided]:
    return {(row[0], row[1]): Decided.of(row) for row in await bulk.fetch(connection, CURRENT, comments, keys)}


async def whole(connection: AsyncConnection, keys: Collection[Key]) -> dict[Key, list[Decision]]:
    """Each comment's decisions, in order."""
    rows = await bulk.fetch(connection, select(decisions.c.body), decisions, keys)
    histories: dict[Key, list[Decision]] = {key: [] for key in keys}
    for decision in sorted((decode(body) for (body,) in rows), key=lambda each: each.seq):
        histories[decision.key].append(decision)
    return histories


async def walk(
    connection: AsyncConnection, site: str, after: Place, until: datetime, limit: int
) -> tuple[list[Decided], Place | None]:
    """Comments whose current decision is among the next `limit`, and where to go on from, if there may be more."""
    order = decisions.c.decided_at, decisions.c.comment_id, decisions.c.seq
    stretch = select(decisions).where(decisions.c.site == site, tuple_(*order) > after, order[0] <= until)
    rows = (await connection.execute(stretch.order_by(*order).limit(limit))).all()
    found = await bulk.fetch(connection, select(comments), comments, {(site, row.comment_id) for row in rows})
    cases = {(row.comment_id, row.seq): Case(*row) for row in found if not row.deleted}
    decided = [Decided(case, decode(row.body)) for row in rows if (case := cases.get((row.comment_id, row.seq)))]
    return decided, (rows[-1].decided_at, rows[-1].comment_id, rows[-1].seq) if len(rows) == limit else None


def first_reason(dialect: str) -> ColumnElement[str]:
    """Of a row of `decisions`."""
    body = cast(decisions.c.body, JSON) if dialect == "postgresql" else type_coerce(decisions.c.body, JSON)
    reason: ColumnElement[str] = body[("reasons", 0)].as_string()
    return reason
