"""For commands that need only the database."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from mimawari.store.database import Database

T = TypeVar("T")


def with_database(work: Callable[["Database"], Awaitable[T]]) -> T:
    from mimawari.settings import load_settings
    from mimawari.store.database import Database

    async def run() -> T:
        database = Database(load_settings().database())
        try:
            await database.migrate()
            return await work(database)
        finally:
            await database.close()

    return asyncio.run(run())
