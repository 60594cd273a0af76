"""Retrainings that are waiting, running or done. One runs at a time, under a lease."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Rebuff
from mimawari.learning.findings import Findings, Trial
from mimawari.store import audit, policies
from mimawari.store.database import Database, alone
from mimawari.store.tables import sites, trainings

Cause = Literal["drift", "verdicts", "asked"]
Outcome = Literal["passed", "refused", "too_few", "failed"]

LEASE = timedelta(seconds=60)
_ATTEMPTS = 3
_IS_OPEN = trainings.c.state.in_(["waiting", "running"])


class Report(Struct, omit_defaults=True):
    outcome: Outcome
    parent: str | None = None
    candidate: str | None = None
    training_set: str | None = None
    labels: int = 0
    gate: Findings | None = None
    pseudo: list[Trial] = []
    fault: str | None = None


class Run(NamedTuple):
    site: str
    asked_at: datetime
    cause: Cause
    state: Literal["waiting", "running"] | Outcome
    report: Report | None


async def latest(database: Database, site: str, limit: int) -> list[Run]:
    query = select(trainings).filter_by(site=site).order_by(trainings.c.asked_at.desc()).limit(limit)
    return list(map(_run, await database.read(query)))


async def ask(database: Database, site: str, cause: Cause, actor: str) -> None:
    """Unless one is waiting or running for the site."""

    async def work(connection: AsyncConnection) -> None:
        await policies.require(connection, site)
        await connection.execute(select(sites).filter_by(site=site).with_for_update())
        if not await connection.scalar(select(trainings.c.site).filter_by(site=site).where(_IS_OPEN)):
            await connection.execute(trainings.insert().values(_new(site, cause) | {"state": "waiting", "attempts": 0}))
            await audit.record(connection, site, actor, "training_asked", cause=cause)

    await database.transact(work)


async def claim(database: Database) -> Run | None:
    """The oldest that is waiting or was abandoned, if none is running."""

    async def work(connection: AsyncConnection) -> Run | None:
        for row in await _unleased(connection) or ():
            if row.attempts < _ATTEMPTS:
                await connection.execute(_its(row).values(_leased() | {"attempts": row.attempts + 1}))
                return _run(row)
            given_up = Report(
                "failed", fault="It was cut short, by a kill or an outage. The logs of its process say more."
            )
            await connection.execute(_its(row).values(_finished(given_up)))
        return None

    return await database.transact(work) if await database.read(select(trainings.c.site).where(_IS_OPEN)) else None


async def begin(database: Database, site: str, actor: str) -> Run:
    """For a command, which does the work itself. If it is killed, no one else takes the work up."""

    async def work(connection: AsyncConnection) -> Run:
        await policies.require(connection, site)
        if await _unleased(connection) is None:
            raise Rebuff("別の再学習が実行中です。", "Another retraining is running. Try again when it has ended.")
        row = _new(site, "asked") | _leased() | {"attempts": _ATTEMPTS}
        await audit.record(connection, site, actor, "training_asked", cause="asked")
        return _run((await connection.execute(trainings.insert().values(row).returning(trainings))).one())

    return await database.transact(work)


async def renew(database: Database, run: Run) -> None:
    await database.write(_its(run).where(_IS_OPEN).values(_leased()))


async def finish(database: Database, run: Run, report: Report) -> None:
    await database.write(_its(run).values(_finished(report)))


async def _unleased(connection: AsyncConnection) -> Sequence[Any] | None:
    """The open runs, unless another process holds one."""
    if not await alone(connection, "training"):
        return None
    rows = (await connection.execute(select(trainings).where(_IS_OPEN).order_by(trainings.c.asked_at))).all()
    return None if any(row.leased_until and row.leased_until > datetime.now(UTC) for row in rows) else rows


def _new(site: str, cause: Cause) -> dict[str, object]:
    return {"site": site, "asked_at": datetime.now(UTC), "cause": cause}


def _leased() -> dict[str, object]:
    return {"state": "running", "leased_until": datetime.now(UTC) + LEASE}


def _finished(report: Report) -> dict[str, object]:
    return {"state": report.outcome, "leased_until": None, "report": msgspec.json.encode(report).decode()}


def _its(run: Any) -> Any:
    return update(trainings).filter_by(site=run.site, asked_at=run.asked_at)


def _run(row: Any) -> Run:
    return Run(
        row.site, row.asked_at, row.cause, row.state, row.report and msgspec.json.decode(row.report, type=Report)
    )
