"""Review items: one row for each case that waits for a person, with all that orders, filters and groups it."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from hashlib import blake2b

from sqlalchemy import delete, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Key
from mimawari.events.outbound import Decision
from mimawari.events.text import essence
from mimawari.policy.case import Case
from mimawari.policy.urgency import head_start, is_minor
from mimawari.store import bulk, history
from mimawari.store.tables import requests, review_items, threads

REPORTS = ("report", "rights")
"""The kinds of request that are reports."""

_DERIVED = [name for name in review_items.c.keys()[2:] if not name.startswith("claimed_")]


async def refresh(
    connection: AsyncConnection,
    cases: Sequence[Case],
    made: Sequence[Decision],
    opened_at: Mapping[Key, datetime],
    now: datetime,
) -> None:
    """Write the items of stored cases, given the decisions just `made`. A claim stays with its item."""
    if not cases:
        return
    latest = {each.key: each for each in made}
    stored = await history.current(connection, [case.key for case in cases if case.key not in latest])
    latest |= {key: each.decision for key, each in stored.items()}
    counts = await reporters(connection, [case.key for case in cases if case.reported])
    under = {(case.site, case.article_id) for case in cases if case.article_id}
    alerted = select(threads.c.site, threads.c.article_id).where(threads.c.is_hot)
    hot = set(map(tuple, await bulk.fetch(connection, alerted, threads, under)))
    rows = []
    for case in cases:
        assert case.queue
        decision, count, opened = latest[case.key], counts.get(case.key, 0), opened_at.get(case.key, now)
        due = opened - head_start(case.queue, case, decision, count, (case.site, case.article_id) in hot)
        reasons = "" if case.queue == "second" else f" {' '.join(decision.reasons)} "  # A filter would give it away.
        traits = reasons, count, is_minor(case, decision), case.flag == "audit", likeness(case)
        rows.append((*case.key, case.queue, opened, due, case.article_id, *traits, None, None))
    await bulk.upsert(connection, review_items, rows, _DERIVED)


async def close(connection: AsyncConnection, keys: Collection[Key]) -> None:
    await bulk.for_comments(connection, delete(review_items), keys)


async def opening_times(connection: AsyncConnection, keys: Collection[Key]) -> dict[Key, datetime]:
    query = select(review_items.c.site, review_items.c.comment_id, review_items.c.opened_at)
    return {(site, name): opened for site, name, opened in await bulk.fetch(connection, query, review_items, keys)}


async def reporters(connection: AsyncConnection, keys: Collection[Key]) -> dict[Key, int]:
    """How many people have reported each comment. All who gave no id count as one."""
    key = requests.c.site, requests.c.comment_id
    people = func.count(func.coalesce(requests.c.reporter_id, "").distinct()).label("people")
    query = select(*key, people).where(requests.c.kind.in_(REPORTS)).group_by(*key)
    return {(site, name): count for site, name, count in await bulk.fetch(connection, query, requests, keys)}


def likeness(case: Case) -> bytes:
    """Equal for texts of one `essence`.

    A case that must be read for itself, or whose text may be cut short, is like no other.
    """
    gist = essence(case.text or "")
    if not gist or case.unscored_floor or case.rights_holder or case.appealed or case.flag == "second":
        gist = f"\0{case.comment_id}"
    return blake2b(gist.encode(), digest_size=16).digest()
