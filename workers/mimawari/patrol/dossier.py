"""All that a reviewer needs to know about one comment."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Table, Text, bindparam, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Key
from mimawari.events.outbound import Decision
from mimawari.policy.case import Case
from mimawari.store import history, items
from mimawari.store.history import CURRENT, Decided
from mimawari.store.tables import articles, comments, decisions, earlier_texts, requests

MOST_SHOWN = 5
AUTHOR_SPAN = 200
"""An author's record is counted over this many of their newest comments."""
_ARTICLE_SHOWN = 1500

_SITE, _ID = bindparam("site", type_=Text), bindparam("id", type_=Text)
_LIVE = CURRENT.where(comments.c.site == _SITE, ~comments.c.deleted)


def _its(table: Table) -> Any:
    return select(table).where(table.c.site == _SITE, table.c.comment_id == _ID)


_HISTORY = _its(decisions).order_by(decisions.c.seq)
_REVISIONS = _its(earlier_texts).order_by(earlier_texts.c.revision.desc()).limit(MOST_SHOWN)
# Readers' reports come last, so that a flood of them hides no appeal or request.
_REQUESTS = _its(requests).order_by(requests.c.kind == "report", requests.c.received_at.desc()).limit(4 * MOST_SHOWN)
_COMMENT = _LIVE.where(comments.c.comment_id == _ID)
_REPLIES = _LIVE.where(comments.c.parent_id == _ID).order_by(comments.c.created_at).limit(MOST_SHOWN)
_BY_AUTHOR = _LIVE.where(comments.c.author_id == _ID).order_by(comments.c.created_at.desc())
_RECORD = (
    _BY_AUTHOR.with_only_columns(comments.c.action, comments.c.patrol_hid, comments.c.flag)
    .limit(AUTHOR_SPAN)
    .subquery()
)
_TALLY = select(
    func.count().label("comments"),
    func.count().filter(_RECORD.c.action == "hide").label("hidden"),
    func.count().filter(_RECORD.c.patrol_hid).label("by_patrol"),
).where(_RECORD.c.flag.is_distinct_from("second"))
_RECENT = _BY_AUTHOR.limit(MOST_SHOWN + 1)
_ARTICLE = select(articles.c.title, func.substr(articles.c.body, 1, _ARTICLE_SHOWN).label("body")).where(
    articles.c.site == _SITE, articles.c.article_id == _ID
)


class Dossier(NamedTuple):
    case: Case
    history: list[tuple[Decision, str | None]]
    """Each decision, with the reviewer who caused it."""
    article: Any
    parent: Decided | None
    replies: list[Decided]
    revisions: Sequence[Any]
    requests: Sequence[Any]
    reporters: int
    author_record: Any
    author_recent: list[Decided]

    @property
    def decisions(self) -> list[Decision]:
        return [decision for decision, _ in self.history]


async def gather(connection: AsyncConnection, key: Key) -> Dossier | None:
    """None for a comment that is deleted or has not come."""
    site, name = key

    async def rows(query: Any, about: str | None) -> Sequence[Any]:
        return (await connection.execute(query, {"site": site, "id": about})).all() if about else []

    async def decided(query: Any, about: str | None) -> list[Decided]:
        return list(map(Decided.of, await rows(query, about)))

    if not (found := await decided(_COMMENT, name)):
        return None
    case, asked = found[0].case, await rows(_REQUESTS, name)
    past = [(history.decode(row.body), row.reviewer) for row in await rows(_HISTORY, name)] if case.seq > 1 else []
    return Dossier(
        case,
        past[: case.seq] or [(found[0].decision, None)],
        next(iter(await rows(_ARTICLE, case.article_id)), None),
        next(iter(await decided(_COMMENT, case.parent_id)), None),
        await decided(_REPLIES, name),
        await rows(_REVISIONS, name),
        asked,
        (await items.reporters(connection, [key] if asked else [])).get(key, 0),
        next(iter(await rows(_TALLY, case.author_id)), None),
        [each for each in await decided(_RECENT, case.author_id) if each.case.key != key][:MOST_SHOWN],
    )
