"""The `mimawari` command. Each subcommand imports what it needs when it runs, so that all start quickly."""

import sys

import typer

from mimawari.cli import dead_letters, evaluate, model, moderate, roles
from mimawari.errors import MimawariError

app = typer.Typer(
    help="Comment moderation for news sites, in Japanese and English.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(moderate.moderate)
app.command()(moderate.demo)
app.command()(evaluate.evaluate)
app.command()(roles.worker)
app.command()(roles.triton)
app.command()(roles.check_policy)
app.add_typer(dead_letters.app, name="dead-letters")
app.add_typer(model.app, name="model")


def main() -> None:
    try:
        app(prog_name="mimawari")
    except MimawariError as error:
        print(f"mimawari: {error}", file=sys.stderr)
        sys.exit(2)
