"""Measure a model."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from mimawari.cli.options import Encoding, Model, chosen_bundle
from mimawari.errors import MimawariError
from mimawari.files.lines import print_lines
from mimawari.progress import say, step

_SOURCE = "Comments with `text` and `level` or `toxic`, as CSV or JSON Lines; or the folder of corpora."
_COLUMNS = ("set", "rows", "AUC", "average precision", "caught", "fine flagged", "fine hidden")


def evaluate(
    source: Annotated[Path, typer.Argument(help=_SOURCE)],
    model: Model = None,
    peer: Annotated[Path | None, typer.Option(help="Another bundle, to run beside it.")] = None,
    report: Annotated[Path, typer.Option(dir_okay=False, help="The HTML page to write.")] = Path("evaluation.html"),
    split: Annotated[Literal["dev", "test"], typer.Option(help="Of the corpora.")] = "test",
    encoding: Encoding = "utf-8",
) -> None:
    """Measure a model on labelled comments, and write a report with plots and the worst errors."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from mimawari.evaluation.corpus import Corpus
    from mimawari.evaluation.labelled import read_labelled
    from mimawari.evaluation.report import render
    from mimawari.evaluation.suite import Suite
    from mimawari.scoring.build import serving_bundle

    if not report.parent.is_dir() or report.suffix.lower() not in (".html", ".htm"):
        raise MimawariError(f"Cannot write {report}. Name an .html file in a folder that exists.")
    examples = None if source.is_dir() else read_labelled(source, encoding)
    bundle = chosen_bundle(model)
    suite, other = Suite(bundle), Suite(serving_bundle(peer)) if peer else None
    with step("Scoring"):
        if examples:
            results = [suite.toxicity(source.name, examples)]
            results += [other.toxicity(f"{source.name}, peer", examples)] if other else []
        else:
            results = list(suite.corpora(Corpus(source, "train"), Corpus(source, split), other))
    figures = [each.figures() for each in results]
    if sys.stdout.isatty():
        table = Table(*_COLUMNS, box=None)
        for row in figures:
            table.add_row(*(Text("" if row.get(name) is None else str(row[name])) for name in _COLUMNS))
        Console().print(table)
    else:
        print_lines(figures)
    try:
        report.write_text(render(bundle, source.name if examples else f"the {split} splits", results), "utf-8")
    except OSError as error:
        raise MimawariError(f"Cannot write {report}: {error.strerror}.") from error
    say(f"Wrote {report}.")
