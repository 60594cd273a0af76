"""Apply events to comments: one transaction a batch."""

from collections.abc import Collection, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Appeal, Comment, Delete, Key, Report
from mimawari.events.outbound import DeadLetter, Decision, message_key
from mimawari.events.signals import signal
from mimawari.policy.case import Case, Scored
from mimawari.policy.site import Policies, Policy
from mimawari.store import bulk, dead_letters, outbox, tables
from mimawari.store.database import Database
from mimawari.store.docket import Docket

Work = Scored | Delete | Report | Appeal | DeadLetter
"""A `DeadLetter` by itself is an event that could not be used, and is not a comment that can be identified."""


class Returned(msgspec.Struct, frozen=True):
    """An event that was a dead letter, and is on its topic again."""

    letter_id: str
    entry: Work | None
    """None for an article, which is stored apart."""


Entry = Work | Returned


class Outcome(NamedTuple):
    """What was new. A replay gives nothing."""

    decisions: list[Decision]
    letters: list[DeadLetter]


async def apply(database: Database, entries: Sequence[Entry], policies: Policies) -> Outcome:
    """Decide and store the entries, in order, all or none. What they publish is in the outbox on return."""
    events = [entry.entry if isinstance(entry, Returned) else entry for entry in entries]
    keys = dict.fromkeys(key for event in events if event and (key := key_of(event)))

    async def work(connection: AsyncConnection) -> Outcome:
        docket = await Docket.lock(connection, keys)
        due = await dead_letters.take_back(connection, [e.letter_id for e in entries if isinstance(e, Returned)])
        asked: list[Report | Appeal] = []
        failed: list[DeadLetter] = []
        for outer, entry in zip(entries, events, strict=True):
            if isinstance(entry, Scored):
                if isinstance(outer, Returned) and outer.letter_id in due:
                    entry = replace(entry, again=True)
                decided = _take(docket, entry, policies.of(entry.comment.site))
                # A comment that was scored once is no dead letter when a replay meets a worse model.
                if entry.letter and (decided or entry.again or entry.refusal):
                    failed.append(entry.letter)
            elif isinstance(entry, Delete):
                docket.delete(entry.key)
            elif isinstance(entry, DeadLetter):
                failed.append(entry)
            elif entry and not docket.cases[entry.key].deleted:
                asked.append(entry)
        await _ask(connection, docket, asked)
        await docket.write()
        return Outcome(docket.decisions, await dead_letters.file(connection, without_deleted_text(failed, docket), due))

    outcome = await database.transact(work) if entries else Outcome([], [])
    if any(isinstance(event, Delete) for event in events):
        await database.scrub()
    return outcome


async def awaiting(database: Database, limit: int, since: datetime | None = None) -> list[Comment]:
    """Comments that were decided before their article came, if it has now, or has `since` a given time."""
    comments, articles = tables.comments.c, tables.articles.c
    has_come = (articles.site == comments.site) & (articles.article_id == comments.article_id)
    query = select(tables.comments).join(tables.articles, has_come).where(comments.awaits_article).limit(limit)
    rows = await database.read(query.where(articles.received_at >= since) if since else query)
    return [Case(*row).comment() for row in rows]


async def resend(database: Database, keys: Collection[Key]) -> set[Key]:
    """Publish again whatever has been decided about these comments, and say which had anything."""
    history = tables.decisions

    async def work(connection: AsyncConnection) -> set[Key]:
        query = select(history.c.site, history.c.comment_id, history.c.body)
        rows = await bulk.fetch(connection, query, history, keys)
        bodies = [((site, comment_id), body) for site, comment_id, body in rows]
        await outbox.post(connection, "decisions", [(message_key(key), body.encode()) for key, body in bodies])
        return {key for key, _ in bodies}

    return await database.transact(work)


def key_of(entry: Work) -> Key | None:
    if isinstance(entry, Scored):
        return entry.comment.key
    if isinstance(entry, DeadLetter):
        return (entry.site, entry.comment_id) if entry.site and entry.comment_id else None
    return entry.key


def without_deleted_text(letters: Sequence[DeadLetter], docket: Docket) -> list[DeadLetter]:
    return [replace(e, original=None) if (key := key_of(e)) and docket.cases[key].deleted else e for e in letters]


def _take(docket: Docket, scored: Scored, policy: Policy) -> bool:
    """Whether the comment led to a decision. Whichever text is not current afterwards is kept."""
    comment = scored.comment
    case = docket.cases[comment.key]
    revision, text = case.revision, case.text
    decision = case.take(scored, policy, docket.now)
    if decision:
        docket.decisions.append(decision)
        if decision.seq == 1 and case.article_id and scored.assessment and scored.assessment.opinion:
            its = signal(comment, scored.assessment, case.created_at or docket.now)
            docket.signals.setdefault((case.site, case.article_id), []).append(its)
        if text is not None and (revision, text) != (case.revision, case.text):
            docket.keep_text(comment.key, revision, text)
    elif comment.revision < revision and scored.names_revision:
        docket.keep_text(comment.key, comment.revision, comment.text)
    return decision is not None


async def _ask(connection: AsyncConnection, docket: Docket, requests: list[Report | Appeal]) -> None:
    """Store reports and appeals. Only one that is new opens a review item."""
    live = {_digest(each): each for each in reversed(requests)}
    if not live:
        return
    rows = [request_row(each, docket.now) for _, each in sorted(live.items())]
    inserting = bulk.insertion(connection, tables.requests).on_conflict_do_nothing()
    for digest in await connection.scalars(inserting.returning(tables.requests.c.digest), rows):
        docket.cases[live[digest].key].ask(live[digest])
        docket.asked.add(live[digest].key)


def request_row(request: Report | Appeal, received_at: datetime) -> dict[str, object]:
    row = {
        "site": request.site,
        "comment_id": request.comment_id,
        "digest": _digest(request),
        "received_at": received_at,
    }
    if isinstance(request, Appeal):
        return row | {"kind": "appeal", "reporter_id": None, "note": request.note}
    kind = "rights" if request.rights_holder else "report"
    return row | {"kind": kind, "reporter_id": request.reporter_id, "note": request.reason}


def _digest(request: Report | Appeal) -> bytes:
    identity = (type(request).__name__, request.key, request.event_id) if request.event_id else request
    return blake2b(msgspec.json.encode(identity), digest_size=16).digest()
