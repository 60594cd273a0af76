"""Watch terms and surge mode."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Response

from mimawari.patrol import surge
from mimawari.policy.site import WatchAction
from mimawari.web.console.policy_form import lines
from mimawari.web.console.visit import Lead, see

router = APIRouter(prefix="/surge")
_MOST_HOURS = 14 * 24


@router.get("")
async def page(visit: Lead) -> Response:
    until = (await surge.surging(visit.database, [visit.site])).get(visit.site)
    return visit.page("surge", until=until, terms=await surge.terms(visit.database, visit.site))


@router.post("/mode")
async def switch(visit: Lead, hours: Annotated[int, Form(ge=0, le=_MOST_HOURS)]) -> Response:
    await surge.set_surge(visit.database, visit.site, visit.staff.name, timedelta(hours=hours))
    return see("/surge", site=visit.site)


@router.post("/terms")
async def add_terms(
    visit: Lead,
    phrases: Annotated[str, Form()],
    action: Annotated[WatchAction, Form()],
    hours: Annotated[int, Form(ge=1, le=_MOST_HOURS)],
) -> Response:
    await surge.add_terms(visit.database, visit.site, visit.staff.name, lines(phrases), action, timedelta(hours=hours))
    return see("/surge", site=visit.site)


@router.post("/terms/end")
async def end_term(visit: Lead, term: Annotated[int, Form(ge=0, lt=2**63)]) -> Response:
    await surge.end_term(visit.database, visit.site, visit.staff.name, term)
    return see("/surge", site=visit.site)
