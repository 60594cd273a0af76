"""The cases that one transaction has locked, and the writing back of what changed."""

from collections.abc import Collection
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, Self

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Delete, Update, delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Key
from mimawari.events.outbound import Decision, message_key
from mimawari.policy.case import Case
from mimawari.store import bulk, outbox, tables

_STATE = Case.__struct_fields__[2:]
# Wherever text is kept, besides the comment's own row.
_ERASURE: list[Update | Delete] = [
    delete(tables.earlier_texts),
    update(tables.requests).values(note=None),
    update(tables.dead_letters).values(original=None),
]


class Docket:
    """Change `cases`, add decisions and texts, then `write`.

    A comment with no row yet has nothing to lock. If two transactions both add it, the primary key
    fails the later one, and `Database.transact` runs that again.
    """

    def __init__(self, connection: AsyncConnection, keys: Collection[Key], stored: dict[Key, Any]) -> None:
        self.now = datetime.now(UTC)
        self.cases = {key: Case(*stored.get(key, key)) for key in keys}
        self.decisions: list[Decision] = []
        self._connection, self._stored = connection, stored
        self._earlier: list[tuple[str, str, int, bytes, str]] = []

    @classmethod
    async def lock(cls, connection: AsyncConnection, keys: Collection[Key]) -> Self:
        locking = select(tables.comments).with_for_update()
        rows = await connection.execute(bulk.keyed(connection.dialect.name, locking, tables.comments, keys))
        return cls(connection, keys, {(row[0], row[1]): tuple(row) for row in rows})

    def keep_text(self, key: Key, revision: int, text: str) -> None:
        """Keep a text that is not the comment's current one."""
        self._earlier.append((*key, revision, blake2b(text.encode(), digest_size=8).digest(), text))

    async def write(self, reviewer: str | None = None) -> None:
        connection = self._connection
        new, changed, opened, closed, erased = [], [], [], [], []
        for key, case in self.cases.items():
            row, stored, queue, queue_before = astuple(case), self._stored.get(key), case.queue, None
            if stored is None:
                new.append(row)
            elif row != stored:
                changed.append(row)
                queue_before = Case(*stored).queue
                if case.deleted:
                    erased.append(key)
            else:
                continue
            if queue and queue != queue_before:
                opened.append((*key, queue, self.now))
            elif queue_before and not queue:
                closed.append(key)
        # In key order, so that two transactions that add the same comments wait and do not deadlock.
        await bulk.append(connection, tables.comments, sorted(new))
        await bulk.upsert(connection, tables.comments, changed, _STATE)
        await bulk.upsert(connection, tables.review_items, opened, ["queue"])
        await bulk.upsert(connection, tables.earlier_texts, [t for t in self._earlier if not self.cases[t[:2]].deleted])
        await bulk.for_comments(connection, delete(tables.review_items), closed)
        for erasing in _ERASURE:
            await bulk.for_comments(connection, erasing, erased)
        await self._publish(reviewer)

    async def _publish(self, reviewer: str | None) -> None:
        rows, messages = [], []
        for each in self.decisions:
            body, key = msgspec.json.encode(each), each.key
            rows.append(
                (*key, each.seq, each.revision, each.action, each.source, reviewer, each.decided_at, body.decode())
            )
            messages.append((message_key(key), body))
        await bulk.append(self._connection, tables.decisions, rows)
        await outbox.post(self._connection, "decisions", messages)
