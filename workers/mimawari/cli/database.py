"""For commands that need only the database."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from mimawari.events.inbound import MAX_ID
from mimawari.events.text import storable

if TYPE_CHECKING:
    from mimawari.store.database import Database

T = TypeVar("T")


def checked_id(value: str | None) -> str | None:
    if value is not None and (not 0 < len(value) <= MAX_ID or storable(value) != value):
        raise typer.BadParameter(f"an id has 1 to {MAX_ID} characters, in UTF-8")
    return value


Site = Annotated[str, typer.Option(help="The site's id, as its events give it.", callback=checked_id)]


def with_database(work: Callable[["Database"], Awaitable[T]]) -> T:
    from mimawari.settings import load_settings
    from mimawari.store.database import Database

    async def run() -> T:
        async with Database(load_settings().database()) as database:
            await database.migrate()
            return await work(database)

    return asyncio.run(run())
