"""List and replay the events that could not be used."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from mimawari.errors import MimawariError

if TYPE_CHECKING:
    from mimawari.store.database import Database

app = typer.Typer(help=__doc__, no_args_is_help=True)


@app.command("list")
def list_letters(
    originals: Annotated[bool, typer.Option("--originals", help="Include each event's bytes, in base64.")] = False,
) -> None:
    """Print the dead letters that have not been replayed, as JSON Lines."""
    from mimawari.store import dead_letters

    async def show(database: "Database") -> None:
        async for letter in dead_letters.waiting(database):
            fields = msgspec.structs.asdict(letter)
            if not originals:
                del fields["original"]
            print(msgspec.json.encode(fields).decode())

    _with_database(show)


@app.command()
def replay(
    ids: Annotated[list[str] | None, typer.Argument(help="As `list` prints them.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Replay every letter that is listed.")] = False,
) -> None:
    """Send dead letters through the workers again. One that fails again is listed again."""
    from mimawari.store import dead_letters

    if bool(ids) == everything:
        raise MimawariError("Name the letters to replay, or pass --all.")

    async def send(database: "Database") -> None:
        chosen = ids or [each.id async for each in dead_letters.waiting(database) if dead_letters.can_replay(each)]
        for letter_id in chosen:
            await dead_letters.replay(database, letter_id)
        print(f"Queued for the workers: {len(chosen)}", file=sys.stderr)

    _with_database(send)


def _with_database(work: Callable[["Database"], Awaitable[None]]) -> None:
    from mimawari.settings import load_settings
    from mimawari.store.database import Database

    async def run() -> None:
        database = Database(load_settings().database())
        try:
            await database.migrate()
            await work(database)
        finally:
            await database.close()

    asyncio.run(run())
