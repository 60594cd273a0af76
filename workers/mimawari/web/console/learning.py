"""Drift, retraining, the roll-out and the brake."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Form, Response

from mimawari.events.alerts import Measure, Stage
from mimawari.loop import runs, stages, windows
from mimawari.store import brakes, history, rollouts
from mimawari.web import charts
from mimawari.web.console.visit import Lead, see

router = APIRouter(prefix="/learning")
_CHARTED = timedelta(days=14)
_HIGHEST = 4
"""Limits. Beyond this a chart would hide where the limit is."""


@router.get("")
async def page(visit: Lead) -> Response:
    database, site = visit.database, visit.site
    state, past = (
        await rollouts.state(database, site),
        await windows.since(database, site, datetime.now(UTC) - _CHARTED),
    )
    # Where two models shared a window, the one that decided more.
    main = list({e.ended_at: e for e in sorted(past, key=lambda e: (e.ended_at, e.readings.comments))}.values())
    series = {
        name: [(e.ended_at, min(e.readings.values[name], _HIGHEST)) for e in main if name in e.readings.values]
        for name in get_args(Measure)
    }
    async with database.reading() as connection:
        found = await history.current(
            connection, [(site, each) for each in state.shadow.examples] if state.shadow else []
        )
    return visit.page(
        "learning",
        state=state,
        versions=await rollouts.versions(database),
        runs=await runs.latest(database, site, 8),
        braked=await brakes.engaged(database, site),
        canary=state.stage == "canary" and state.candidate and await stages.canary(database, site, state.candidate),
        examples=[each for each in found.values() if each.case.text],
        stages=stages,
        needed=rollouts.SHADOW_COMMENTS,
        last=main[-1] if main else None,
        words=await windows.spelt(database, site, main[-1].readings.words) if main else [],
        plots={
            n: charts.line(some, top=2 if max(v for _, v in some) <= 2 else _HIGHEST)
            for n, some in series.items()
            if some
        },
        flagged=main and charts.line([(each.ended_at, 100 * each.readings.flagged) for each in main]),
        charts=charts,
    )


@router.post("/move")
async def move(
    visit: Lead,
    to: Annotated[Literal["promote", "withdraw", "rollback"], Form()],
    live: Annotated[int, Form()],
    candidate: Annotated[int | None, Form()] = None,
    stage: Annotated[Stage | None, Form()] = None,
) -> Response:
    about = visit.database, visit.site, rollouts.State(live, [], candidate, stage), visit.staff.name
    await (rollouts.promote(*about) if to == "promote" else rollouts.roll_back(*about, candidate=to == "withdraw"))
    return _back(visit)


@router.post("/train")
async def train(visit: Lead) -> Response:
    await runs.ask(visit.database, visit.site, "asked", visit.staff.name)
    return _back(visit)


@router.post("/release")
async def release(visit: Lead) -> Response:
    await brakes.release(visit.database, visit.site, visit.staff.name)
    return _back(visit)


def _back(visit: Lead) -> Response:
    visit.station.relay.wake()
    return see("/learning", site=visit.site)
