"""For a breaking story: watch terms, and surge mode. Both expire, so neither can be forgotten."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import msgspec
from sqlalchemy import select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Rebuff
from mimawari.events.text import fold, one_line
from mimawari.patrol.search import Query, search
from mimawari.policy.decide import under_watch
from mimawari.policy.phrases import Phrases
from mimawari.policy.site import Policy, WatchAction
from mimawari.store import audit, history
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database, alone
from mimawari.store.docket import Docket
from mimawari.store.tables import sites, watch_terms

LOOK_BACK = timedelta(hours=24)
MOST_TERMS, LONGEST_TERM = 100, 100
_TRIAL, _MOST_HIDDEN_IN_TRIAL = 500, 50
_STRAGGLERS = timedelta(seconds=30)
"""A batch that began before a term was added may commit this much later."""
_AT_ONCE = 1000
_TERM = watch_terms.c


async def set_surge(database: Database, site: str, actor: str, lasting: timedelta | None) -> None:
    async def work(connection: AsyncConnection) -> None:
        until = datetime.now(UTC) + lasting if lasting else None
        await connection.execute(update(sites).filter_by(site=site).values(surge_until=until))
        await audit.record(connection, site, actor, "surge_started" if until else "surge_ended", until=until)

    await database.transact(work)


async def surging(database: Database, names: Sequence[str]) -> dict[str, datetime]:
    """When the surge ends, for each of these sites that is in one."""
    query = select(sites.c.site, sites.c.surge_until).where(sites.c.site.in_(names))
    return dict(map(tuple, await database.read(query.where(sites.c.surge_until > datetime.now(UTC)))))


async def terms(database: Database, site: str) -> Sequence[Any]:
    return await database.read(_in_force(site).order_by(_TERM.id.desc()))


async def add_terms(
    database: Database, site: str, actor: str, phrases: Sequence[str], action: WatchAction, lasting: timedelta
) -> None:
    """They hold for the next batch that any worker decides. `sweep` applies them to recent comments."""
    if not phrases or not all(fold(each).strip() and len(each) <= LONGEST_TERM for each in phrases):
        raise Rebuff(
            f"1 行に 1 つ、{LONGEST_TERM} 文字までの語句を入力してください。",
            f"Give one term a line, of 1 to {LONGEST_TERM} characters.",
        )
    if action == "hide":
        await _refuse_if_sweeping(database, site, phrases)

    async def work(connection: AsyncConnection) -> None:
        now = datetime.now(UTC)
        if len((await connection.execute(_in_force(site))).all()) + len(phrases) > MOST_TERMS:
            raise Rebuff(
                f"監視語句は同時に {MOST_TERMS} 件までです。", f"A site has at most {MOST_TERMS} watch terms at a time."
            )
        shared = {"site": site, "action": action, "author": actor, "created_at": now, "until": now + lasting}
        rows = [shared | {"phrase": each, "swept_to": _progress(False, (now - LOOK_BACK, "", 0))} for each in phrases]
        ids = await connection.scalars(watch_terms.insert().returning(_TERM.id), rows)
        await audit.record(connection, site, actor, "term_added", *map(str, ids), action=action, until=now + lasting)

    await database.transact(work)


async def end_term(database: Database, site: str, actor: str, term_id: int) -> None:
    """What it has flagged stays in the queue."""

    async def work(connection: AsyncConnection) -> None:
        now = datetime.now(UTC)
        ending = update(watch_terms).filter_by(site=site, id=term_id).where(_TERM.until > now)
        if await connection.scalar(ending.values(until=now, swept_to=None).returning(_TERM.id)):
            await audit.record(connection, site, actor, "term_ended", str(term_id))

    await database.transact(work)


async def sweep(database: Database, clerk: Clerk) -> bool:
    """Apply new terms to some earlier comments, and later once more to the stragglers. Whether there was any work."""
    now = datetime.now(UTC)
    for term in await database.read(select(watch_terms).where(_TERM.swept_to.is_not(None)).order_by(_TERM.id)):
        again, place = msgspec.json.decode(term.swept_to, type=tuple[bool, history.Place])
        if not again or now > term.created_at + _STRAGGLERS:
            return await _sweep_some(database, clerk, term, again, place)
    return False


async def _sweep_some(database: Database, clerk: Clerk, term: Any, again: bool, place: history.Place) -> bool:
    policy = await clerk.policy(term.site)
    if not again and not place[1]:  # The index finds the newest matches at once. The walk finds all.
        for each in await database.read(select(_TERM.phrase).filter_by(site=term.site, created_at=term.created_at)):
            hits = (await search(database, term.site, Query(f'"{each.phrase}"'), page=_AT_ONCE)).hits
            recent = [hit.decided for hit in hits if hit.decided.decision.decided_at >= place[0]]
            await database.transact(partial(_tighten, some=recent, policy=policy))

    async def work(connection: AsyncConnection) -> bool:
        if not await alone(connection, "watch terms"):
            return False
        some, onward = await history.walk(connection, term.site, place, term.created_at + _STRAGGLERS, _AT_ONCE)
        await _tighten(connection, some, policy)
        stragglers = None if again else _progress(True, (term.created_at - _STRAGGLERS, "", 0))
        progress = _progress(again, onward) if onward else stragglers
        together = update(watch_terms).filter_by(site=term.site, created_at=term.created_at, swept_to=term.swept_to)
        await connection.execute(together.values(swept_to=progress))
        return True

    return await database.transact(work)


async def _tighten(connection: AsyncConnection, some: list[history.Decided], policy: Policy) -> None:
    now = datetime.now(UTC)
    caught = [case.key for case, decision in some if under_watch(decision, case.text or "", policy, now)]
    docket = await Docket.lock(connection, caught)
    for key, (_, current) in (await history.current(connection, caught)).items():
        if decision := docket.cases[key].watch(current, policy, docket.now):
            docket.decisions.append(decision)
    await docket.write()


def _progress(again: bool, place: history.Place) -> str:
    return msgspec.json.encode((again, place)).decode()


def _in_force(site: str) -> Any:
    return select(watch_terms).filter_by(site=site).where(_TERM.until > datetime.now(UTC))


async def _refuse_if_sweeping(database: Database, site: str, phrases: Sequence[str]) -> None:
    """A slip, such as a single particle, would hide a day's comments."""
    matcher, newest = Phrases(phrases, []), (await search(database, site, Query(), page=_TRIAL)).hits
    matched = sum(bool(matcher.blocked(fold(one_line(hit.decided.case.text or "")))) for hit in newest)
    if matched > _MOST_HIDDEN_IN_TRIAL:
        raise Rebuff(
            f"最新 {len(newest)} 件のうち {matched} 件が非表示になります。語句を絞るか、確認に回してください。",
            f"That would hide {matched} of the newest {len(newest)} comments. Narrow the terms, or choose review.",
        )
