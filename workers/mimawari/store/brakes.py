"""The brake: a site's first decisions under each new model or policy are counted, and a jump in hides is stopped."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Rebuff
from mimawari.events.alerts import BrakeAlert
from mimawari.events.outbound import DELIBERATE, Decision
from mimawari.events.reserved import RESERVED_SITES
from mimawari.policy.rates import has_jumped
from mimawari.store import alerts, audit, bulk, history, policies, rollouts
from mimawari.store.database import Database
from mimawari.store.tables import decisions, regimes, sites

Regime = tuple[str, str, str]
"""A site, a bundle's version and a policy's name."""

_PROBATION = 5000
_USUAL_FROM, _FEWEST = 2000, 200
_IN_DOUBT = timedelta(days=1)
_OWN, _OTHER = regimes.c, regimes.alias().c
_IS_ON = _OWN.braked_at.is_not(None) & _OWN.released_at.is_(None)
_CAME_WITH_ITS_MODEL = ~(
    select(_OTHER.site)
    .where(_OTHER.site == _OWN.site, _OTHER.model == _OWN.model, _OTHER.began_at < _OWN.began_at)
    .correlate(regimes)
    .exists()
)


class Brake:
    """All its counts are in the database. It remembers only which regimes need no more counting."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._on_probation: dict[Regime, bool] = {}

    async def meet(self, coming: Collection[Regime]) -> None:
        """Call before deciding, while the latest decisions still show what is usual."""
        for regime in coming:
            if regime not in self._on_probation and regime[0] not in RESERVED_SITES:
                self._on_probation[regime] = await self._database.transact(partial(_begin, regime=regime))

    async def count(self, made: Sequence[Decision]) -> None:
        if not any(self._on_probation.values()):
            return
        decided, hidden = Counter[Regime](), Counter[Regime]()
        for each in made:
            if self._on_probation.get(regime := (each.site, each.model or "", each.policy)) and _counts(each):
                decided[regime] += 1
                hidden[regime] += _hides(each)
        for regime, number in decided.items():
            counting = partial(_count, regime=regime, decided=number, hidden=hidden[regime])
            self._on_probation[regime] = await self._database.transact(counting)


async def holding(connection: AsyncConnection, site: str, policy: str) -> Sequence[Any]:
    """The regimes whose brake holds under a policy. One that a new model set off holds under any."""
    query = select(regimes).filter_by(site=site).where(_IS_ON, (_OWN.policy == policy) | _CAME_WITH_ITS_MODEL)
    return (await connection.execute(query)).all()


async def engaged(database: Database, site: str | None = None) -> list[Any]:
    """Of those, the ones that hold under the live policy, on a bundle that serves."""
    states, names, found = await rollouts.states(database), await rollouts.versions(database), []
    async with database.reading() as connection:
        for each in [site] if site else list(await connection.scalars(select(_OWN.site).where(_IS_ON).distinct())):
            if rows := await holding(connection, each, (await policies.live(connection, each)).policy.name):
                state = states.get(each, rollouts.State())
                if not (live := names.get(state.live)):  # The configured bundle is whichever came last.
                    lately = [e.model for e in await _latest(connection, each, _FEWEST)]
                    live = next((model for model in lately if model and model not in names.values()), None)
                canary = names.get(state.candidate) if state.stage == "canary" else None
                found += [
                    row for row in rows if row.model in (live, canary) or (not live and row.model not in names.values())
                ]
    return found


async def decided_by(database: Database, site: str, model: str) -> int:
    """As far as they were counted."""
    return int((await database.read(select(func.sum(_OWN.decided)).filter_by(site=site, model=model)))[0][0] or 0)


async def release(database: Database, site: str, actor: str) -> None:
    """The jump is intended. What the brake has sent to review stays there."""
    await database.transact(lambda connection: policies.require(connection, site))
    if not (rows := await engaged(database, site)):
        raise Rebuff("ブレーキはかかっていません。", "The brake is not on.")
    await _end(database, rows, actor, released_at=datetime.now(UTC))


async def clear_ended(database: Database) -> None:
    """Where a rollback has ended a braked regime. If it comes back, it is on probation again."""
    rows, still = await database.read(select(regimes).where(_IS_ON)), {row[:3] for row in await engaged(database)}
    await _end(database, [e for e in rows if e[:3] not in still], audit.AUTOMATION, braked_at=None, decided=0, hidden=0)


