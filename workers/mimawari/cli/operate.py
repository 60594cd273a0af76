"""Commands that look at, prepare and load a deployment."""

import typer

app = typer.Typer()
