"""Commands that look at, prepare and load a deployment."""

import asyncio
import logging
import math
import sys
from collections.abc import Coroutine, Iterable, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
import typer

from mimawari.cli.database import with_database
from mimawari.errors import MimawariError
from mimawari.progress import say

T = TypeVar("T")

app = typer.Typer()

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "LOST": "bold red"}


@app.command()
def status() -> None:
    """Show the lag, the outbox, the queues and the live model. Exits with 1 if a service does not answer."""
    from mimawari.operations import status
    from mimawari.settings import load_settings

    parts = run_quietly(status.status(load_settings()))
    _show([parts], status.lines(parts))
    raise typer.Exit(any("error" in part for part in parts.values()))


@app.command()
def doctor(strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False) -> None:
    """Check the settings, connections, topics and schema, and name each fix. Exits with 1 if a check fails."""
    from mimawari.operations.doctor import examine

    findings = run_quietly(examine())
    _show([each._asdict() for each in findings], findings)
    raise typer.Exit(any(each.state == "failed" or (strict and each.state == "warning") for each in findings))


@app.command()
def topics() -> None:
    """Create the topics that are missing, and print their names. A worker does so too."""
    from mimawari.settings import load_settings
    from mimawari.stream.topics import create_topics

    created = run_quietly(create_topics(load_settings()))
    for name in created:
        print(name)
    say(f"Topics created: {len(created)}")


@app.command()
def migrate() -> None:
    """Bring the database's schema up to date. Every role does so too."""
    from mimawari.operations.status import require_schema

    say(f"The schema is at {with_database(require_schema)}.")


@app.command()
def load(
    rate: Annotated[float | None, typer.Option(min=0.1, help="Comments a second. Without it, flat out.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="Comments to send. By default 10,000.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0.1, help="With --rate, in place of --count.")] = None,
    one_article: Annotated[bool, typer.Option("--one-article", help="Put them all under one article.")] = False,
    short: Annotated[bool, typer.Option("--short", help="One sentence each, not a news comment's length.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Do not delete them afterwards.")] = False,
    wait: Annotated[float, typer.Option(min=0.1, help="Seconds without a decision until the rest are lost.")] = 60,
) -> None:
    """Send made-up comments under the site "(load)", and report rate, p50, p99 and loss. Exits with 1 on a loss."""
    from mimawari.operations.load import load
    from mimawari.settings import load_settings

    if not all(math.isfinite(each or 0) for each in (rate, seconds, wait)):
        raise MimawariError("--rate, --seconds and --wait must be finite numbers.")
    if seconds:
        if count or not rate:
            raise MimawariError("--seconds goes with --rate, and without --count.")
        count = math.ceil(seconds * rate)
    length = "short" if short else "news"
    figures = run_quietly(load(load_settings(), count or 10_000, rate, length, one_article, keep, wait))._asdict()
    shown = ((name.replace("_", " "), "-" if value is None else f"{value:,}") for name, value in figures.items())
    _show([figures], shown)
    raise typer.Exit(figures["lost"] > 0)


def run_quietly(work: Coroutine[Any, Any, T]) -> T:
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # Our own errors say it once, with the fix.
    return asyncio.run(work)


def _show(data: Sequence[object], rows: Iterable[Sequence[str]]) -> None:
    """JSON Lines when piped, a table on a terminal."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if not sys.stdout.isatty():
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(data))
        return
    table = Table.grid(padding=(0, 2))
    for row in rows:  # A site's id comes from an event, and must not drive the terminal.
        table.add_row(*(Text(cell if cell.isprintable() else ascii(cell), _STYLES.get(cell, "")) for cell in row))
    Console().print(table)
