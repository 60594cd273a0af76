"""Threads in the database. A thread commits with its alerts, so a crash or a rebalance repeats and loses none."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Key
from mimawari.events.signals import FlameAlert, Signal, Signals
from mimawari.store import alerts, bulk, items, outbox, policies, sections
from mimawari.store.database import Database
from mimawari.store.docket import Docket
from mimawari.store.tables import articles, attention, review_items, threads
from mimawari.stream import metrics
from mimawari.watch.risk import IDLE
from mimawari.watch.thread import ATTENTION_MINUTES, Attention, Point, Thread

_decode = msgspec.msgpack.Decoder(Thread).decode
_EXPIRED_AT_ONCE = 200
_MOST_MOVED = 1000

Change = tuple[Key, bool, Point]


async def observe(database: Database, messages: Sequence[Signals]) -> list[FlameAlert]:
    return await database.transact(lambda connection: _observe(connection, messages))


async def observe_outbox(database: Database) -> bool:
    """Without Kafka: take the signals from the outbox, and drop the rest. Whether there were any."""

    async def work(connection: AsyncConnection) -> bool:
        parcels = await outbox.take_unwanted(connection)
        values = (value for parcel in parcels if parcel.topic == "signals" for _, value in parcel.messages)
        await _observe(connection, [msgspec.json.decode(value, type=Signals) for value in values])
        return bool(parcels)

    return await database.transact(work)


async def _observe(connection: AsyncConnection, messages: Sequence[Signals]) -> list[FlameAlert]:
    """Safe to repeat. Two transactions that both start a thread race on its key, and the loser runs again."""
    now, by_article = datetime.now(UTC), dict[Key, list[Signal]]()
    for each in messages:
        by_article.setdefault((each.site, each.article_id), []).extend(each.comments)
    locking = select(threads.c.site, threads.c.article_id, threads.c.state).with_for_update()
    stored = {row[:2]: _decode(row.state) for row in await bulk.fetch(connection, locking, threads, by_article)}
    grown: dict[str, dict[Key, Thread]] = {}
    counts = Counter[tuple[str, int]]()
    for key in sorted(by_article):
        thread = stored.get(key) or Thread()
        too_late, admitted = thread.too_late, thread.admit(by_article[key])
        metrics.LATE_SIGNALS.inc(thread.too_late - too_late)
        if admitted:
            grown.setdefault(key[0], {})[key] = thread
            counts.update({(key[0], minute): count for minute, count in admitted.items()})
    await _count(connection, counts, now)

    changes: list[Change] = []
    rows = []
    for site, its in grown.items():
        since = min(thread.first_unread_minute() for thread in its.values()) - ATTENTION_MINUTES
        recent = select(attention.c.minute, attention.c.comments).where(
            attention.c.site == site, attention.c.minute >= since
        )
        whole_site = Attention(dict(map(tuple, await connection.execute(recent))))
        for key, thread in its.items():
            changes += [(key, *change) for change in thread.read(whole_site)]
            rows.append(
                (*key, thread.comments, thread.latest().risk, thread.is_hot, now, msgspec.msgpack.encode(thread))
            )
    await bulk.append(connection, threads, [row for row in rows if row[:2] not in stored])
    await bulk.upsert(connection, threads, [row for row in rows if row[:2] in stored], threads.c.keys()[2:])
    return await _act(connection, changes, now)


async def expire(database: Database) -> bool:
    """Forget idle threads, and clear their alerts. Whether there may be more."""

    async def work(connection: AsyncConnection) -> bool:
        now = datetime.now(UTC)
        limit = now - timedelta(seconds=IDLE)
        idle = (
            select(threads)
            .where(threads.c.updated_at < limit)
            .limit(_EXPIRED_AT_ONCE)
            .with_for_update(skip_locked=True)
        )
        rows = (await connection.execute(idle)).all()
        for row in rows:
            await connection.execute(delete(threads).filter_by(site=row.site, article_id=row.article_id))
        await _act(
            connection, [(row[:2], False, Point(now.timestamp(), 0, 0, 0, 0, 0)) for row in rows if row.is_hot], now
        )
        await connection.execute(delete(attention).where(attention.c.updated_at < limit))
        return len(rows) == _EXPIRED_AT_ONCE

    return await database.transact(work)


async def hottest(database: Database, sites: Sequence[str], limit: int) -> list[tuple[Any, Thread]]:
    """Rows with their article's title."""
    its = (articles.c[name] == threads.c[name] for name in ("site", "article_id"))
    query = select(threads, select(articles.c.title).where(*its).scalar_subquery().label("title"))
    query = query.where(threads.c.site.in_(sites)).order_by(threads.c.is_hot.desc(), threads.c.risk.desc())
    return [(row, _decode(row.state)) for row in await database.read(query.limit(limit))]


async def find(database: Database, key: Key) -> Thread | None:
    rows = await database.read(select(threads.c.state).filter_by(site=key[0], article_id=key[1]))
    return _decode(rows[0].state) if rows else None


async def _count(connection: AsyncConnection, counts: Counter[tuple[str, int]], now: datetime) -> None:
    if counts:
        adding = bulk.insertion(connection, attention)
        more = {"comments": attention.c.comments + adding.excluded.comments, "updated_at": now}
        rows = [
            {"site": site, "minute": minute, "comments": n, "updated_at": now}
            for (site, minute), n in sorted(counts.items())
        ]
        await connection.execute(adding.on_conflict_do_update(index_elements=["site", "minute"], set_=more), rows)


async def _act(connection: AsyncConnection, changes: Sequence[Change], now: datetime) -> list[FlameAlert]:
    """Publish the alerts, move the articles' items in the queues, and close sections where the policy says so."""
    made = [
        FlameAlert(
            *key,
            "raised" if is_hot else "cleared",
            point.risk,
            point.factors,
            point.moment,
            now + timedelta(microseconds=n),
        )
        for n, (key, is_hot, point) in enumerate(changes)
    ]
    await alerts.post(connection, *made)
    for (site, article_id), is_hot in {key: is_hot for key, is_hot, _ in changes}.items():
        waiting = select(review_items.c.site, review_items.c.comment_id).filter_by(site=site, article_id=article_id)
        docket = await Docket.lock(
            connection,
            list(map(tuple, await connection.execute(waiting.order_by(review_items.c.due).limit(_MOST_MOVED)))),
        )
        cases = [case for case in docket.cases.values() if case.queue]
        await items.refresh(connection, cases, [], await items.opening_times(connection, docket.cases), now)
        if is_hot and (policy := (await policies.live(connection, site)).policy).close_flames and not policy.watch_only:
            await sections.change(connection, site, article_id, "closed", None)
    return made
