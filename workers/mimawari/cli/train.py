"""Train on from the current model, on a file or on a site's verdicts."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mimawari.cli.database import Site, checked_id, with_database
from mimawari.cli.options import Encoding, Model, chosen_bundle
from mimawari.errors import MimawariError
from mimawari.files.lines import print_lines
from mimawari.progress import say

if TYPE_CHECKING:
    from mimawari.evaluation.examples import Taught
    from mimawari.loop.runs import Report
    from mimawari.store.database import Database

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
        print_lines(trials)
    else:
        say("These are all pseudo-labels, so nothing measures them. Try the bundle in watch-only mode first.")
    child = train_on(parent, [*made, *own], out, shows_progress=True)
    if parent.folder == source:  # Built for a machine that cannot download the base, so the child is too.
        share(parent, out, BUILT)
    say(f"Wrote {child.version} to {out}, from {parent.version} and {len(made) + len(own):,} distinct labels.")
    return None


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
    from mimawari.settings import load_settings
    from mimawari.store.audit import OPERATOR

    own, made = _labels(file, site, pseudo, model, encoding)
    if site:
        own = with_database(lambda database: sets.verdicts_of(database, site))
        parent = with_database(lambda database: Retraining(database, load_settings(), OPERATOR).live_bundle(site))[1]
    else:
        parent = chosen_bundle(model)
    print_lines(comparison.compare(parent, own, made, alone=True, shows_progress=True))


def propose(folder: Annotated[Path, typer.Argument(help="A bundle, from `train` or `model fit`.")], site: Site) -> None:
    """Put a bundle to the gate, on the site's held-out verdicts. If it passes, it goes into shadow."""
    from mimawari.scoring.bundle import Bundle

    if (given := Bundle.open(folder)).manifest.classifier:
        raise MimawariError("The registry does not take an imported classifier. Serve it with the setting `model`.")
    _conclude(_carry_out(site, given=given))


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

    print_lines([report])
    if report.outcome == "too_few":
        raise MimawariError(
            f"{report.labels:,} usable verdicts do not leave {FEWEST} of abuse and {FEWEST} fine ones to hold out. "
            "Judge more comments first."
        )
    if not report.gate or report.outcome == "failed":
        raise MimawariError(report.fault or "")
    if failed := [each.name for each in report.gate.checks if not each.passed]:
        say(f"The gate refuses {report.candidate}, on: {', '.join(failed)}.")
        raise typer.Exit(1)
    say(f"{report.candidate} has passed the gate, and is in shadow. Approve it with `mimawari learn promote`.")
