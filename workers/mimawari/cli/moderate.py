"""The commands that take a file of comments."""

import asyncio
import signal
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from mimawari.cli.options import Encoding, Model, UsualSite, chosen_bundle
from mimawari.places import resource

_FILE = "Events as JSON Lines, or comments as CSV with a `text` column; - for standard input."


def moderate(
    file: Annotated[Path, typer.Argument(help=_FILE)],
    model: Model = None,
    policy: Annotated[Path | None, typer.Option(help="A policy file.")] = None,
    explain: Annotated[Literal["ja", "en"] | None, typer.Option(help="Explain each flag, in this language.")] = None,
    encoding: Encoding = "utf-8",
    site: UsualSite = "default",
) -> None:
    """Decide on each comment in a file, with no services. Exits with 1 if a row was bad."""
    from mimawari.files import moderate as files
    from mimawari.files.display import Display
    from mimawari.files.reader import EventFile
    from mimawari.files.tally import Tally
    from mimawari.scoring.in_process import InProcessScorer
    from mimawari.settings import load_settings

    settings = load_settings()
    policies = settings.model_copy(update={"policy": policy or settings.policy}).policies()
    with EventFile(file, encoding, site) as rows:
        scorer, display, tally = InProcessScorer(chosen_bundle(model)), Display(explain), Tally(rows)

        async def decide_all() -> None:
            async with aclosing(files.moderate(rows, scorer, policies)) as chunks:
                async for results in chunks:
                    display.show((result.decision, result.text) for result in results if result.decision)
                    for result in results:
                        if result.fault:
                            tally.fault(result.line, result.fault)
                    tally.count([result.decision for result in results if result.decision])
                    tally.show_progress()

        # Not `asyncio.run`, which would hold back Ctrl-C while this waits on a pipe.
        asyncio.new_event_loop().run_until_complete(decide_all())
        tally.close()
    raise typer.Exit(1 if tally.faults else 0)


def demo(
    file: Annotated[Path | None, typer.Argument(help=f"{_FILE} By default, a sample.")] = None,
    once: Annotated[bool, typer.Option("--once", help="Print the decisions in the file's order, and stop.")] = False,
    encoding: Encoding = "utf-8",
    site: UsualSite = "default",
) -> None:
    """Start Kafka, Triton, a database, a worker and the console, send comments through them, and show the decisions."""
    from mimawari.events.decode import Refusal
    from mimawari.files.reader import EventFile
    from mimawari.files.tally import Tally
    from mimawari.local.demo import Demo
    from mimawari.local.stack import local_stack
    from mimawari.settings import load_settings

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with EventFile(file or resource("data") / "sample.jsonl", encoding, site) as source:
        rows, tally = list(source), Tally(source)
        for row in rows:
            if isinstance(row.event, Refusal):
                tally.fault(row.line, row.event.detail)
        if once:
            with local_stack(load_settings(), console=False) as (settings, services):
                asyncio.run(Demo(settings, services, rows, tally).once())
            tally.close()
            raise typer.Exit(1 if tally.faults else 0)
    with suppress(KeyboardInterrupt), local_stack(load_settings(), console=True) as (settings, services):
        asyncio.run(Demo(settings, services, rows, tally).live(sample=not file))
