"""The brake: a site's first decisions under each new model or policy are counted, and a jump in hides is stopped."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from sqlalchemy import func, select, update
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

PROBATION = 5000
IS_ON = regimes.c.braked_at.is_not(None) & regimes.c.released_at.is_(None)
_USUAL_FROM, _FEWEST = 2000, 200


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


async def braked_models(connection: AsyncConnection, site: str, policy: str) -> frozenset[str]:
    return frozenset(await connection.scalars(select(regimes.c.model).filter_by(site=site, policy=policy).where(IS_ON)))


async def engaged(database: Database) -> list[Any]:
    """The regimes that it is on, of those that still decide: under the live policy, by a bundle that serves."""
    states, names, found = await rollouts.states(database), await rollouts.versions(database), []
    async with database.reading() as connection:
        for row in (await connection.execute(select(regimes).where(IS_ON))).all():
            state = states.get(row.site, rollouts.State())
            serving = {names.get(state.live), names.get(state.candidate) if state.stage == "canary" else ""}
            if row.model not in names.values() and None in serving:  # The configured one is whichever came last.
                lately = (each.model for each in await _latest(connection, row.site, _FEWEST))
                serving.add(next((each for each in lately if each and each not in names.values()), None))
            if row.model in serving and row.policy == (await policies.live(connection, row.site)).policy.name:
                found.append(row)
    return found


async def of_model(database: Database, site: str, model: str) -> Sequence[Any]:
    return await database.read(select(regimes).filter_by(site=site, model=model))


async def release(database: Database, site: str, actor: str) -> None:
    """The jump is intended, under the live policy. What the brake has sent to review stays there."""

    async def work(connection: AsyncConnection) -> None:
        live = (await policies.live(connection, site)).policy.name
        releasing = update(regimes).filter_by(site=site, policy=live).where(IS_ON).values(released_at=datetime.now(UTC))
        if not (rows := (await connection.execute(releasing.returning(regimes))).all()):
            raise Rebuff("ブレーキはかかっていません。", "The brake is not on.")
        for row in rows:
            await _tell(connection, row, "cleared", actor)

    await database.transact(work)


async def _latest(connection: AsyncConnection, site: str, limit: int) -> list[Decision]:
    query = select(decisions.c.body).filter_by(site=site).order_by(decisions.c.decided_at.desc()).limit(limit)
    return list(filter(_counts, map(history.decode, await connection.scalars(query))))


def _counts(decision: Decision) -> bool:
    return decision.source != "patrol" and DELIBERATE.isdisjoint(decision.reasons)


def _hides(decision: Decision) -> bool:
    return decision.meant == "hide" or "braked" in decision.reasons


def _its(regime: Regime) -> dict[str, str]:
    return dict(zip(("site", "model", "policy"), regime, strict=True))


def _is_on_probation(row: Any) -> bool:
    return row.usual is not None and row.decided < PROBATION and not row.braked_at


async def _begin(connection: AsyncConnection, regime: Regime) -> bool:
    finding = select(regimes).filter_by(**_its(regime))
    if not (await connection.execute(finding)).first():
        row = *regime, datetime.now(UTC), await _usual(connection, regime[0]), 0, 0, None, None
        await bulk.upsert(connection, regimes, [row])
    return _is_on_probation((await connection.execute(finding)).one())


async def _usual(connection: AsyncConnection, site: str) -> float | None:
    """A regime that is still in doubt sets no standard: it hands on the one that it was held to."""
    newest = select(regimes).filter_by(site=site).order_by(regimes.c.began_at.desc()).limit(1)
    if (last := (await connection.execute(newest)).first()) and (
        _is_on_probation(last) or (last.braked_at and not last.released_at)
    ):
        return float(last.usual)
    some = await _latest(connection, site, _USUAL_FROM)
    return sum(map(_hides, some)) / len(some) if len(some) >= _FEWEST else None


async def _count(connection: AsyncConnection, regime: Regime, decided: int, hidden: int) -> bool:
    its = update(regimes).filter_by(**_its(regime))
    adding = its.values(decided=regimes.c.decided + decided, hidden=regimes.c.hidden + hidden)
    row = (await connection.execute(adding.returning(regimes))).one()
    if row.braked_at or not has_jumped(row.hidden, row.decided, row.usual):
        return _is_on_probation(row)
    await connection.execute(its.values(braked_at=datetime.now(UTC)))
    await _tell(connection, row, "raised", audit.AUTOMATION)
    return False


async def _tell(connection: AsyncConnection, row: Any, state: Any, actor: str) -> None:
    """Workers follow from their next batch."""
    changes = func.coalesce(sites.c.brake_changes, 0) + 1
    await connection.execute(update(sites).filter_by(site=row.site).values(brake_changes=changes))
    shares = round(row.hidden / row.decided, 4), round(row.usual, 4)
    await alerts.post(connection, BrakeAlert(row.site, row.model, row.policy, state, *shares, datetime.now(UTC)))
    await audit.record(connection, row.site, actor, f"brake_{state}", row.model, policy=row.policy)
