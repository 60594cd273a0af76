"""Which bundle serves each site, and which is on its way. Each change is audited, and published as an alert."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Rebuff
from mimawari.events.alerts import ModelChange, Stage
from mimawari.events.scores import CONFIGURED
from mimawari.store import alerts, audit, bulk, policies
from mimawari.store.database import Database
from mimawari.store.history import Place
from mimawari.store.tables import bundles, rollouts

SHADOW_COMMENTS = 500
_EARLIER = 20


class Shadow(Struct):
    """A candidate beside the live bundle, on the comments that have come since it entered."""

    place: Place
    compared: int = 0
    flagged: tuple[int, int] = (0, 0)
    hidden: tuple[int, int] = (0, 0)
    """Each by the live bundle, and by the candidate."""
    examples: list[str] = []
    """Some comments that they decide differently."""


class State(Struct):
    """By numbers in the registry."""

    live: int = CONFIGURED
    earlier: list[int] = []
    """What rollbacks go back to, from the end."""
    candidate: int | None = None
    stage: Stage | None = None
    shadow: Shadow | None = None

    @property
    def may_advance(self) -> bool:
        return self.shadow is not None and self.shadow.compared >= SHADOW_COMMENTS


class Rollout(NamedTuple):
    """By versions. A `live` of None is the configured bundle."""

    site: str
    live: str | None
    candidate: str | None
    stage: Stage | None


_decode = msgspec.json.Decoder(State).decode


async def states(database: Database) -> dict[str, State]:
    """Of the sites that have had a candidate."""
    return {site: _decode(body) for site, body in await database.read(select(rollouts).order_by(rollouts.c.site))}


async def state(database: Database, site: str) -> State:
    return next((_decode(row.body) for row in await database.read(select(rollouts).filter_by(site=site))), State())


async def versions(database: Database) -> dict[int | None, str]:
    return dict(map(tuple, await database.read(select(bundles.c.number, bundles.c.version))))


async def overview(database: Database) -> list[Rollout]:
    found, names = await states(database), await versions(database)
    return [Rollout(site, names.get(e.live), names.get(e.candidate), e.stage) for site, e in found.items()]


async def in_use(database: Database) -> set[int]:
    """The registry's bundles that must be ready to serve. That includes the one that a rollback would bring back."""
    every = (await states(database)).values()
    return {n for each in every for n in (each.live, each.candidate, *each.earlier[-1:]) if n and n != CONFIGURED}


async def enter(database: Database, site: str, number: int, against: int, actor: str) -> None:
    """Start a bundle's shadow, in place of any other in shadow. It has passed the gate `against` the live one."""

    async def work(connection: AsyncConnection) -> None:
        now = await _lock(connection, site)
        if now.live != against or now.stage == "canary" or number == now.live:
            raise _moved()
        if now.candidate not in (None, number):
            await _tell(connection, site, now.candidate, "withdrawn", actor)
        now.candidate, now.stage, now.shadow = number, "shadow", Shadow((datetime.now(UTC), "", 0))
        await _save(connection, site, now)
        await _tell(connection, site, number, "shadow", actor)

    await database.transact(work)


async def note_shadow(database: Database, site: str, before: State, after: Shadow) -> None:
    """Of two that take the same step, only one counts it."""

    async def work(connection: AsyncConnection) -> None:
        if (now := await _lock(connection, site)) == before:
            now.shadow = after
            await _save(connection, site, now)

    await database.transact(work)


async def promote(database: Database, site: str, seen: State, actor: str) -> State:
    """Take the candidate a stage on from where it was `seen`: from shadow to canary, or from canary to live."""

    async def work(connection: AsyncConnection) -> State:
        now = await _unmoved(connection, site, seen)
        if not now.candidate:
            raise Rebuff("候補のモデルがありません。", "There is no candidate to promote.")
        if not now.may_advance:
            raise Rebuff(
                f"シャドー運用で {SHADOW_COMMENTS} 件を比べ終えるまでお待ちください。",
                f"The candidate has not yet been compared on {SHADOW_COMMENTS} comments in shadow.",
            )
        if now.stage == "canary":
            return await _put_live(connection, site, now, now.candidate, actor)
        now.stage = "canary"
        await _save(connection, site, now)
        await _tell(connection, site, now.candidate, "canary", actor)
        return now

    return await database.transact(work)


async def roll_back(database: Database, site: str, seen: State, actor: str, *, candidate: bool = False) -> State:
    """Bring back the bundle before the live one, which also withdraws any `candidate`; or only withdraw that."""

    async def work(connection: AsyncConnection) -> State:
        now = await _unmoved(connection, site, seen)
        if not (now.candidate if candidate else now.earlier):
            raise Rebuff("戻すものがありません。", "There is nothing to withdraw or go back to.")
        if now.candidate:
            await _tell(connection, site, now.candidate, "withdrawn", actor)
        back = State(now.live, now.earlier) if candidate else State(now.earlier[-1], now.earlier[:-1])
        await _save(connection, site, back)
        if not candidate:
            await _tell(connection, site, back.live, "live", actor, act="model_rollback")
        return back

    return await database.transact(work)


async def put_live(database: Database, site: str, number: int | None, actor: str) -> None:
    """Past every stage. None is the configured bundle. Work pauses until the bundle is served."""

    async def work(connection: AsyncConnection) -> None:
        await _put_live(connection, site, await _lock(connection, site), number or CONFIGURED, actor)

    await database.transact(work)


async def _put_live(connection: AsyncConnection, site: str, now: State, number: int, actor: str) -> State:
    after = State(number, [*now.earlier, now.live][-_EARLIER:] if number != now.live else now.earlier)
    await _save(connection, site, after)
    await _tell(connection, site, number, "live", actor)
    return after


async def _lock(connection: AsyncConnection, site: str) -> State:
    await policies.register(connection, [site])
    await bulk.upsert(connection, rollouts, [(site, "{}")])
    return _decode((await connection.execute(select(rollouts).filter_by(site=site).with_for_update())).one().body)


async def _unmoved(connection: AsyncConnection, site: str, seen: State) -> State:
    now = await _lock(connection, site)
    if (now.live, now.candidate, now.stage) != (seen.live, seen.candidate, seen.stage):
        raise _moved()
    return now


def _moved() -> Rebuff:
    return Rebuff(
        "その間にモデルの状態が変わりました。もう一度確認してください。",
        "The roll-out has moved meanwhile. Look again.",
    )


async def _save(connection: AsyncConnection, site: str, now: State) -> None:
    await connection.execute(update(rollouts).filter_by(site=site).values(body=msgspec.json.encode(now).decode()))


async def _tell(connection: AsyncConnection, site: str, number: int | None, to: Any, actor: str, act: str = "") -> None:
    version = await connection.scalar(select(bundles.c.version).filter_by(number=number))
    await alerts.post(connection, ModelChange(site, version, to, datetime.now(UTC)))
    await audit.record(connection, site, actor, act or f"model_{to}", version)
