"""Many rows in one statement. Rows are tuples in the order of the table's columns."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Table, and_, any_, bindparam, false, or_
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
    connection: AsyncConnection,
    table: Table,
    rows: Rows,
    update: Sequence[str] = (),
    if_above: str | None = None,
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


def among(dialect: str, site: ColumnElement[str], name: ColumnElement[str], keys: Iterable[Key]) -> ColumnElement[bool]:
    """The rows with these keys, in a form that the primary key's index serves."""
    by_site: dict[str, list[str]] = {}
    for key in keys:
        by_site.setdefault(key[0], []).append(key[1])
    # One array keeps the statement the same for any number of ids, so PostgreSQL prepares it once.
    matches = (
        and_(site == each, name == any_(bindparam(None, ids, postgresql.ARRAY(name.type))))
        if dialect == "postgresql"
        else and_(site == each, name.in_(ids))
        for each, ids in by_site.items()
    )
    return or_(false(), *matches)


def _named(table: Table, rows: Rows) -> list[dict[str, Any]]:
    names = table.columns.keys()
    return [dict(zip(names, row, strict=True)) for row in rows]
