"""Repair what automation has decided."""

from typing import TYPE_CHECKING, Annotated

import typer

from mimawari.cli.database import Site, with_database
from mimawari.cli.options import TIME_HELP, moment
from mimawari.errors import MimawariError
from mimawari.files.lines import print_lines
from mimawari.progress import say

if TYPE_CHECKING:
    from mimawari.store.database import Database


def rejudge(
    site: Site,
    model: Annotated[str | None, typer.Option(help="The version that the decisions name.")] = None,
    policy: Annotated[str | None, typer.Option(help="The policy that they name.")] = None,
    since: Annotated[str | None, typer.Option(help=TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(help="The same.")] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Publish the new decisions. Without it, only preview.")
    ] = False,
) -> None:
    """Decide again, by the live model and policy, what automation decided under another. Verdicts stand."""
    from rich.console import Console

    from mimawari.loop import rejudge as rejudging
    from mimawari.settings import load_settings
    from mimawari.stream.lineup import Lineup
    from mimawari.stream.service import configured_scorer

    settings = load_settings()
    scope = rejudging.Scope(site, model, policy, *(moment(each, settings.time_zone) for each in (since, until)))

    async def work(database: "Database") -> rejudging.Repair:
        scorer = configured_scorer(settings)
        try:
            with Console(stderr=True).status("Rejudging") as shown:
                return await rejudging.rejudge(
                    database,
                    Lineup(database, scorer),
                    scope,
                    apply,
                    lambda so_far: shown.update(f"{so_far.tried:,} tried"),
                )
        finally:
            await scorer.close()

    repair = with_database(work)
    print_lines(
        {"from": k[0], "to": k[1], "comments": n, "examples": repair.examples[k]} for k, n in repair.shifts.items()
    )
    if not repair.tried + repair.left_alone:
        raise MimawariError(
            f"No current decision of {site} matches. Check the version, the policy's name and the times."
        )
    outcome = "changed" if apply else "would change with --apply"
    say(f"Tried {repair.tried:,}; {repair.shifts.total():,} {outcome}; {repair.left_alone:,} left alone.")
