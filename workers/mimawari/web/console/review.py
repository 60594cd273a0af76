"""The queues, the review desk, and a single comment."""

from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Depends, Form, HTTPException, Response
from fastapi.responses import JSONResponse
from markupsafe import Markup
from pydantic import BaseModel, Field

from mimawari.errors import Rebuff
from mimawari.events.inbound import MAX_TEXT, Key
from mimawari.events.outbound import Reason
from mimawari.patrol import backlog, claims, dossier, verdicts
from mimawari.patrol.claims import Wish
from mimawari.patrol.verdicts import Deed, Method, Verdict
from mimawari.policy.case import Queue
from mimawari.policy.verdict import Ticket
from mimawari.web.console.cards import Seen, card, cards
from mimawari.web.console.failures import status_of
from mimawari.web.console.visit import Reviewer, Visit, see

router = APIRouter()
_LONGEST_LOOK = 3600


class Act(BaseModel):
    """What a card's form sends. The desk adds `seconds`, and the names of the cards that it has."""

    act: Literal["allow", "hide", "escalate", "skip", "undo", "renew"] = "hide"
    seen: str = ""
    reason: Reason | None = None
    note: Annotated[str, Field(max_length=MAX_TEXT)] = ""
    deed: str = ""
    """To undo. A skip has none."""
    seconds: Annotated[int, Field(ge=0)] | None = None
    have: list[str] = []


async def _wish(
    site: str = "", queue: Queue | Literal[""] = "", reason: Reason | Literal[""] = "", article: str = ""
) -> Wish:
    return Wish(site or None, queue or None, reason or None, article.strip() or None)


Wished = Annotated[Wish, Depends(_wish)]


@router.get("/")
async def queues(visit: Reviewer) -> Response:
    waiting = await backlog.measure(visit.database, visit.sites)
    deeds = await verdicts.recent_bulk_actions(visit.database, visit.staff.name, visit.sites)
    return visit.page("queues", backlog=waiting, queues=get_args(Queue), deeds=deeds)


@router.get("/review")
async def desk(visit: Reviewer, wish: Wished) -> Response:
    held = await _hold(visit, wish, afresh=True)
    return visit.page("desk", wish=wish, cards=Markup(await cards(visit, held)))


@router.post("/review/act")
async def act_at_desk(visit: Reviewer, wish: Wished, form: Annotated[Act, Form()]) -> Response:
    """Act, and answer with the cards that the reviewer holds afterwards: by name, and whole if they are new."""
    seen = None if form.act == "renew" else Seen.read(form.seen)
    deed, rebuff = None, None
    if seen:
        visit.staff.require("reviewer", seen.site)
        try:
            deed = await _perform(visit, form, seen)
        except Rebuff as error:
            rebuff = error
    held = await _hold(visit, wish)
    regained: set[Key] = set(seen.keys) if seen and form.act == "undo" and not rebuff else set()
    answer = {
        "held": [each.name for each in held],
        "first": [each.name for each in held if regained.intersection(each.keys)],
        "cards": await cards(visit, [each for each in held if each.name not in form.have]),
        "deed": deed and deed.id,
        "notice": seen and visit.html("notice", form=form, seen=seen, deed=deed, rebuff=rebuff),
    }
    return JSONResponse(answer, status_of(rebuff) if rebuff else 200)


@router.get("/comment")
async def comment(visit: Reviewer, id: str, deed: str = "") -> Response:
    async with visit.database.reading() as connection:
        found = await dossier.gather(connection, (visit.site, id))
    if not found:
        raise HTTPException(404)
    case = found.case
    blind = (
        case.queue == "second" and found.history[-1][1] != visit.staff.name and not visit.staff.may("lead", case.site)
    )
    seen, policy = (
        Seen(case.site, [Ticket(id, case.seq, case.turn)], blind),
        await visit.station.clerk.policy(case.site),
    )
    return visit.page("comment", seen=seen, deed=deed, card=Markup(card(visit, seen, found, policy, "/comment/act")))


@router.post("/comment/act")
async def act_on_comment(visit: Reviewer, form: Annotated[Act, Form()]) -> Response:
    seen = Seen.read(form.seen)
    visit.staff.require("reviewer", seen.site)
    deed = await _perform(visit, form, seen)
    return see(
        "/comment", site=seen.site, id=seen.tickets[0].comment_id, deed=deed.id if deed and form.act != "undo" else None
    )


async def decide(visit: Visit, verdict: Verdict) -> Deed:
    deed = await verdicts.judge(visit.database, visit.staff, verdict, await visit.station.clerk.policy(verdict.site))
    visit.station.relay.wake()
    return deed


async def undo(visit: Visit, site: str, name: str) -> Deed:
    deed = await verdicts.undo(visit.database, visit.staff, site, name)
    visit.station.relay.wake()
    return deed


async def _perform(visit: Visit, form: Act, seen: Seen) -> Deed | None:
    name = visit.staff.name
    match form.act:
        case "skip":
            await claims.skip(visit.database, name, seen.keys)
        case "undo" if form.deed:
            return await undo(visit, seen.site, form.deed)
        case "undo":
            await claims.unskip(visit.database, name, seen.keys)
        case "allow" | "hide" | "escalate":
            method: Method = "blind" if seen.blind else "group" if len(seen.tickets) > 1 else "single"
            verdict = Verdict(
                site=seen.site,
                tickets=seen.tickets,
                action=form.act,
                reasons=[form.reason] if form.reason else [],
                method=method,
                note=form.note,
                seconds=form.seconds and min(form.seconds, _LONGEST_LOOK),
            )
            return await decide(visit, verdict)
    return None


async def _hold(visit: Visit, wish: Wish, *, afresh: bool = False) -> list[Seen]:
    held = await claims.hold(visit.database, visit.staff, wish, afresh=afresh)
    return [Seen(each.site, each.tickets, each.queue == "second") for each in held]
