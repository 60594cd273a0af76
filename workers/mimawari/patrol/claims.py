"""Claims: leases on review items, taken in the order that the items fall due."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, Text, and_, bindparam, delete, or_, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.access.staff import Staff
from mimawari.events.inbound import Key
from mimawari.events.outbound import Reason
from mimawari.policy.case import Queue
from mimawari.policy.verdict import Ticket
from mimawari.store import bulk
from mimawari.store.database import Database
from mimawari.store.tables import comments, review_items, sites, skips, verdicts

LEASE = timedelta(minutes=2)
SKIP = timedelta(minutes=30)
IN_HAND = 2
"""The item on the screen, and the next."""
LARGEST_GROUP = 200
_MOST_HELD = 12
_COPIES_SHARE = ("site", "queue", "likeness")

_ITEM, _NOW, _ME = review_items.c, bindparam("now", type_=review_items.c.due.type), bindparam("me", type_=Text)


def _about_it(table: Any) -> ColumnElement[bool]:
    return and_(_ITEM.site == table.c.site, _ITEM.comment_id == table.c.comment_id)


def _of_its_comment(name: str) -> Any:
    return select(comments.c[name]).where(_about_it(comments)).correlate(review_items).scalar_subquery().label(name)


IS_FINDING = ~verdicts.c.undone & (verdicts.c.action != "escalate")
"""True of the verdicts that stand, and so keep their reviewer from an appeal or a second opinion."""
_SURGING = _ITEM.site.in_(select(sites.c.site).where(sites.c.site.in_(bindparam("sites")), sites.c.surge_until > _NOW))
_NEEDS_ANOTHER = _ITEM.queue.in_(["appeal", "second"]) | ((_ITEM.queue == "escalated") & _of_its_comment("appealed"))
_MINE_TO_DECIDE = (
    select(
        *(_ITEM.site, _ITEM.comment_id, _of_its_comment("seq"), _of_its_comment("turn")),
        *(_ITEM.queue, _ITEM.likeness, _SURGING.label("surging")),
    )
    .where(
        _ITEM.site.in_(bindparam("sites")),
        (_ITEM.queue != "escalated") | _ITEM.site.in_(bindparam("led")),
        ~(_ITEM.minor & _SURGING),
        ~(
            _NEEDS_ANOTHER
            & select(verdicts).where(_about_it(verdicts), verdicts.c.reviewer == _ME, IS_FINDING).exists()
        ),
        ~select(skips).where(_about_it(skips), skips.c.reviewer == _ME, skips.c.until > _NOW).exists(),
    )
    .order_by(_ITEM.due)
)
_HELD = _MINE_TO_DECIDE.where(_ITEM.claimed_by == _ME).with_for_update(of=review_items)
_FREE = _MINE_TO_DECIDE.where(or_(_ITEM.claimed_by.is_(None), _ITEM.claimed_until <= _NOW)).with_for_update(
    of=review_items, skip_locked=True
)


class Wish(Struct, frozen=True, omit_defaults=True):
    """Which items a reviewer asks for."""

    site: str | None = None
    queue: Queue | None = None
    reason: Reason | None = None
    article: str | None = None


class Claim(NamedTuple):
    site: str
    queue: Queue
    tickets: list[Ticket]
    """More than one only in a surge, for copies of the first."""


async def hold(database: Database, staff: Staff, wish: Wish, *, afresh: bool = False) -> list[Claim]:
    """Renew the reviewer's claims, or give them up `afresh`, and take more until there are `IN_HAND`."""

    async def work(connection: AsyncConnection) -> list[Claim]:
        now = datetime.now(UTC)
        values = {"me": staff.name, "now": now, "sites": staff.sites(), "led": staff.sites("lead")}
        if afresh:
            await connection.execute(_giving_up(staff.name))
        held = _grouped(await connection.execute(_HELD, values))[:_MOST_HELD]
        await _lease(connection, staff.name, [row[:2] for rows in held for row in rows], now)
        wanted = _narrowed(_FREE, wish)
        while len(held) < IN_HAND:
            # A late copy is left for later, or it would change the group that the reviewer is reading.
            unlike = wanted.where(*(_ITEM.likeness != rows[0].likeness for rows in held if rows[0].surging))
            if not (rows := list(await connection.execute(unlike.limit(1), values))):
                break
            if (head := rows[0]).surging:
                copies = wanted.where(*(_ITEM[name] == getattr(head, name) for name in _COPIES_SHARE))
                rows = list(await connection.execute(copies.limit(LARGEST_GROUP), values))
            await _lease(connection, staff.name, [row[:2] for row in rows], now)
            held.append(rows)
        return [Claim(rows[0].site, rows[0].queue, [Ticket(*row[1:4]) for row in sorted(rows)]) for rows in held]

    return await database.transact(work)


async def skip(database: Database, name: str, keys: Collection[Key]) -> None:
    """Leave these items to others for a while."""

    async def work(connection: AsyncConnection) -> None:
        await bulk.for_comments(connection, _giving_up(name), keys)
        await bulk.upsert(connection, skips, [(*key, name, datetime.now(UTC) + SKIP) for key in keys], ["until"])

    await database.transact(work)


async def unskip(database: Database, name: str, keys: Collection[Key]) -> None:
    await database.transact(lambda connection: regain(connection, name, keys))


async def regain(connection: AsyncConnection, name: str, keys: Collection[Key]) -> None:
    """Take back skipped or reopened items, unless someone else has them by now."""
    await bulk.for_comments(connection, delete(skips).filter_by(reviewer=name), keys)
    now = datetime.now(UTC)
    await _lease(connection, name, keys, now, _ITEM.claimed_by.is_(None) | (_ITEM.claimed_until <= now))


async def give_up(database: Database, name: str) -> None:
    await database.write(_giving_up(name))


async def forget_skips(database: Database) -> None:
    await database.write(delete(skips).where(skips.c.until < datetime.now(UTC)))


def _grouped(rows: Iterable[Any]) -> list[list[Any]]:
    groups: dict[object, list[Any]] = {}
    for row in rows:
        groups.setdefault(attrgetter(*_COPIES_SHARE)(row) if row.surging else row[:2], []).append(row)
    return list(groups.values())


def _giving_up(name: str) -> Any:
    return update(review_items).where(_ITEM.claimed_by == name).values(claimed_by=None, claimed_until=None)


async def _lease(
    connection: AsyncConnection, name: str, keys: Collection[Key], now: datetime, *only: ColumnElement[bool]
) -> None:
    leasing = update(review_items).where(*only).values(claimed_by=name, claimed_until=now + LEASE)
    await bulk.for_comments(connection, leasing, keys)


def _narrowed(query: Select[*tuple[Any, ...]], wish: Wish) -> Select[*tuple[Any, ...]]:
    equal = {_ITEM.site: wish.site, _ITEM.queue: wish.queue, _ITEM.article_id: wish.article}
    query = query.where(*(column == value for column, value in equal.items() if value))
    return query.where(_ITEM.reasons.contains(f" {wish.reason} ", autoescape=True)) if wish.reason else query
