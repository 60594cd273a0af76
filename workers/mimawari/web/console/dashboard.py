"""The leads' dashboard."""

from datetime import UTC, datetime
from typing import Literal

from fastapi import APIRouter, Response

from mimawari.patrol import figures
from mimawari.web import charts
from mimawari.web.console.visit import Lead

router = APIRouter()


@router.get("/dashboard")
async def dashboard(visit: Lead, days: Literal["1", "7", "30"] = "7") -> Response:
    found = await figures.gather(visit.database, visit.sites, int(days), visit.station.settings.time_zone)
    now, piles = datetime.now(UTC), found.now.piles
    oldest = (now - min((each.oldest for each in piles), default=now)).total_seconds()
    samples = [*found.samples, (now, sum(each.size for each in piles), oldest)]
    return visit.page(
        "dashboard",
        figures=found,
        days=int(days),
        charts=charts,
        open_items=charts.line([(at, size) for at, size, _ in samples]),
        oldest=charts.line([(at, age) for at, _, age in samples], seconds=True),
        handling=charts.Scale.over([each.p90 or 0 for each in found.handling.values()]),
    )
