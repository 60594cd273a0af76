"""Retrain on verdicts, and roll models out and back."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from mimawari.cli import train
from mimawari.cli.database import Site, with_database
from mimawari.files.lines import print_lines
from mimawari.progress import say

if TYPE_CHECKING:
    from mimawari.store.database import Database
    from mimawari.store.rollouts import State

app = typer.Typer(help=__doc__, no_args_is_help=True)
app.command()(train.compare)
app.command()(train.propose)


@app.command()
def status(site: Site) -> None:
    """Print a site's roll-out, brake, drift and latest retrainings, as JSON."""
    from mimawari.loop import runs, windows
    from mimawari.store import brakes, rollouts

    async def read(database: "Database") -> object:
        state, versions = await _state(database, site), await rollouts.versions(database)
        drift = {e.model: (e.readings.values, e.readings.alerting) for e in await windows.newest(database, site)}
        return {
            "live": versions.get(state.live, "configured"),
            "rollback_to": next((versions.get(number, "configured") for number in state.earlier[-1:]), None),
            "candidate": versions.get(state.candidate),
            "stage": state.stage,
            "shadow": state.shadow and {n: getattr(state.shadow, n) for n in ("compared", "flagged", "hidden")},
            "braked": [row.model for row in await brakes.engaged(database, site)],
            "drift": {model: values | {"alerting": alerting} for model, (values, alerting) in drift.items()},
            "runs": [run._asdict() for run in await runs.latest(database, site, 3)],
        }

    print(msgspec.json.format(msgspec.json.encode(with_database(read)).decode()))


@app.command()
def bundles() -> None:
    """List the registry, with each bundle's checksum and lineage."""
    from mimawari.store import registry

    rows = [row._asdict() for row in with_database(registry.entries)]
    print_lines({"lineage": msgspec.json.decode(row.pop("manifest")).get("lineage")} | row for row in rows)


@app.command()
def export(
    site: Site, version: Annotated[str | None, typer.Option("--set", help="A run's training set.")] = None
) -> None:
    """Print a training set as JSON Lines: by default, the one that a retraining would use now."""
    from mimawari.loop import sets

    found = with_database(lambda db: sets.load(db, site, version) if version else sets.gather(db, site))
    for split, side in (("train", found.training), ("test", found.held_out)):
        print_lines(
            {"text": e.example.text, "level": e.example.level, "categories": sorted(e.example.categories or ())}
            | {"article_id": e.article, "weight": e.weight, "origin": e.origin, "split": split}
            for e in side
        )


@app.command()
def promote(site: Site) -> None:
    """Approve the candidate. It becomes the canary, and goes live by itself; or a canary goes live now."""
    from mimawari.store import rollouts

    _move(site, rollouts.promote)


@app.command()
def withdraw(site: Site) -> None:
    """End the candidate's shadow or canary."""
    from mimawari.store import rollouts

    _move(site, rollouts.roll_back, candidate=True)


@app.command()
def rollback(site: Site) -> None:
    """Go back to the bundle that was live before. `mimawari rejudge` repairs what this one decided."""
    from mimawari.store import rollouts

    _move(site, rollouts.roll_back)


@app.command()
def release(site: Site) -> None:
    """Release the brake, where the jump in hides is intended."""
    from mimawari.store import audit, brakes

    with_database(lambda database: brakes.release(database, site, audit.OPERATOR))
    say("Released. `mimawari rejudge` hides what the brake has sent to review.")


async def _state(database: "Database", site: str) -> "State":
    from mimawari.store import policies, rollouts

    await database.transact(lambda connection: policies.require(connection, site))
    return await rollouts.state(database, site)


def _move(site: str, move: Callable[..., Awaitable["State"]], **how: bool) -> None:
    from mimawari.store import audit, rollouts

    async def work(database: "Database") -> str:
        now = await move(database, site, await _state(database, site), audit.OPERATOR, **how)
        versions = await rollouts.versions(database)
        coming = f" {versions[now.candidate]} is its {now.stage}." if now.candidate else ""
        return f"{site} is on {versions.get(now.live, 'the configured bundle')}.{coming}"

    say(with_database(work))
