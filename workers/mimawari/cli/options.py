"""Options that several commands share."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mimawari.errors import MimawariError
from mimawari.events.decode import parse_time

if TYPE_CHECKING:
    from mimawari.scoring.bundle import Bundle

Encoding = Annotated[str, typer.Option(help="The file's encoding, such as cp932 for Excel's Japanese CSV.")]
UsualSite = Annotated[str, typer.Option(help="The site, and so the policy, of rows that name none.")]
Out = Annotated[Path, typer.Option(file_okay=False, help="The folder to write.")]
Model = Annotated[Path | None, typer.Option(help="A model bundle's folder. By default, the configured one.")]
TIME_HELP = "ISO 8601; without a zone, in the setting `time_zone`."


def moment(text: str | None, zone: tzinfo) -> datetime | None:
    if text is None:
        return None
    if parsed := parse_time(text, zone):
        with suppress(OverflowError):
            return parsed.astimezone(UTC)
    raise MimawariError(f"{text!r} is not a time. Write it as 2027-01-02 or 2027-01-02T09:30.")


def chosen_bundle(model: Path | None) -> "Bundle":
    """What `Model` stands for, ready to serve."""
    from mimawari.scoring.build import serving_bundle
    from mimawari.settings import load_settings

    return serving_bundle(model or load_settings().model)
