"""Many rows in one statement. Rows are tuples in the order of the table's columns."""

from collections.abc import Collection, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import (
    Delete,
    Executable,
    Select,
    Table,
    Text,
    Update,
    bindparam,
    false,
    func,
    literal,
    or_,
    select,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.sql.base import ReadOnlyColumnCollection

from mimawari.events.inbound import Key

Rows = Sequence[tuple[Any, ...]]


async def append(connection: AsyncConnection, table: Table, rows: Rows) -> None:
    """Insert rows that must be new. Only after another statement, which is what begins the transaction."""
    if not rows:
        return
    if connection.dialect.name == "postgresql":
        driver: Any = (await connection.get_raw_connection()).driver_connection
        await driver.copy_records_to_table(table.name, records=rows, columns=table.columns.keys())
    else:
        await connection.execute(table.insert(), _named(table, rows))


def insertion(connection: AsyncConnection, table: Table) -> postgresql.Insert | sqlite.Insert:
    return postgresql.insert(table) if connection.dialect.name == "postgresql" else sqlite.insert(table)


async def upsert(
    connection: AsyncConnection, table: Table, rows: Rows, update: Sequence[str] = (), if_above: str | None = None
) -> None:
    """Insert rows. Where the key exists, set only the `update` columns, and only if column `if_above` rises."""
    if not rows:
        return
    statement = insertion(connection, table)
    if update:
        new: ReadOnlyColumnCollection[str, Any] = statement.excluded
        statement = statement.on_conflict_do_update(
            index_elements=table.primary_key.columns.keys(),
            set_={name: new[name] for name in update},
            where=new[if_above] > table.c[if_above] if if_above else None,
        )
    else:
        statement = statement.on_conflict_do_nothing()
    await connection.execute(statement, _named(table, rows))


def keyed(dialect: str, query: Select[*tuple[Any, ...]], table: Table, keys: Collection[Key]) -> Executable:
    """`query`, for the rows of `table` about these comments, or else these articles, taken in key order."""
    site, name = table.c.site, table.c["comment_id" if "comment_id" in table.c else "article_id"]
    if dialect == "sqlite":
        by_site = groupby(sorted(keys), itemgetter(0))
        return query.where(
            or_(false(), *((site == each) & name.in_([key[1] for key in some]) for each, some in by_site))
        )
    # One probe of the index for each key. Given `= ANY` and a site that its statistics have not met,
    # PostgreSQL reads all that site's rows. The OFFSET keeps it from turning the probes back into a join.
    sites, names = zip(*sorted(keys), strict=True) if keys else ((), ())
    arrays = (literal(list(column), postgresql.ARRAY(Text)) for column in (sites, names))
    wanted = func.unnest(*arrays).table_valued("site", "name").render_derived()
    found = query.where(site == wanted.c.site, name == wanted.c.name).offset(0).correlate(wanted).lateral()
    return select(found).select_from(wanted.join(found, true()))


async def fetch(
    connection: AsyncConnection, query: Select[*tuple[Any, ...]], table: Table, keys: Collection[Key]
) -> Sequence[Any]:
    """The rows of `keyed`."""
    return (await connection.execute(keyed(connection.dialect.name, query, table, keys))).all() if keys else []


async def for_comments(connection: AsyncConnection, statement: Update | Delete, keys: Collection[Key]) -> None:
    """Run `statement` on the rows of these comments."""
    if keys:
        columns = statement.table.c
        statement = statement.where(columns.site == bindparam("its_site"), columns.comment_id == bindparam("its_id"))
        await connection.execute(statement, [{"its_site": site, "its_id": name} for site, name in keys])


def _named(table: Table, rows: Rows) -> list[dict[str, Any]]:
    names = table.columns.keys()
    return [dict(zip(names, row, strict=True)) for row in rows]
