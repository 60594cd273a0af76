"""What drift is measured on: an even sample of a period's comments, and the verdicts given in it."""

from datetime import datetime
from math import ceil
from typing import NamedTuple

from sqlalchemy import func, select

from mimawari.events.outbound import ABUSE
from mimawari.events.text import essence, fold
from mimawari.patrol.verdicts import IS_BINDING
from mimawari.policy.case import Case
from mimawari.store import bulk, history
from mimawari.store.database import Database
from mimawari.store.history import Decided
from mimawari.store.tables import articles, comments, decisions, verdicts

SAMPLE, FEWEST = 2000, 200
_LATEST = 200_000
_MOST_VERDICTS = 5000


class Judged(NamedTuple):
    case: Case
    model: str | None
    before: str
    """Automation's action."""
    is_hidden: bool
    is_abuse: bool
    is_audit: bool


async def of_window(database: Database, site: str, start: datetime, end: datetime) -> list[Decided]:
    """Empty until there are enough."""
    sample = await first_decisions(database, site, start, end, SAMPLE, FEWEST)
    return sample if len(sample) >= FEWEST else []


async def first_decisions(
    database: Database, site: str, start: datetime, end: datetime, most: int, fewest: int = 1
) -> list[Decided]:
    """Each with its case as it stands now, if that still has its text. Empty if there are under `fewest`."""
    own = decisions.c
    period = select(own.comment_id, own.decided_at).filter_by(site=site, seq=1)
    latest = period.where(own.decided_at > start, own.decided_at <= end).order_by(own.decided_at.desc()).limit(_LATEST)
    some = latest.subquery()
    ((count,),) = await database.read(select(func.count()).select_from(some))
    if count < fewest:
        return []
    numbered = select(some.c.comment_id, func.row_number().over().label("number")).subquery()
    chosen = await database.read(select(numbered.c.comment_id).where(numbered.c.number % ceil(count / most) == 0))
    keys = [(site, name) for (name,) in chosen]
    async with database.reading() as connection:
        cases = {row.comment_id: Case(*row) for row in await bulk.fetch(connection, select(comments), comments, keys)}
        firsts = await bulk.fetch(connection, select(own.body).where(own.seq == 1), decisions, keys)
    made = (history.decode(body) for (body,) in firsts)
    return [Decided(cases[each.comment_id], each) for each in made if each.scores and cases[each.comment_id].text]


async def judged(database: Database, site: str, start: datetime, end: datetime) -> list[Judged]:
    """Verdicts on comments that were read one by one."""
    own = verdicts.c
    query = select(verdicts).filter_by(site=site, method="single").where(IS_BINDING)
    query = query.where(own.decided_at > start, own.decided_at <= end).order_by(own.decided_at.desc())
    rows = await database.read(query.limit(_MOST_VERDICTS))
    async with database.reading() as connection:
        found = await history.current(connection, {(site, row.comment_id) for row in rows})
    return [
        Judged(
            its.case,
            its.decision.model,
            row.prior_action,
            row.action == "hide",
            not ABUSE.isdisjoint(row.reasons.split()),
            row.queue == "audit",
        )
        for row in rows
        if (its := found[site, row.comment_id]).case.revision == row.revision
    ]


async def news(database: Database, cases: list[Case]) -> str:
    """The folded text of the articles that these are under."""
    keys = {(case.site, case.article_id) for case in cases if case.article_id}
    query = select(articles.c.title, func.substr(articles.c.body, 1, 3000).label("body"))
    async with database.reading() as connection:
        return fold("\n".join(text for row in await bulk.fetch(connection, query, articles, keys) for text in row))


def distinct(cases: list[Case]) -> list[Case]:
    """One of each text."""
    return list({essence(case.text): case for case in cases if case.text}.values())