async def _end(database: Database, rows: Sequence[Any], actor: str, **changes: object) -> None:
    async def work(connection: AsyncConnection) -> None:
        for row in rows:
            ending = update(regimes).where(_is(row[:3]), _IS_ON).values(changes)
            if await connection.scalar(ending.returning(_OWN.site)):
                await _tell(connection, row, "cleared", actor)

    if rows:
        await database.transact(work)


async def _latest(connection: AsyncConnection, site: str, limit: int) -> list[Decision]:
    query = select(decisions.c.body).filter_by(site=site, seq=1).order_by(decisions.c.decided_at.desc()).limit(limit)
    return list(filter(_counts, map(history.decode, await connection.scalars(query))))


def _counts(decision: Decision) -> bool:
    """First decisions only: a repair, or a sweep, is no sample of the traffic."""
    return decision.seq == 1 and DELIBERATE.isdisjoint(decision.reasons)


def _hides(decision: Decision) -> bool:
    return decision.meant == "hide" or "braked" in decision.reasons


def _is(regime: Regime) -> ColumnElement[bool]:
    site, model, policy = regime
    return (_OWN.site == site) & (_OWN.model == model) & (_OWN.policy == policy)


def _is_in_doubt(row: Any) -> bool:
    return bool(row.decided < _PROBATION or (row.braked_at and not row.released_at))


async def _begin(connection: AsyncConnection, regime: Regime) -> bool:
    finding = select(regimes).where(_is(regime))
    if not (await connection.execute(finding)).first():
        row = *regime, datetime.now(UTC), await _usual(connection, regime), 0, 0, None, None
        await bulk.upsert(connection, regimes, [row])
    return _is_in_doubt((await connection.execute(finding)).one())


async def _usual(connection: AsyncConnection, regime: Regime) -> float | None:
    """A new regime that is still in doubt sets no standard: it hands on the one that it was held to."""
    newest = select(regimes).filter_by(site=regime[0]).order_by(_OWN.began_at.desc()).limit(1)
    last = (await connection.execute(newest)).first()
    is_fresh = last and not last.released_at and (last.braked_at or datetime.now(UTC) - last.began_at < _IN_DOUBT)
    if last and is_fresh and last.usual is not None and _is_in_doubt(last):
        return float(last.usual)
    # Its own decisions are among the latest after a recovery.
    some = [e for e in await _latest(connection, regime[0], _USUAL_FROM) if (e.site, e.model, e.policy) != regime]
    if len(some) >= _FEWEST:
        return sum(map(_hides, some)) / len(some)
    # Watch terms have taken most of the latest comments, or the site is new.
    if last is None:
        return None
    usual: float | None = last.hidden / last.decided if last.decided >= _FEWEST else last.usual
    return usual


async def _count(connection: AsyncConnection, regime: Regime, decided: int, hidden: int) -> bool:
    adding = update(regimes).where(_is(regime)).values(decided=_OWN.decided + decided, hidden=_OWN.hidden + hidden)
    if not (row := (await connection.execute(adding.returning(regimes))).first()):  # A backup has been restored.
        return await _begin(connection, regime)
    if row.braked_at or row.usual is None or not has_jumped(row.hidden, row.decided, row.usual):
        return _is_in_doubt(row)
    await connection.execute(update(regimes).where(_is(regime)).values(braked_at=datetime.now(UTC)))
    await _tell(connection, row, "raised", audit.AUTOMATION)
    return True


async def _tell(connection: AsyncConnection, row: Any, state: Any, actor: str) -> None:
    """Workers follow from their next batch."""
    changes = func.coalesce(sites.c.brake_changes, 0) + 1
    await connection.execute(update(sites).filter_by(site=row.site).values(brake_changes=changes))
    shares = round(row.hidden / row.decided, 4), round(row.usual, 4)
    await alerts.post(connection, BrakeAlert(row.site, row.model, row.policy, state, *shares, datetime.now(UTC)))
    await audit.record(connection, row.site, actor, f"brake_{state}", row.model, policy=row.policy)
