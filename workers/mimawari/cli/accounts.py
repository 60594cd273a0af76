"""Accounts for the console. There are none until you add one."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from mimawari.cli.database import checked_id, with_database
from mimawari.errors import MimawariError
from mimawari.files.lines import print_lines
from mimawari.progress import say

if TYPE_CHECKING:
    from mimawari.access.accounts import Roster

app = typer.Typer(help=__doc__, no_args_is_help=True)

T = TypeVar("T")
Name = Annotated[str, typer.Argument(help="What they sign in with. For single sign-on, their email address.")]
Site = Annotated[str | None, typer.Option(help="The site that the role is on.", callback=checked_id)]
EverySite = Annotated[bool, typer.Option("--every-site", help="The role is on every site, present and future.")]
Role = Annotated[Literal["reviewer", "lead", "admin"], typer.Option()]


@app.command()
def add(
    name: Name,
    role: Role = "reviewer",
    site: Site = None,
    every_site: EverySite = False,
    oidc: Annotated[bool, typer.Option("--oidc", help="They use single sign-on, and get no password.")] = False,
) -> None:
    """Make an account, and print its generated password."""
    where = _where(site, every_site)
    _show(_with_roster(lambda roster: roster.add(name, where, role, oidc=oidc)))


@app.command()
def grant(name: Name, role: Role, site: Site = None, every_site: EverySite = False) -> None:
    """Give an account a role, in place of any that it has there."""
    where = _where(site, every_site)
    _with_roster(lambda roster: roster.grant(name, where, role))


@app.command()
def revoke(name: Name, site: Site = None, every_site: EverySite = False) -> None:
    """Take a role away. An account with no role cannot sign in."""
    where = _where(site, every_site)
    _with_roster(lambda roster: roster.grant(name, where, None))


@app.command()
def reset(name: Name) -> None:
    """End an account's sessions, and print its new password."""
    _show(_with_roster(lambda roster: roster.reset(name)))


@app.command("list")
def list_roles() -> None:
    """Print each role of each account, as JSON Lines. A null site is every site."""
    print_lines(row._asdict() | {"site": row.site or None} for row in _with_roster(lambda roster: roster.members()))


def _where(site: str | None, every_site: bool) -> str:
    if bool(site) == every_site:
        raise MimawariError("Pass either --site or --every-site.")
    return site or ""


def _show(password: str | None) -> None:
    if password:
        print(password)
    else:
        say("The account uses single sign-on, so it has no password.")


def _with_roster(work: Callable[["Roster"], Awaitable[T]]) -> T:
    from mimawari.access.accounts import Roster

    return with_database(lambda database: work(Roster(database)))
