"""The transparency report, for a lead."""

from datetime import date, datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from mimawari.web import transparency
from mimawari.web.console.visit import Lead

router = APIRouter(prefix="/report")


@router.get("")
async def choose(visit: Lead) -> Response:
    today = datetime.now(visit.station.settings.time_zone).date()
    return visit.page("report", first=today - timedelta(days=29), last=today)


@router.get("/document")
async def make(
    visit: Lead,
    first: Annotated[date, Query(alias="from")],
    last: Annotated[date, Query(alias="to")],
    format: Literal["html", "csv"] = "html",
) -> Response:
    return await transparency.answer(visit.station, visit.site, first, last, format, visit.language)
