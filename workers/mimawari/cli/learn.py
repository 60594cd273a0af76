"""Retrain on verdicts, and roll models out and back."""

import asyncio
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from mimawari.cli.database import Site, checked_id, with_database
from mimawari.cli.model import Model
from mimawari.cli.moderate import Encoding
from mimawari.errors import MimawariError

if TYPE_CHECKING:
    from mimawari.evaluation.examples import Taught
    from mimawari.loop.runs import Report
    from mimawari.store.database import Database

app = typer.Typer(help=__doc__, no_args_is_help=True)

Labelled = Annotated[Path | None, typer.Argument(help="Comments with `text` and `level`, as CSV or JSON Lines.")]
Verdicts = Annotated[str | None, typer.Option(help="Use this site's verdicts, not a file.", callback=checked_id)]
Pseudo = Annotated[list[Path] | None, typer.Option(help="A file from `mimawari labels`. Repeat for several.")]


def train(
    file: Labelled = None,
    out: Annotated[Path | None, typer.Option(file_okay=False, help="The folder to write the bundle to.")] = None,
    site: Verdicts = None,
    pseudo: Pseudo = None,
    model: Model = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Train on from the current model. Run it again to resume after an interruption.

    From a site's verdicts, a bundle that passes the gate goes into shadow. Pseudo-labels are kept only if they help.
    """
    from mimawari.learning import comparison
    from mimawari.learning.onward import check_folder, train_on
    from mimawari.scoring.build import serving_bundle, share
    from mimawari.scoring.bundle import BUILT
    from mimawari.settings import load_settings

    own, made = _labels(file, site, pseudo, model, encoding)
    source = model or load_settings().model
    if out:
        check_folder(out, source)
    if site:
        return _conclude(_carry_out(site, pseudo=made, out=out))
    if not out:
        raise MimawariError("Name a folder for the new bundle with --out.")
    parent = serving_bundle(source)
    if own:
        made, trials = comparison.helpful(parent, own, made, shows_progress=True)
        _print(trials)
    else:
        _say("These are all pseudo-labels, so nothing measures them. Try the bundle in watch-only mode first.")
    child = train_on(parent, [*made, *own], out, shows_progress=True)
    if parent.folder == source:  # Built for a machine that cannot download the base, so the child is too.
        share(parent, out, BUILT)
    _say(f"Wrote {child.version} to {out}, from {parent.version} and {len(made) + len(own):,} distinct labels.")
    return None


@app.command()
def compare(
    file: Labelled = None,
    site: Verdicts = None,
    pseudo: Pseudo = None,
    model: Model = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Train with and without each source of pseudo-labels, and measure all on your own held-out labels."""
    from mimawari.learning import comparison
    from mimawari.loop import sets
    from mimawari.loop.retraining import Retraining
    from mimawari.scoring.build import serving_bundle
    from mimawari.settings import load_settings

    (own, made), settings = _labels(file, site, pseudo, model, encoding), load_settings()
    if site:
        own = with_database(lambda database: sets.verdicts_of(database, site))
        parent = with_database(lambda database: Retraining(database, settings, "").live_bundle(site))[1]
    else:
        parent = serving_bundle(model or settings.model)
    _print(comparison.compare(parent, own, made, alone=True, shows_progress=True))


@app.command()
def propose(folder: Annotated[Path, typer.Argument(help="A bundle, from `train` or `model fit`.")], site: Site) -> None:
    """Put a bundle to the gate, on the site's held-out verdicts. If it passes, it goes into shadow."""
    from mimawari.scoring.bundle import Bundle

    if (given := Bundle.open(folder)).manifest.classifier:
        raise MimawariError("The registry does not take an imported classifier. Serve it with the setting `model`.")
    _conclude(_carry_out(site, given=given))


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
    _print({"lineage": msgspec.json.decode(row.pop("manifest")).get("lineage")} | row for row in rows)


@app.command()
def export(
    site: Site, version: Annotated[str | None, typer.Option("--set", help="A run's training set.")] = None
) -> None:
    """Print a training set as JSON Lines: by default, the one that a retraining would use now."""
    from mimawari.loop import sets

    found = with_database(lambda db: sets.load(db, site, version) if version else sets.gather(db, site))
    for split, side in (("train", found.training), ("test", found.held_out)):
        _print(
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
    _say("Released. `mimawari rejudge` hides what the brake has sent to review.")


def drill(
    data: Annotated[Path | None, typer.Argument(help="The folder of corpora, to measure on the forum.")] = None,
    seed: Annotated[int, typer.Option(help="Fixes the comments.")] = 1,
) -> None:
    """Have a new insult missed, reported, noticed, learnt and rolled out, on throwaway local services."""
    from mimawari.drill.learning import drill
    from mimawari.drill.rig import throwaway
    from mimawari.logs import configure_logs

    configure_logs("error")
    with throwaway(folder := Path(tempfile.mkdtemp(prefix="mimawari-drill-"))) as rig:
        findings = asyncio.run(drill(rig, seed, data))
    for holds, what in findings:
        print("ok     " if holds else "FAILED ", what)
    if not all(each.holds for each in findings):
        _say(f"The services' logs are in {folder}.")
        raise typer.Exit(1)
    shutil.rmtree(folder)


def rejudge(
    site: Site,
    model: Annotated[str | None, typer.Option(help="The version that the decisions name.")] = None,
    policy: Annotated[str | None, typer.Option(help="The policy that they name.")] = None,
    since: Annotated[str | None, typer.Option(help="ISO 8601; without a zone, in the setting `time_zone`.")] = None,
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
    scope = rejudging.Scope(site, model, policy, *(_moment(each, settings.time_zone) for each in (since, until)))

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
    _print({"from": k[0], "to": k[1], "comments": n, "examples": repair.examples[k]} for k, n in repair.shifts.items())
    if not repair.tried + repair.left_alone:
        raise MimawariError(
            f"No current decision of {site} matches. Check the version, the policy's name and the times."
        )
    outcome = "changed" if apply else "would change with --apply"
    _say(f"Tried {repair.tried:,}; {repair.shifts.total():,} {outcome}; {repair.left_alone:,} left alone.")


def _labels(
    file: Path | None, site: str | None, pseudo: list[Path] | None, model: Path | None, encoding: str
) -> tuple[list["Taught"], list["Taught"]]:
    """A file's own labels, and the pseudo-labels of every file."""
    from mimawari.evaluation.labelled import read_taught
    from mimawari.learning.taught import distinct

    if bool(file) == bool(site) or (site and model):
        raise MimawariError("Name either a labelled file, or --site, which trains on from that site's live model.")
    rows = read_taught(file, encoding, "file") if file else []
    rows += [each for path in pseudo or () for each in read_taught(path, encoding, f"pseudo:{path.name}")]
    return distinct(e for e in rows if not e.is_pseudo), [each for each in rows if each.is_pseudo]


def _carry_out(site: str, **how: Any) -> "Report":
    from mimawari.loop import runs
    from mimawari.loop.retraining import Retraining
    from mimawari.settings import load_settings
    from mimawari.store.audit import OPERATOR

    async def work(database: "Database") -> "Report":
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        retraining = Retraining(database, load_settings(), OPERATOR, shows_progress=True)
        return await retraining.carry_out(await runs.begin(database, site, OPERATOR), **how)

    return with_database(work)


def _conclude(report: "Report") -> None:
    from mimawari.learning.gate import FEWEST

    _print([report])
    if report.outcome == "too_few":
        raise MimawariError(
            f"{report.labels:,} usable verdicts do not leave {FEWEST} of abuse and {FEWEST} fine ones to hold out. "
            "Judge more comments first."
        )
    if not report.gate or report.outcome == "failed":
        raise MimawariError(report.fault or "")
    if failed := [each.name for each in report.gate.checks if not each.passed]:
        _say(f"The gate refuses {report.candidate}, on: {', '.join(failed)}.")
        raise typer.Exit(1)
    _say(f"{report.candidate} has passed the gate, and is in shadow. Approve it with `mimawari learn promote`.")


async def _state(database: "Database", site: str) -> Any:
    from mimawari.store import policies, rollouts

    await database.transact(lambda connection: policies.require(connection, site))
    return await rollouts.state(database, site)


def _move(site: str, move: Any, **how: bool) -> None:
    from mimawari.store import audit, rollouts

    async def work(database: "Database") -> str:
        now = await move(database, site, await _state(database, site), audit.OPERATOR, **how)
        versions = await rollouts.versions(database)
        coming = f" {versions[now.candidate]} is its {now.stage}." if now.candidate else ""
        return f"{site} is on {versions.get(now.live, 'the configured bundle')}.{coming}"

    _say(with_database(work))


def _moment(text: str | None, zone: Any) -> datetime | None:
    try:
        return (
            None
            if text is None
            else (at := datetime.fromisoformat(text)).replace(tzinfo=at.tzinfo or zone).astimezone(UTC)
        )
    except (ValueError, OverflowError):
        raise MimawariError(f"{text!r} is not a time. Write it as 2027-01-02 or 2027-01-02T09:30.") from None


def _print(rows: Iterable[object]) -> None:
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(list(rows)))
    sys.stdout.flush()


def _say(message: str) -> None:
    print(message, file=sys.stderr)
