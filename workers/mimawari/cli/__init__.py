"""The `mimawari` command. Each subcommand imports what it needs when it runs, so that all start quickly."""

import sys

import typer

from mimawari.cli import (
    accounts,
    conflict,
    dead_letters,
    drill,
    evaluate,
    flame,
    keys,
    labels,
    learn,
    model,
    moderate,
    operate,
    policy,
    privacy,
    rejudge,
    roles,
    train,
)
from mimawari.errors import MimawariError
from mimawari.progress import say

app = typer.Typer(
    help="Comment moderation for news sites, in Japanese and English.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(moderate.moderate)
app.command()(moderate.demo)
app.command()(flame.flame)
app.command()(evaluate.evaluate)
app.command()(train.train)
app.command()(rejudge.rejudge)
app.add_typer(learn.app, name="learn")
app.command()(roles.worker)
app.command()(roles.watch)
app.command()(roles.serve)
app.command()(roles.triton)
app.add_typer(operate.app)
app.add_typer(drill.app)
app.add_typer(labels.app, name="labels")
app.add_typer(accounts.app, name="accounts")
app.command()(privacy.erase)
app.command()(privacy.retention)
app.add_typer(keys.app, name="keys")
app.add_typer(policy.app, name="policy")
app.add_typer(dead_letters.app, name="dead-letters")
model.app.command()(conflict.pseudo)
model.app.command()(conflict.conflict)
app.add_typer(model.app, name="model")


def main() -> None:
    try:
        app(prog_name="mimawari")
    except MimawariError as error:
        say(f"mimawari: {error}")
        sys.exit(2)
