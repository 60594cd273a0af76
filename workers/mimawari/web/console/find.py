"""Search, and acting on many comments at once."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Query, Response

from mimawari.events.outbound import Reason
from mimawari.patrol import search, selection
from mimawari.patrol.verdicts import Verdict
from mimawari.policy.verdict import Finding
from mimawari.store import history
from mimawari.web.console import review
from mimawari.web.console.cards import KEYED_REASONS, Seen
from mimawari.web.console.visit import Reviewer, see

router = APIRouter()

Before = Annotated[int | None, Query(ge=0, lt=2**63)]


@router.get("/search")
async def find(
    visit: Reviewer,
    q: str = "",
    author: str = "",
    article: str = "",
    state: search.State | Literal[""] = "",
    before: Before = None,
) -> Response:
    query = search.Query(q, author.strip() or None, article.strip() or None, state or None)
    return visit.page("search", query=query, found=await search.search(visit.database, visit.site, query, before))


@router.get("/bulk")
async def preview(
    visit: Reviewer, id: str, by: Literal["author", "likeness"], action: Finding = "hide", before: Before = None
) -> Response:
    async with visit.database.reading() as connection:
        found = (await history.current(connection, [(visit.site, id)])).get((visit.site, id))
    if not found or found.case.deleted or (by == "author" and not found.case.author_id):
        raise HTTPException(404)
    if by == "author":
        chosen = await selection.by_author(visit.database, visit.site, found.case.author_id or "", action)
    else:
        chosen = await selection.like(visit.database, found.case, action, before)
    return visit.page("bulk", model=found, by=by, action=action, selection=chosen, keyed=KEYED_REASONS)


@router.post("/bulk")
async def act(
    visit: Reviewer,
    action: Annotated[Finding, Form()],
    seen: Annotated[list[str], Form(default_factory=list)],
    reason: Annotated[Reason | None, Form()] = None,
) -> Response:
    tickets = [ticket for each in map(Seen.read, seen) if each.site == visit.site for ticket in each.tickets]
    verdict = Verdict(
        site=visit.site, tickets=tickets, action=action, reasons=[reason] if reason else [], method="bulk"
    )
    deed = await review.decide(visit, verdict)
    return see("/bulk/done", site=visit.site, deed=deed.id, done=len(deed.done), left=deed.conflicts)


@router.post("/undo")
async def undo(visit: Reviewer, deed: Annotated[str, Form()]) -> Response:
    undone = await review.undo(visit, visit.site, deed)
    return see("/bulk/done", site=visit.site, done=len(undone.done), left=undone.conflicts)


@router.get("/bulk/done")
async def outcome(visit: Reviewer, done: int, left: int, deed: str = "") -> Response:
    return visit.page("bulk_done", done=done, left=left, deed=deed)
