"""An index of grams, which says what comments may hold a phrase. PostgreSQL keeps it in GIN; SQLite scans it.

Each gram carries the number of its comment's era in the order of indexing. So a search reads one era at a time,
newest first, and stops when it has enough; and indexing touches only the newest era, however large the table is.
"""

from collections.abc import AsyncIterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any
from zlib import crc32

import numpy as np
from sqlalchemy import ColumnElement, LargeBinary, and_, delete, func, literal, or_, select, true
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events import grams
from mimawari.events.grams import Grams
from mimawari.events.text import fold, one_line
from mimawari.store import bulk, chores
from mimawari.store.database import Database
from mimawari.store.tables import comments, search_index

ERA = 2**15
_ERAS = 2 ** (31 - grams.BITS)
_TAGS = 2
"""A row's grams start with its author's and its article's."""
_AT_ONCE = 2000
_CANDIDATES = 1000
_ROW = search_index.c


def text_grams(site: str, text: str) -> Grams:
    return grams.grams(fold(one_line(text)), _salt(site))


def author_tag(site: str, author_id: str | None) -> int:
    return grams.tag(f"author {author_id or ''}", _salt(site))


def article_tag(site: str, article_id: str | None) -> int:
    return grams.tag(f"article {article_id or ''}", _salt(site))


async def catch_up(database: Database) -> bool:
    """Index some of the comments that are new, edited or deleted. Whether there were any."""

    async def work(connection: AsyncConnection) -> bool:
        keys = list(dict.fromkeys(map(tuple, await chores.take(connection, "index", _AT_ONCE))))
        columns = (comments.c[name] for name in ("site", "comment_id", "author_id", "article_id", "text"))
        found = {row[:2]: row for row in await bulk.fetch(connection, select(*columns), comments, keys)}
        known = await bulk.fetch(connection, select(_ROW.site, _ROW.comment_id), search_index, keys)
        await bulk.for_comments(connection, delete(search_index), known)
        texts = sorted((found[key] for key in keys if found[key].text is not None), key=itemgetter(0))
        for site, some in groupby(texts, itemgetter(0)):
            first = await _end(connection, site)
            await bulk.append(connection, search_index, [_row(connection, *each) for each in enumerate(some, first)])
        if texts and connection.dialect.name == "postgresql":  # Or each era's probe would scan what is pending.
            await connection.exec_driver_sql("SELECT gin_clean_pending_list('search_index_by_gram')")
        return bool(keys)

    return await database.transact(work)


async def candidates(
    connection: AsyncConnection, site: str, choices: Sequence[Sequence[int]], before: int | None = None
) -> AsyncIterator[tuple[Sequence[Any], int]]:
    """The `place` and `comment_id` of comments with all the grams of any choice, newest first, in stretches.

    Each stretch comes with the place that the next is `before`.
    """
    end = await _end(connection, site)
    end = end if before is None else min(before, end)
    while end > 0:
        start = (end - 1) // ERA * ERA
        rows: Any = select(_ROW.site, _ROW.place, _ROW.comment_id)
        if all(choices):
            rows = rows.where(or_(*(_has(connection, _in_era(np.array(each), start)) for each in choices)))
            # Apart from the order, or PostgreSQL would walk the era by place and test each row.
            rows = rows.cte().prefix_with("MATERIALIZED", dialect="postgresql")
        else:
            rows = rows.subquery()
        query = select(rows.c.place, rows.c.comment_id).where(rows.c.site == site, rows.c.place.between(start, end - 1))
        found = (await connection.execute(query.order_by(rows.c.place.desc()).limit(_CANDIDATES))).all()
        end = found[-1].place if len(found) == _CANDIDATES else start
        yield found, end


async def stored_grams(connection: AsyncConnection, site: str, ids: Sequence[str]) -> dict[str, Grams]:
    """As `text_grams` gave them."""
    rows = await bulk.fetch(connection, select(_ROW.comment_id, _ROW.grams), search_index, [(site, e) for e in ids])
    arrays = ((name, np.frombuffer(e, "<i4") if isinstance(e, bytes) else np.array(e, np.int32)) for name, e in rows)
    return {name: array[_TAGS:] & (2**grams.BITS - 1) for name, array in arrays}


def _salt(site: str) -> int:
    return crc32(site.encode())


def _in_era(some: Grams, place: int) -> Grams:
    return np.asarray(some | place // ERA % _ERAS << grams.BITS, "<i4")


def _row(connection: AsyncConnection, place: int, comment: Any) -> tuple[Any, ...]:
    site, name, author_id, article_id, text = comment
    tags = [author_tag(site, author_id), article_tag(site, article_id)]
    its = _in_era(np.concatenate([tags, text_grams(site, text)]), place)
    return site, name, place, its.tolist() if connection.dialect.name == "postgresql" else its.tobytes()


def _has(connection: AsyncConnection, wanted: Grams) -> ColumnElement[bool]:
    if connection.dialect.name == "postgresql":
        return _ROW.grams.bool_op("@>")(wanted.tolist())
    return and_(true(), *(func.instr(_ROW.grams, literal(each.tobytes(), LargeBinary)) > 0 for each in wanted))


async def _end(connection: AsyncConnection, site: str) -> int:
    last = await connection.scalar(select(func.max(_ROW.place)).filter_by(site=site))
    return 0 if last is None else int(last) + 1
