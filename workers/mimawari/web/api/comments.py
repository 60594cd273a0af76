"""What has been decided, why, and erasure."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from msgspec import Meta, Raw, Struct
from sqlalchemy import select

from mimawari.events.inbound import MAX_ID
from mimawari.events.outbound import Decision
from mimawari.policy.case import UNPROMPTED
from mimawari.policy.site import DEFAULT_POLICY, Language
from mimawari.policy.statement import Statement, basis, hidden_since, statement
from mimawari.privacy import erasure
from mimawari.store import feed, history, items, policies
from mimawari.store.tables import requests
from mimawari.web.api.call import Call, Caller, language_of
from mimawari.web.api.errors import Refused, json
from mimawari.web.api.spec import takes

router = APIRouter(prefix="/v1")

Name = Annotated[str, Path(min_length=1, max_length=MAX_ID, pattern=r"^[^\x00]+$")]


class Standing(Struct):
    """A comment's decisions. They hold no text."""

    deleted: bool
    under_review: Annotated[bool, Meta(description="A person has yet to look at it, or at a report or an appeal.")]
    decision: Annotated[Decision, Meta(description="The one with the highest `seq`.")]
    history: list[Decision]


class Page(Struct):
    decisions: list[Decision]
    cursor: Annotated[int, Meta(description="Pass it as `after` next time, once these are applied.")]


class Erased(Struct):
    comments: int


@router.get("/comments/{comment_id:path}", tags=["Events and decisions"], openapi_extra=takes(None, Standing))
async def get_comment(call: Caller, comment_id: Name) -> Response:
    """A comment's current decision, and all before it. 404 until it has one."""
    (case, decision), past = await _decided(call, comment_id)
    return json(Standing(case.deleted, case.queue not in (None, *UNPROMPTED), decision, past))


@router.get("/decisions", tags=["Events and decisions"], openapi_extra=takes(None, Page))
async def follow_decisions(
    call: Caller, after: Annotated[int, Query(ge=0, lt=2**53)] = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> Response:
    """Every decision of the site, each once. A cursor never skips one. After an empty page, wait and ask again."""
    await feed.catch_up(call.database)
    async with call.database.reading() as connection:
        bodies = await feed.after(connection, call.site, after, limit)
        if not bodies and after > await feed.end(connection, call.site):
            raise Refused(400, "`after` is past the end of this site's feed. Start again from 0.", "after")
    return json({"decisions": [Raw(body) for body in bodies], "cursor": after + len(bodies)})


@router.get("/statements/{comment_id:path}", tags=["Reasons and reports"], openapi_extra=takes(None, Statement))
async def get_statement(call: Caller, comment_id: Name, language: Language | None = None) -> Response:
    """The statement of reasons for a comment that is hidden now, by default in the comment's language."""
    (case, decision), past = await _decided(call, comment_id)
    if case.deleted or decision.action != "hide":
        raise Refused(404, "The comment is deleted or not hidden, so it has no statement.", "comment_id")
    reports = select(requests.c.kind).filter_by(site=call.site, comment_id=comment_id, outcome="hide")
    # A report on a comment that patrol had hidden already was settled as it came, and led to nothing.
    reports = reports.where(requests.c.settled_at.in_([each.decided_at for each in hidden_since(past)[-100:]]))
    async with call.database.reading() as connection:
        was_reported = bool(await connection.scalar(reports.where(requests.c.kind.in_(items.REPORTS)).limit(1)))
        then = await policies.named(connection, call.site, basis(past).policy) or DEFAULT_POLICY
    language = language or (language_of(case.text) if case.text else "ja")
    return json(statement(past, case.text, then, await call.policy(), was_reported, language))


@router.delete("/comments/{comment_id:path}", tags=["Erasure"], status_code=204, openapi_extra=takes(None, None))
async def erase_comment(call: Caller, comment_id: Name) -> Response:
    """Erase a comment for good, as a `delete` event does, with an entry in the audit log."""
    await erasure.erase_comment(call.database, call.site, comment_id, call.key.actor)
    return Response(status_code=204)


@router.delete("/authors/{author_id:path}", tags=["Erasure"], openapi_extra=takes(None, Erased))
async def erase_author(call: Caller, author_id: Name) -> Response:
    """Erase all that an author has written and reported until now, for good."""
    return json(Erased(await erasure.erase_author(call.database, call.site, author_id, call.key.actor)))


async def _decided(call: Call, comment_id: str) -> tuple[history.Decided, list[Decision]]:
    key = call.site, comment_id
    async with call.database.reading() as connection:
        if not (found := (await history.current(connection, [key])).get(key)):
            raise Refused(404, "No comment with that id has a decision.", "comment_id")
        return found, (await history.whole(connection, [key]))[key][: found.case.seq]
