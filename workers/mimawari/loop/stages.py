"""Take each candidate through its shadow and its canary."""

from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from mimawari.errors import Rebuff
from mimawari.events.outbound import DELIBERATE
from mimawari.policy.decide import decide
from mimawari.policy.rates import has_jumped
from mimawari.policy.site import Policy
from mimawari.store import articles, audit, brakes, history, rollouts
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.store.rollouts import Shadow, State
from mimawari.stream.batch import article_keys, scoring_inputs
from mimawari.stream.lineup import Lineup

CANARY_DECISIONS = 200
_MOST_COMPARED = 5000
_AT_ONCE = 250
_EXAMPLES = 8


async def advance(database: Database, lineup: Lineup, site: str, state: State) -> bool:
    """Whether there may be more to do at once."""
    assert state.candidate and state.shadow
    policy, shadow = await Clerk(database).policy(site), state.shadow
    if state.stage == "canary":
        decided, is_braked = await canary(database, site, state.candidate)
        is_due = decided >= CANARY_DECISIONS and not is_braked
    else:
        is_due = policy.learning.promote and state.may_advance and not is_surprising(shadow)
    if is_due:
        with suppress(Rebuff):
            await rollouts.promote(database, site, state, audit.AUTOMATION)
    if is_due or state.stage == "canary" or shadow.compared >= _MOST_COMPARED:
        return is_due
    return await _compare(database, lineup, site, state, policy)


async def _compare(database: Database, lineup: Lineup, site: str, state: State, policy: Policy) -> bool:
    """Some more comments in shadow, from the database, so that no worker waits for a candidate."""
    assert state.candidate and state.shadow
    shadow, now = state.shadow, datetime.now(UTC)
    async with database.reading() as connection:
        some, onward = await history.walk(connection, site, shadow.place, now, _AT_ONCE)
    if not (place := onward or (some and (some[-1].decision.decided_at, some[-1].case.comment_id, some[-1].case.seq))):
        return False
    some = [each for each in some if each.case.text and DELIBERATE.isdisjoint(each.decision.reasons)]
    comments = [each.case.comment() for each in some]
    inputs = scoring_inputs(comments, await articles.leads(database, article_keys(comments)))
    sides = [await lineup.assess_with(number, *inputs) for number in (state.live, state.candidate)]
    after, policy = replace(shadow, place=place), replace(policy, braked_models=frozenset[str]())
    for comment, *assessments in zip(comments, *sides, strict=True):
        old, new = (decide(replace(comment, article_id=None), each, policy, now).meant for each in assessments)
        after.compared += 1
        after.flagged = after.flagged[0] + (old != "allow"), after.flagged[1] + (new != "allow")
        after.hidden = after.hidden[0] + (old == "hide"), after.hidden[1] + (new == "hide")
        if old != new:
            after.examples = [comment.comment_id, *after.examples][:_EXAMPLES]
    await rollouts.note_shadow(database, site, state, after)
    return bool(onward)


def is_surprising(shadow: Shadow) -> bool:
    """Whether either bundle flags or hides so much more than the other that only a lead should promote it."""
    pairs = (shadow.flagged, shadow.hidden, shadow.flagged[::-1], shadow.hidden[::-1])
    return any(has_jumped(more, shadow.compared, fewer / max(1, shadow.compared)) for fewer, more in pairs)


async def canary(database: Database, site: str, number: int) -> tuple[int, bool]:
    """How many decisions it has made, and whether the brake is on it."""
    model = (await rollouts.versions(database))[number]
    is_braked = any(row.model == model for row in await brakes.engaged(database, site))
    return await brakes.decided_by(database, site, model), is_braked
