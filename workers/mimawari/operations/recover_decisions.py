"""Take decisions and section changes back from their topics. Only the answer to a clash is published."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple, replace
from sqlalchemy import func, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Key
from mimawari.events.outbound import Decision
from mimawari.events.signals import SectionChange
from mimawari.operations import recover_cases as cases
from mimawari.operations import recover_patrol as patrol
from mimawari.policy.site import Policies
from mimawari.store import bulk, chores, history, policies, tables
from mimawari.store.docket import Docket, decision_row


class Taken(NamedTuple):
    decisions: list[Decision]
    clashes: int
    """Decisions whose `seq` the database has given to another, since a role ran on it before it was recovered."""


async def take(connection: AsyncConnection, published: Sequence[Decision], live: Policies) -> Taken:
    docket = await Docket.lock(connection, {each.key for each in published})
    histories = await history.whole(connection, docket.cases)
    new, clashes = [], 0
    for each in published:
        if stored := next((other for other in histories[each.key] if other.seq == each.seq), None):
            clashes += stored != each
        else:
            histories[each.key] = sorted([*histories[each.key], each], key=attrgetter("seq"))
            new.append(each)
    await bulk.append(connection, tables.decisions, list(map(_row, new)))
    await chores.post(connection, {"feed": [(*each.key, each.seq) for each in new]})
    await _catch_up(connection, docket, {each.key: histories[each.key] for each in new}, live)
    return Taken(new, clashes)


async def settle_clashes(connection: AsyncConnection, published: Sequence[Decision], live: Policies) -> int:
    """Where a site may show either of two decisions, give the one that prevails again, under the next `seq`."""
    docket = await Docket.lock(connection, {each.key for each in published})
    histories = await history.whole(connection, docket.cases)
    for each in published:
        current = histories[each.key][-1]
        if current.seq == each.seq and current != each and not docket.cases[each.key].deleted:
            docket.decisions.append(replace(cases.prevailing(current, each), seq=each.seq + 1, decided_at=docket.now))
            histories[each.key].append(docket.decisions[-1])
    await _catch_up(connection, docket, {each.key: histories[each.key] for each in docket.decisions}, live)
    return len(docket.decisions)


async def take_sections(connection: AsyncConnection, changes: Sequence[SectionChange]) -> int:
    """Gives how many were news."""
    sites, sections = tables.sites, tables.sections
    await policies.register(connection, {each.site for each in changes})
    found = await bulk.fetch(connection, sections.select(), sections, {(e.site, e.article_id) for e in changes})
    stored = {(row.site, row.article_id): row.seq for row in found}
    news = {(each.site, each.seq): each for each in changes if each.seq > stored.get((each.site, each.article_id), 0)}
    for each in news.values():
        await bulk.upsert(connection, sections, [astuple(each)], sections.c.keys()[2:], "seq")
        behind = update(sites).filter_by(site=each.site).where(func.coalesce(sites.c.section_changes, 0) < each.seq)
        await connection.execute(behind.values(section_changes=each.seq))
    return len(news)


async def _catch_up(
    connection: AsyncConnection, docket: Docket, histories: Mapping[Key, cases.History], live: Policies
) -> None:
    for key, its in histories.items():
        case, current = docket.cases[key], its[-1]
        if case.text and case.revision != current.revision:
            docket.keep_text(key, case.revision, case.text)
        if not case.queue:
            docket.opened_at[key] = current.decided_at
        cases.catch_up(case, its, live.of(case.site))
    judged = {key: its for key, its in histories.items() if any(each.source == "patrol" for each in its)}
    await patrol.record_verdicts(connection, judged)
    await patrol.hear(connection, docket, judged)
    await docket.write()


def _row(each: Decision) -> tuple[object, ...]:
    return decision_row(each, patrol.REVIEWER if each.source == "patrol" else None, msgspec.json.encode(each))
