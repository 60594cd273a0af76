"""Decide again, by the live model and policy, what another model or policy decided. Verdicts stand."""

from collections import Counter
from collections.abc import Callable
from copy import copy
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import MimawariError
from mimawari.events.inbound import EPOCH, Key
from mimawari.events.outbound import Action, Decision
from mimawari.events.scores import Assessment
from mimawari.policy.site import Policy
from mimawari.store import articles, audit, bulk, history, policies
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.store.docket import Docket
from mimawari.store.history import Decided
from mimawari.store.tables import earlier_texts, regimes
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

    def covers(self, decision: Decision) -> bool:
        return self.model in (None, decision.model) and self.policy in (None, decision.policy)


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
    place: history.Place | None = scope.since or await _beginning(database, scope), "", 0
    while place:
        async with database.reading() as connection:
            found, place = await history.walk(connection, scope.site, place, min(scope.until or now, now), _AT_ONCE)
            bases = await _bases(connection, found)
        found = [each for each in found if scope.covers(each.decision) or scope.covers(bases[each.case.key])]
        some = [each for each in found if each.case.may_rejudge(bases[each.case.key])]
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


async def _beginning(database: Database, scope: Scope) -> datetime:
    """A little before the site first met that model or policy, if that is known."""
    named = {name: value for name in ("site", "model", "policy") if (value := getattr(scope, name))}
    ((began,),) = await database.read(select(func.min(regimes.c.began_at)).filter_by(**named))
    return began - timedelta(hours=1) if began and len(named) > 1 else EPOCH


async def _bases(connection: AsyncConnection, found: list[Decided]) -> dict[Key, Decision]:
    """The decision that each rests on: itself, or an earlier one on the same text that a late article let stand."""
    bases = {each.case.key: each.decision for each in found}
    held = [key for key, each in bases.items() if "held" in each.reasons]
    texts = earlier_texts.c
    reworded = await bulk.fetch(connection, select(texts.site, texts.comment_id, texts.revision), earlier_texts, held)
    for key, past in (await history.whole(connection, held)).items():
        same = [each for each in past if each.revision == bases[key].revision and "held" not in each.reasons]
        if same and (*key, same[-1].revision) not in map(tuple, reworded):
            bases[key] = same[-1]
    return bases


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
