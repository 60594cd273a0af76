"""Reviewers who give verdicts as the console does, and note each one that they are told is recorded."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count

from sqlalchemy import select

from mimawari.access.staff import Staff
from mimawari.drill.evidence import Given
from mimawari.drill.traffic import SITE
from mimawari.errors import Outage
from mimawari.patrol.verdicts import Verdict, judge
from mimawari.policy.site import DEFAULT_POLICY
from mimawari.policy.verdict import Conflict, Finding, Ticket
from mimawari.store.database import Database
from mimawari.store.tables import comments, review_items

_PACE = 0.05
_FINDINGS: tuple[Finding, ...] = "allow", "hide"
_ITEM = review_items.c
# The newest items, whose comments are still being edited and deleted.
_NEWEST = (
    select(_ITEM.site, _ITEM.comment_id)
    .where(_ITEM.queue != "second")
    .order_by(_ITEM.opened_at.desc())
    .limit(5)
    .subquery()
)
_CASES = select(comments).join(
    _NEWEST, (_NEWEST.c.site == comments.c.site) & (_NEWEST.c.comment_id == comments.c.comment_id)
)


class Patrol:
    def __init__(self, seed: int) -> None:
        self.given: list[Given] = []
        self._draw, self._names = random.Random(seed), count()

    @asynccontextmanager
    async def on_duty(self, database: Database) -> AsyncIterator[None]:
        off = asyncio.Event()

        async def work() -> None:
            while not off.is_set():
                with suppress(Outage):
                    await self.review(database)
                await asyncio.sleep(_PACE)

        working = asyncio.create_task(work())
        try:
            yield
        finally:
            off.set()
            await working

    async def review(self, database: Database) -> None:
        for case in await database.read(_CASES):
            await asyncio.sleep(_PACE)
            staff = Staff(f"reviewer-{next(self._names)}", {SITE: "lead"})  # An appeal needs someone new.
            ticket = Ticket(case.comment_id, case.seq, case.turn)
            verdict = Verdict(site=SITE, tickets=[ticket], action=self._draw.choice(_FINDINGS))
            with suppress(Conflict):
                (made,) = (await judge(database, staff, verdict, DEFAULT_POLICY)).decisions
                heard = case.appealed or case.rights_holder
                self.given.append(Given(case.comment_id, made.seq, made.revision, made.action, case.text, heard))
