"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from mimawari.scoring.bundle import Bundle

Encoding = Annotated[str, typer.Option(help="The file's encoding, such as cp932 for Excel's Japanese CSV.")]
UsualSite = Annotated[str, typer.Option(help="The site, and so the policy, of rows that name none.")]
Out = Annotated[Path, typer.Option(file_okay=False, help="The folder to write.")]
Model = Annotated[Path | None, typer.Option(help="A model bundle's folder. By default, the configured one.")]


def chosen_bundle(model: Path | None) -> "Bundle":
    """What `Model` stands for, ready to serve."""
    from mimawari.scoring.build import serving_bundle
    from mimawari.settings import load_settings

    return serving_bundle(model or load_settings().model)
