"""The transparency report as a document, for the console and the API alike."""

import base64
from collections.abc import AsyncIterator, Sequence
from datetime import date
from hashlib import sha256
from importlib.resources import files
from typing import Literal

from fastapi import Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from mimawari.patrol import transparency
from mimawari.policy.site import Language
from mimawari.web.render import templates
from mimawari.web.spreadsheet import download
from mimawari.web.station import Station

# The page carries its style, so that it can be saved and passed on.
_STYLE = (files("mimawari.web") / "static/console.css").read_text("utf-8")
_POLICY = f"default-src 'none'; style-src 'sha256-{base64.b64encode(sha256(_STYLE.encode()).digest()).decode()}'"


async def answer(
    station: Station, site: str, first: date, last: date, form: Literal["html", "csv"], language: Language
) -> Response:
    zone = station.settings.time_zone
    report = await transparency.report(station.database, site, first, last, zone)

    async def rows() -> AsyncIterator[Sequence[object]]:
        for row in report.rows():
            yield row

    if form == "csv":
        return download(f"transparency-{first}-{last}", transparency.COLUMNS, rows())
    page = templates(language, zone).get_template("transparency.html").render(report=report, style=Markup(_STYLE))
    return HTMLResponse(page, headers={"content-security-policy": f"{_POLICY}; frame-ancestors 'none'"})
