"""Drills, and recovery from a backup."""

import typer

app = typer.Typer()
