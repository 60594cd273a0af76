"""Go over the events again without scoring: find the texts that were decided, and apply deletes and requests."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from aiokafka import ConsumerRecord
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import EPOCH, Appeal, Delete, Key, Report
from mimawari.events.outbound import DeadLetter, Decision
from mimawari.operations import recover_cases as cases
from mimawari.operations import recover_patrol as patrol
from mimawari.policy.case import Scored
from mimawari.store import articles, bulk, dead_letters, history, tables
from mimawari.store.comments import Returned, Work, key_of, request_row, without_deleted_text
from mimawari.store.database import Database
from mimawari.store.docket import Docket
from mimawari.stream.batch import Batch


class Found(NamedTuple):
    counts: Counter[str]
    news: list[int]
    """The offsets of the comments that the database had not taken."""
    undecided: list[int]
    """Those of them that are left to the workers."""
    clock: datetime


class Replay:
    """One partition's events, in order."""

    def __init__(self, database: Database, topic_prefix: str, committed: int) -> None:
        self._database, self._prefix, self._committed = database, topic_prefix, committed
        self._clock = EPOCH
        """When the last comment so far was decided. No later event was stored before then."""

    async def take(self, records: Sequence[ConsumerRecord]) -> Found:
        batches = [Batch([record], self._prefix) for record in records]
        if stories := [article for batch in batches for article in batch.articles]:
            await articles.save(self._database, stories)
        events = [
            (record, entry)
            for record, batch in zip(records, batches, strict=True)
            for outer in batch.entries([None] * len(batch.comments))
            if (entry := outer.entry if isinstance(outer, Returned) else outer)
        ]
        found = await self._database.transact(lambda connection: self._apply(connection, events))
        self._clock = found.clock
        return found

    async def _apply(self, connection: AsyncConnection, events: Sequence[tuple[ConsumerRecord, Work]]) -> Found:
        docket = await Docket.lock(connection, {key for _, entry in events if (key := key_of(entry))})
        histories, rivals = await history.whole(connection, docket.cases), await _rivals(connection, docket)
        counts, news, undecided, clock = Counter[str](), [], [], self._clock
        asked: list[tuple[Report | Appeal, datetime]] = []
        letters: list[DeadLetter] = []
        for record, entry in events:
            # Past the committed offset it may never have been read, and then no verdict has answered it.
            sent_at = datetime.fromtimestamp(max(0, min(record.timestamp / 1000, docket.now.timestamp())), UTC)
            read_at = max(clock, sent_at) if record.offset < self._committed else docket.now
            if isinstance(entry, Scored):
                case, its = docket.cases[entry.comment.key], histories[entry.comment.key]
                if entry.refusal and entry.letter:
                    letters.append(entry.letter)
                if case.deleted or cases.is_known(case, entry):
                    continue
                if first := cases.decided_by(case, entry, its, rivals[case.key, entry.comment.revision], read_at):
                    _adopt(docket, entry, first, its, rivals)
                    clock = max(clock, first.decided_at) if first.seq == 1 else clock
                    counts["texts"] += 1
                elif entry.names_revision and entry.comment.revision < case.revision:
                    docket.keep_text(case.key, entry.comment.revision, entry.comment.text)
                    continue
                else:
                    undecided.append(record.offset)
                news.append(record.offset)
            elif isinstance(entry, Delete):
                counts["deletes"] += not docket.cases[entry.key].deleted
                docket.delete(entry.key)
            elif isinstance(entry, DeadLetter):
                letters.append(entry)
            else:
                asked.append((entry, read_at))
        counts["requests"] = await _file(connection, docket, asked)
        await patrol.hear(connection, docket, {key: histories[key] for key in docket.asked})
        await docket.write()
        counts["letters"] = len(await dead_letters.file(connection, without_deleted_text(letters, docket), ()))
        return Found(counts, news, undecided, clock)


async def _rivals(connection: AsyncConnection, docket: Docket) -> Counter[tuple[Key, int]]:
    """How many texts each revision has had."""
    table = tables.earlier_texts
    query = select(table.c.site, table.c.comment_id, table.c.revision).where(table.c.text != "")
    counts = Counter((row[:2], row.revision) for row in await bulk.fetch(connection, query, table, docket.cases))
    counts.update((key, case.revision) for key, case in docket.cases.items() if case.seq and not cases.lacks_text(case))
    return counts


def _adopt(
    docket: Docket, scored: Scored, first: Decision, its: cases.History, rivals: Counter[tuple[Key, int]]
) -> None:
    comment = scored.comment
    case = docket.cases[comment.key]
    before = case.text
    cases.adopt(case, scored, first, its)
    if first.revision != case.revision and comment.text:
        docket.keep_text(case.key, first.revision, comment.text)
    elif before and before != case.text:
        docket.keep_text(case.key, case.revision, before)
    rivals[case.key, first.revision] += bool(comment.text or not scored.refusal)


async def _file(connection: AsyncConnection, docket: Docket, asked: Sequence[tuple[Report | Appeal, datetime]]) -> int:
    """Store the requests under the time that they first came. Gives how many were new."""
    rows = [request_row(each, read_at) for each, read_at in asked if not docket.cases[each.key].deleted]
    if not rows:
        return 0
    inserting = bulk.insertion(connection, tables.requests).on_conflict_do_nothing()
    new = (
        await connection.execute(inserting.returning(tables.requests.c.site, tables.requests.c.comment_id), rows)
    ).all()
    docket.asked.update((site, name) for site, name in new)
    return len(new)
