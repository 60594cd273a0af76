"""Decide again, by the live model and policy, what another model or policy decided. Verdicts stand."""

from collections import Counter
from collections.abc import Callable
from copy import copy
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import MimawariError
from mimawari.events.outbound import Action
from mimawari.events.scores import Assessment
from mimawari.policy.site import Policy
from mimawari.store import articles, audit, history, policies
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.store.docket import Docket
from mimawari.store.history import Decided
from mimawari.stream.batch import article_keys, scoring_inputs
from mimawari.stream.lineup import Lineup

_AT_ONCE = 500
_EXAMPLES = 5


class Scope(NamedTuple):
    """Of the comments' current decisions."""

    site: str
    model: str | None
    policy: str | None
    since: datetime | None
    until: datetime | None


class Repair:
    def __init__(self) -> None:
        self.tried = self.left_alone = 0
        self.shifts = Counter[tuple[Action, Action]]()
        self.examples: dict[tuple[Action, Action], list[str]] = {}

    def add(self, before: Action, after: Action, comment_id: str) -> None:
        self.shifts[before, after] += 1
        self.examples[before, after] = [*self.examples.get((before, after), []), comment_id][:_EXAMPLES]


async def rejudge(
    database: Database, lineup: Lineup, scope: Scope, apply: bool, progress: Callable[[Repair], None] = lambda _: None
) -> Repair:
    """Without `apply`, only count. An interrupted repair can be run again, since what it has mended changes no more."""
    if not any(scope[1:]):
        raise MimawariError("Say which decisions: by --model, --policy, --since or --until.")
    clerk, repair, now = Clerk(database), Repair(), datetime.now(UTC)
    await database.transact(lambda connection: policies.require(connection, scope.site))
    place: history.Place | None = scope.since or datetime.fromtimestamp(0, UTC), "", 0
    while place:
        async with database.reading() as connection:
            found, place = await history.walk(connection, scope.site, place, min(scope.until or now, now), _AT_ONCE)
        found = [
            e for e in found if scope.model in (None, e.decision.model) and scope.policy in (None, e.decision.policy)
        ]
        some = [each for each in found if each.case.may_rejudge(each.decision)]
        comments = [each.case.comment() for each in some]
        inputs = scoring_inputs(comments, await articles.leads(database, article_keys(comments)))
        assessed = await lineup.assess([(scope.site, "")] * len(some), *inputs)
        pairs = [(each, its) for each, its in zip(some, assessed, strict=True) if its]
        policy = await clerk.policy(scope.site)
        shifts = [
            (each, its, new.meant)
            for each, its in pairs
            if (new := copy(each.case).rejudge(each.decision, its, policy, now))
        ]
        if apply and shifts:
            await clerk.note(its.model for _, its, _ in shifts)
            shifts = await database.transact(partial(_mend, shifts=shifts, policy=policy, scope=scope))
        repair.tried, repair.left_alone = repair.tried + len(pairs), repair.left_alone + len(found) - len(pairs)
        for each, _, action in shifts:
            repair.add(each.decision.meant, action, each.case.comment_id)
        progress(repair)
    return repair


_Shift = tuple[Decided, Assessment, Action]


async def _mend(connection: AsyncConnection, shifts: list[_Shift], policy: Policy, scope: Scope) -> list[_Shift]:
    """Those that have not been decided anew since they were read."""
    docket, done = await Docket.lock(connection, [each.case.key for each, _, _ in shifts]), []
    for shift in shifts:
        (seen, current), assessment, _ = shift
        case = docket.cases[seen.key]
        if case.seq == seen.seq and (decision := case.rejudge(current, assessment, policy, docket.now)):
            docket.decisions.append(decision)
            done.append(shift)
    await docket.write()
    await audit.record(connection, scope.site, audit.OPERATOR, "rejudged", comments=len(done), **_named(scope))
    return done


def _named(scope: Scope) -> dict[str, object]:
    return {name: value for name, value in scope._asdict().items() if name != "site"}
