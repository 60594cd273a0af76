"""Pseudo-labels, for a site that has no labels yet."""

import typer

app = typer.Typer()
