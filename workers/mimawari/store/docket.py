"""The cases that one transaction has locked, and the writing back of what changed."""

from collections.abc import Collection
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, Self

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Delete, Update, bindparam, delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Key
from mimawari.events.outbound import Decision, message_key
from mimawari.events.signals import Signal, Signals
from mimawari.policy.case import Case
from mimawari.store import bulk, chores, holds, items, outbox, tables

_SIGNALS_A_MESSAGE = 250
"""With the longest ids, any more could pass Kafka's default limit."""
_STATE = Case.__struct_fields__[2:]
# Wherever text, or something made from it, is kept besides the comment's own row and its review item.
_ERASURE: list[Update | Delete] = [
    delete(tables.earlier_texts),
    delete(tables.search_index),
    delete(tables.feedback),
    update(tables.requests).values(note=None),
    update(tables.verdicts).values(digest=None),
    update(tables.dead_letters).values(original=None),
]


def text_digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()


def decision_row(each: Decision, reviewer: str | None, body: bytes) -> tuple[object, ...]:
    return *each.key, each.seq, each.revision, each.action, each.source, reviewer, each.decided_at, body.decode()


class Docket:
    """Change `cases`, add decisions and texts, then `write`.

    A comment with no row yet has nothing to lock. If two transactions both add it, the primary key
    fails the later one, and `Database.transact` runs that again.
    """

    def __init__(self, connection: AsyncConnection, keys: Collection[Key], stored: dict[Key, Any]) -> None:
        self.now = datetime.now(UTC)
        self.cases = {key: Case(*stored.get(key, key)) for key in keys}
        self.decisions: list[Decision] = []
        self.signals: dict[Key, list[Signal]] = {}
        """By article."""
        self.asked: set[Key] = set()
        """Comments with a new report or appeal, which bears on their item even if the case is unchanged."""
        self.opened_at: dict[Key, datetime] = {}
        """For items that do not date from now, though their row is gone."""
        self._connection, self._stored = connection, stored
        self._earlier: list[tuple[str, str, int, bytes, str]] = []

    @classmethod
    async def lock(cls, connection: AsyncConnection, keys: Collection[Key]) -> Self:
        rows = await bulk.fetch(connection, select(tables.comments).with_for_update(), tables.comments, keys)
        return cls(connection, keys, {(row[0], row[1]): tuple(row) for row in rows})

    def keep_text(self, key: Key, revision: int, text: str) -> None:
        """Keep a text that is not the comment's current one."""
        if (purged := self.cases[key].purged_revision) is None or revision > purged:
            self._earlier.append((*key, revision, text_digest(text), text))

    def delete(self, key: Key) -> None:
        case = self.cases[key]
        if case.text is not None:  # For a hold: it may have come in this very batch.
            self.keep_text(key, case.revision, case.text)
        case.delete()

    async def write(self, reviewer: str | None = None) -> None:
        connection = self._connection
        changed: list[tuple[Any, ...]] = []
        new, reworded, waiting, were_waiting = [], [], [], set()
        erased: dict[Key, Case] = {}
        settled: dict[str, list[Key]] = {}
        for key, case in self.cases.items():
            row, stored = astuple(case), self._stored.get(key)
            if stored is None and not case.deleted and key not in self.asked:  # Nearly every case.
                new.append(row)
                reworded.append(key)
            elif row != stored or key in self.asked:
                before = Case(*stored or key)
                (changed if stored else new).append(row)
                if before.comment() != case.comment():
                    reworded.append(key)
                if before.queue:
                    were_waiting.add(key)
                if case.deleted or (case.text is None and before.text is not None):
                    erased[key] = before
                if (before.is_asked_about or key in self.asked) and not case.is_asked_about:
                    settled.setdefault("delete" if case.deleted else case.action, []).append(key)
            else:
                continue
            if case.queue:
                waiting.append(case)
        # In key order, so that two transactions that add the same comments wait and do not deadlock.
        await bulk.append(connection, tables.comments, sorted(new))
        await bulk.upsert(connection, tables.comments, changed, _STATE)
        await bulk.upsert(connection, tables.earlier_texts, [t for t in self._earlier if not self.cases[t[:2]].deleted])
        await items.close(connection, were_waiting - {case.key for case in waiting})
        opened_at = await items.opening_times(connection, were_waiting) | self.opened_at
        await items.refresh(connection, waiting, self.decisions, opened_at, self.now)
        for outcome, keys in settled.items():
            unsettled = update(tables.requests).where(tables.requests.c.settled_at.is_(None))
            await bulk.for_comments(connection, unsettled.values(settled_at=self.now, outcome=outcome), keys)
        await self._erase(erased)
        await chores.post(connection, {"index": reworded, "feed": [(*each.key, each.seq) for each in self.decisions]})
        await self._publish(reviewer)

    async def _erase(self, before: dict[Key, Case]) -> None:
        """Texts go to the comment's hold, if it has one, and from everywhere else."""
        if not before:
            return
        connection, feedback = self._connection, tables.feedback.c
        texts = [(*key, e.revision, text_digest(e.text), e.text) for key, e in before.items() if e.text is not None]
        texts += [each for each in self._earlier if each[:2] in before]
        texts += map(tuple, await bulk.fetch(connection, select(tables.earlier_texts), tables.earlier_texts, before))
        await holds.preserve(connection, before, texts)
        for erasing in _ERASURE:
            await bulk.for_comments(connection, erasing, before)
        if texts:  # Feedback need not name its comment.
            same = (feedback.site == bindparam("its_site")) & (feedback.digest == bindparam("its_digest"))
            digests = [{"its_site": site, "its_digest": digest} for site, _, _, digest, _ in texts]
            await connection.execute(delete(tables.feedback).where(same), digests)

    async def _publish(self, reviewer: str | None) -> None:
        rows, messages = [], []
        for each in self.decisions:
            body = msgspec.json.encode(each)
            rows.append(decision_row(each, reviewer, body))
            messages.append((message_key(each.key), body))
        await bulk.append(self._connection, tables.decisions, rows)
        signals = [
            (message_key(key), msgspec.json.encode(Signals(*key, some[start : start + _SIGNALS_A_MESSAGE])))
            for key, some in self.signals.items()
            for start in range(0, len(some), _SIGNALS_A_MESSAGE)
        ]
        await outbox.post_all(self._connection, {"decisions": messages, "signals": signals})
