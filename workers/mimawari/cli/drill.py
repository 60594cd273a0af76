"""Drills, and recovery from a backup."""

import asyncio
import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from mimawari.cli.operate import run_quietly
from mimawari.cli.options import TIME_HELP, moment
from mimawari.progress import say

if TYPE_CHECKING:
    from mimawari.drill.exercise import Outcome
    from mimawari.drill.learning import Finding
    from mimawari.drill.rig import Rig
    from mimawari.operations.recover import Recovered

T = TypeVar("T")

app = typer.Typer()
drills = typer.Typer(help="Break throwaway local services, and check that the promises hold.", no_args_is_help=True)
app.add_typer(drills, name="drill")

Seed = Annotated[int, typer.Option(help="Fixes the events and the order of the faults.")]
_EVENTS_A_FAULT = 600
"""With fewer, a partition may get no comment by which to show that work has resumed."""
_SHOWN = 5


@app.command()
def recover(
    since: Annotated[
        str | None, typer.Option(help=f"Skip older records: a time well before the backup. {TIME_HELP}")
    ] = None,
) -> None:
    """After restoring a backup, and before starting any role: take back from the topics what it lacks."""
    from mimawari.operations.recover import recover
    from mimawari.settings import load_settings
    from mimawari.store.database import Database
    from mimawari.stream.topics import brokers

    async def work() -> "Recovered":
        async with Database(settings.database()) as database:
            return await recover(settings, database, moment(since, settings.time_zone))

    brokers(settings := load_settings())
    done = run_quietly(work())
    print(*done.lines(), sep="\n")
    for warning in done.warnings():
        say(f"Warning: {warning}")
    say(
        "Before you start the roles, repeat the erasures that were made by command, console or HTTP, and "
        "any revoking of keys and accounts. docs/drills.md lists all that the topics cannot bring back."
    )
    raise typer.Exit(bool(done.too_short or done.textless))


@drills.command()
def faults(
    events: Annotated[int, typer.Option(min=1)] = 200_000,
    faults: Annotated[int, typer.Option(min=1)] = 30,
    only: Annotated[
        list[str] | None, typer.Option(help="A kind of fault, such as kill-kafka. May be repeated.")
    ] = None,
    seed: Seed = 1,
) -> None:
    """Kill, freeze and restart workers, Triton, PostgreSQL and Kafka, and swap the model, under load."""
    from mimawari.drill.faults import FAULTS, drill

    named = {str(each): each for each in FAULTS}
    if not set(only or ()) <= set(named):
        raise typer.BadParameter(f"the kinds are {', '.join(named)}", param_hint="--only")
    if events < faults * _EVENTS_A_FAULT:
        raise typer.BadParameter(f"{faults} faults need at least {faults * _EVENTS_A_FAULT}", param_hint="--events")
    _run(lambda rig: drill(rig, seed, events, faults, [named[name] for name in only or named]), _tell_outcome)


@drills.command()
def restore(events: Annotated[int, typer.Option(min=1000)] = 20_000, seed: Seed = 1) -> None:
    """Take a backup under load, lose the database, restore it, and recover."""
    from mimawari.drill.restore import drill

    _run(lambda rig: drill(rig, seed, events), _tell_outcome)


@drills.command()
def learning(
    data: Annotated[Path | None, typer.Argument(help="The folder of corpora, to measure on the forum.")] = None,
    seed: Seed = 1,
) -> None:
    """Have a new insult missed, reported, noticed, learnt and rolled out."""
    from mimawari.drill.learning import drill

    _run(lambda rig: drill(rig, seed, data), _tell_findings)


def _run(drill: Callable[["Rig"], Coroutine[Any, Any, T]], tell: Callable[[T], bool]) -> None:
    """`tell` prints what came of it, and gives whether it passed."""
    from mimawari.drill.rig import throwaway
    from mimawari.logs import configure_logs

    configure_logs("error")
    logging.disable()  # Its own clients would log each fault as an error.
    folder, started = Path(tempfile.mkdtemp(prefix="mimawari-drill-")), time.monotonic()
    say(f"The services log to {folder}, which is kept if the drill fails.")
    with throwaway(folder) as rig:
        passed = tell(asyncio.run(drill(rig)))
    print(f"{'Passed' if passed else 'Failed'} in {time.monotonic() - started:.0f} s.")
    if not passed:
        raise typer.Exit(1)
    shutil.rmtree(folder)


def _tell_findings(findings: list["Finding"]) -> bool:
    for holds, what in findings:
        print("ok     " if holds else "FAILED ", what)
    return all(each.holds for each in findings)


def _tell_outcome(outcome: "Outcome") -> bool:
    print(", ".join(f"{name}: {count:,}" for name, count in outcome.counts.items()).capitalize())
    for fault, seconds in outcome.pauses:
        print(f"Work resumed {seconds:4.1f} s after fault {fault}")
    for promise, breaches in outcome.breaches.items():
        print(f"BROKEN  {promise} (breaches: {len(breaches):,})" if breaches else f"kept    {promise}")
        for breach in sorted(breaches)[:_SHOWN]:
            print(f"          {breach}")
    return outcome.passed
