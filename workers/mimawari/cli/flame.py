"""Flame watch on a file."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from mimawari.cli.options import Encoding, Model, UsualSite, chosen_bundle
from mimawari.files.lines import print_lines
from mimawari.progress import step


def flame(
    file: Annotated[
        Path, typer.Argument(help="Events as JSON Lines, or CSV with `text`, `article_id` and `created_at`.")
    ],
    model: Model = None,
    encoding: Encoding = "utf-8",
    site: UsualSite = "default",
) -> None:
    """Print each article's flame risk, the highest first, with no services. Exits with 1 if a row was bad."""
    from mimawari.files.reader import EventFile
    from mimawari.files.tally import Tally
    from mimawari.scoring.in_process import InProcessScorer
    from mimawari.watch.file import flames, signals_in

    with EventFile(file, encoding, site) as rows:
        scorer, tally = InProcessScorer(chosen_bundle(model)), Tally(rows)
        with step("Scoring the comments"):
            signals = asyncio.run(signals_in(rows, scorer, tally.fault))
    print_lines(sorted(flames(signals), key=lambda each: (-each.peak_risk, each.site, each.article_id)))
    raise typer.Exit(1 if tally.faults else 0)
