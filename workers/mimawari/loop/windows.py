"""Windows of a site's traffic, as they are stored."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import func, select

from mimawari.events.alerts import Measure
from mimawari.events.text import fold
from mimawari.store import history
from mimawari.store.database import Database
from mimawari.store.tables import drift_windows, sites


class Word(Struct, array_like=True):
    """A place in a comment's folded text, so that the word goes when the comment does."""

    comment_id: str
    revision: int
    start: int
    end: int
    comments: int
    in_missed_abuse: bool


class Readings(Struct):
    started_at: datetime
    comments: int
    """In the sample."""
    flagged: float
    values: dict[Measure, float]
    """As shares of their limits. One is missing until it has a reference."""
    alerting: list[Measure]
    reverted: tuple[int, int]
    missed: tuple[int, int]
    """Hits and cases, among the verdicts that were given in the window."""
    words: list[Word] = []
    questions: int = 0


class Window(NamedTuple):
    site: str
    ended_at: datetime
    model: str
    readings: Readings
    moments: bytes = b""


_WITHOUT_MOMENTS = [each for each in drift_windows.c if each.name != "moments"]


async def since(database: Database, site: str, start: datetime, *, moments: bool = False) -> list[Window]:
    """The oldest first."""
    query = select(*(drift_windows.c if moments else _WITHOUT_MOMENTS)).filter_by(site=site)
    return _windows(
        await database.read(query.where(drift_windows.c.ended_at >= start).order_by(*drift_windows.primary_key))
    )


async def newest(database: Database, site: str | None = None) -> list[Window]:
    """The last window of a site, or of every site: one for each model that decided enough in it."""
    own, other = drift_windows.c, drift_windows.alias().c
    last = select(func.max(other.ended_at)).where(other.site == sites.c.site).correlate(sites).scalar_subquery()
    query = select(*_WITHOUT_MOMENTS).join_from(
        sites, drift_windows, (own.site == sites.c.site) & (own.ended_at == last)
    )
    return _windows(await database.read(query.where(sites.c.site == site) if site else query))


async def spelt(database: Database, site: str, words: Sequence[Word]) -> list[tuple[str, Word]]:
    """Those whose comment is still as it was."""
    async with database.reading() as connection:
        found = await history.current(connection, {(site, each.comment_id) for each in words})
    cases = {name: each.case for (_, name), each in found.items()}
    return [
        (fold(case.text)[each.start : each.end], each)
        for each in words
        if (case := cases.get(each.comment_id)) and case.text and case.revision == each.revision
    ]


def _windows(rows: Sequence[Any]) -> list[Window]:
    decode = msgspec.json.Decoder(Readings).decode
    return [Window(row.site, row.ended_at, row.model, decode(row.body), getattr(row, "moments", b"")) for row in rows]
