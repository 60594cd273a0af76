"""Move policies between a TOML file and the database, which holds the live ones."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from mimawari.cli.database import with_database

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

    from mimawari.policy.site import Policy

app = typer.Typer(help=__doc__, no_args_is_help=True)

File = Annotated[Path, typer.Argument(help="A policy file.")]


@app.command()
def check(file: File) -> None:
    """Validate a file, and print each site's policy as its decisions will name it."""
    for site, policy in _read(file).items():
        print(f"{site}\t{policy.name}" + "\twatch-only" * policy.watch_only)


@app.command("import")
def import_file(
    file: File,
    replace: Annotated[list[str] | None, typer.Option(help="A live policy, made in the console, that may go.")] = None,
) -> None:
    """Make a file's policies live, all or none. Workers use them from their next batch."""
    from mimawari.store import policies

    wanted = _read(file)

    async def work(connection: "AsyncConnection") -> list[bool]:
        return [await policies.import_policy(connection, *each, replace or ()) for each in wanted.items()]

    for (site, policy), is_new in zip(wanted.items(), with_database(lambda db: db.transact(work)), strict=True):
        print(f"{site}\t{policy.name}\t{'imported' if is_new else 'unchanged'}")


@app.command()
def export() -> None:
    """Print the live policies as TOML."""
    from mimawari.store import policies

    sys.stdout.buffer.write(msgspec.toml.encode(with_database(policies.export)))


def _read(file: Path) -> dict[str, "Policy"]:
    from mimawari.settings import Settings

    return dict(sorted(Settings.model_construct(policy=file).policies().sites.items()))
