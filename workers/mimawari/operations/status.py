"""Where the work stands. Each service is asked by itself, so one that is down hides nothing of the others."""

import asyncio
from collections.abc import Awaitable, Iterator
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import func, select

from mimawari.errors import MimawariError, Outage
from mimawari.events.reserved import RESERVED_SITES
from mimawari.scoring.bundle import Bundle
from mimawari.scoring.scorer import ScoringFailed
from mimawari.settings import Settings
from mimawari.store import outbox, rollouts
from mimawari.store.database import Database
from mimawari.store.tables import dead_letters, review_items
from mimawari.stream import backlog, losses
from mimawari.stream.service import configured_scorer

Part = dict[str, Any]

WITHIN = 20
_LOSSES_SHOWN = 20


async def status(settings: Settings) -> dict[str, Part]:
    """A part that cannot be had holds only an `error`. Without Kafka, there is no part for it."""
    asked = {"kafka": _kafka(settings)} if settings.kafka else {}
    asked |= {"database": _database(settings), "model": _model(settings)}
    return dict(zip(asked, await asyncio.gather(*map(_answer, asked.values())), strict=True))


async def configured_version(settings: Settings) -> str:
    """By scoring a comment on Triton. Without one, from the bundle's folder, which builds nothing."""
    if not settings.triton:
        from mimawari.scoring.build import DEFAULT_BUNDLE

        return Bundle.open(settings.model or DEFAULT_BUNDLE).version
    scorer = configured_scorer(settings)
    try:
        (assessment,) = await scorer.score(["記事を読みました。"], [""])
    except ScoringFailed as error:
        raise Outage(f"The model fails on a known-good comment: {error}. See Triton's log.") from None
    finally:
        await scorer.close()
    return assessment.model.version


async def require_schema(database: Database) -> str:
    """Gives its version."""
    current, known = await database.schema()
    if current and current not in known:
        raise MimawariError(f"The schema is at {current}, from a newer Mimawari. Upgrade this one.")
    if current != known[-1]:
        raise MimawariError(f"The schema is at {current or 'nothing'}, not {known[-1]}. Run `mimawari migrate`.")
    return known[-1]


def lines(parts: dict[str, Part]) -> Iterator[tuple[str, str]]:
    """For a person: labels and values."""
    if "lag" in (kafka := parts.get("kafka", {})):
        yield "workers", str(kafka["workers"])
        yield "lag", f"{kafka['lag']:,} events"
        yield "oldest event", _span(kafka["oldest_event_seconds"]) if kafka["lag"] else "none waits"
        if kafka["dropped"]:
            yield "LOST", f"{kafka['dropped']:,} events are gone from Kafka, and no worker has read them"
    if "queues" in (database := parts["database"]):
        yield "outbox", f"{database['outbox_rows']:,} rows"
        yield "dead letters", f"{database['dead_letters']:,}"
        for each in database["queues"]:
            pile = f"{each['items']:,} items, the oldest {_span(each['oldest_seconds'])}"
            yield f"queue {each['site']} {each['queue']}", pile
        if not database["queues"]:
            yield "queues", "empty"
        for each in database["losses"]:
            amount = f"{each['events']:,}" if each["events"] else "an unknown number of"
            yield "LOST", f"{amount} events at {each['where']}, found {each['at']:%Y-%m-%d %H:%M} UTC"
    if "configured" in parts["model"]:
        yield "configured model", parts["model"]["configured"]
    for each in database.get("rollouts", []):
        candidate = f", with {each['candidate']} in {each['stage']}" if each["candidate"] else ""
        yield f"live model {each['site']}", (each["live"] or "the configured one") + candidate
    for name, part in parts.items():
        if "error" in part:
            yield name, part["error"]


async def _answer(asking: Awaitable[Part]) -> Part:
    try:
        return await asyncio.wait_for(asking, WITHIN)
    except TimeoutError:
        return {"error": f"No answer in {WITHIN} s."}
    except MimawariError as error:
        return {"error": str(error)}


async def _kafka(settings: Settings) -> Part:
    events, oldest, dropped, workers = await backlog.waiting(settings)
    return {"workers": workers, "lag": events, "oldest_event_seconds": round(oldest, 1), "dropped": dropped}


async def _database(settings: Settings) -> Part:
    item, now = review_items.c, datetime.now(UTC)
    piles = select(item.site, item.queue, func.count(), func.min(item.opened_at))
    piles = piles.where(item.site.not_in(RESERVED_SITES)).group_by(item.site, item.queue)
    async with Database(settings.database()) as database:
        await require_schema(database)
        ((letters,),) = await database.read(select(func.count()).where(dead_letters.c.state == "open"))
        lost = await losses.recorded(database)
        return {
            "outbox_rows": (await outbox.unsent(database))[0],
            "dead_letters": letters,
            "queues": [
                {"site": site, "queue": queue, "items": items, "oldest_seconds": round((now - oldest).total_seconds())}
                for site, queue, items, oldest in sorted(await database.read(piles))
            ],
            "rollouts": [each._asdict() for each in await rollouts.overview(database)],
            "lost_events": sum(each.events or 0 for each in lost),
            "losses": [each._asdict() for each in lost[:_LOSSES_SHOWN]],
        }


async def _model(settings: Settings) -> Part:
    return {"configured": await configured_version(settings)}


def _span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
