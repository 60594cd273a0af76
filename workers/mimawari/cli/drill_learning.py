"""The drill of the learning loop."""

import asyncio
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from mimawari.progress import say


def learning(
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
        say(f"The services' logs are in {folder}.")
        raise typer.Exit(1)
    shutil.rmtree(folder)
