"""API keys for sites."""

from typing import Annotated

import typer

from mimawari.cli.database import Site, with_database
from mimawari.files.lines import print_lines

app = typer.Typer(help=__doc__, no_args_is_help=True)


@app.command()
def create(
    site: Site,
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    rate: Annotated[int, typer.Option(min=1, max=10**6, help="Requests a second, on each server.")] = 2000,
) -> None:
    """Print a new key, which is shown only now. The site is created if need be."""
    from mimawari.access import keys

    print(with_database(lambda database: keys.create(database, site, rate, label)))


@app.command("list")
def list_keys() -> None:
    """Print each key's id, site and rate, as JSON Lines."""
    from mimawari.access import keys

    print_lines(row._asdict() for row in with_database(keys.listed))


@app.command()
def revoke(key: Annotated[str, typer.Argument(help="Its id, or the key itself.")]) -> None:
    """Make a key fail from the next request."""
    from mimawari.access import keys

    with_database(lambda database: keys.revoke(database, key))
