"""List, replay and discard the events that could not be used."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from mimawari.cli.database import with_database
from mimawari.errors import MimawariError
from mimawari.events.outbound import DeadLetter
from mimawari.files.lines import print_lines
from mimawari.progress import say

if TYPE_CHECKING:
    from mimawari.store.database import Database

app = typer.Typer(help=__doc__, no_args_is_help=True)

Ids = Annotated[list[str] | None, typer.Argument(help="As `list` prints them.")]
Everything = Annotated[bool, typer.Option("--all", help="Every letter that is listed.")]


@app.command("list")
def list_letters(
    originals: Annotated[bool, typer.Option("--originals", help="Include each event's bytes, in base64.")] = False,
) -> None:
    """Print the dead letters that are open, as JSON Lines."""
    from mimawari.store import dead_letters

    async def show(database: "Database") -> None:
        async for letter in dead_letters.waiting(database):
            fields = msgspec.structs.asdict(letter)
            if not originals:
                del fields["original"]
            print_lines([fields])

    with_database(show)


@app.command()
def replay(ids: Ids = None, everything: Everything = False) -> None:
    """Send dead letters through the workers again. One that fails again is listed again."""
    from mimawari.store import dead_letters

    _for_each(ids, everything, dead_letters.can_replay, dead_letters.replay, "Queued for the workers")


@app.command()
def discard(ids: Ids = None, everything: Everything = False) -> None:
    """Close dead letters and erase their bytes, for good."""
    from mimawari.store import dead_letters

    _for_each(ids, everything, lambda _: True, dead_letters.discard, "Discarded")


def _for_each(
    ids: list[str] | None,
    everything: bool,
    applies: Callable[[DeadLetter], bool],
    act: Callable[["Database", str], Awaitable[None]],
    done: str,
) -> None:
    from mimawari.store import dead_letters

    if bool(ids) == everything:
        raise MimawariError("Name the letters by their ids, or pass --all.")

    async def work(database: "Database") -> None:
        chosen = ids or [letter.id async for letter in dead_letters.waiting(database) if applies(letter)]
        for letter_id in chosen:
            await act(database, letter_id)
        say(f"{done}: {len(chosen)}")

    with_database(work)
