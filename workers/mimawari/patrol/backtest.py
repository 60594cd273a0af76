"""Try an edited policy on last week's comments and their stored scores, before it goes live."""

import secrets
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Rebuff
from mimawari.events.outbound import Action
from mimawari.events.scores import Assessment, Model
from mimawari.policy.decide import decide
from mimawari.policy.site import Policy
from mimawari.store import history, policies
from mimawari.store.database import Database
from mimawari.store.history import Decided
from mimawari.store.tables import decisions, drafts, models

SPAN = timedelta(days=7)
KEPT = timedelta(days=1)
"""After this a draft is dropped, since its back-test is no longer of last week."""
_AT_ONCE = 2000
_EXAMPLES = 5


class Shift(Struct):
    """Comments that the draft decides otherwise, and on which patrol found the same."""

    before: Action
    after: Action
    verdict: Action | None
    count: int = 0
    examples: list[str] = []

    @property
    def is_against_patrol(self) -> bool:
        return (
            self.verdict is not None
            and self.after != self.verdict
            and (self.before == self.verdict or self.after != "review")
        )


class Findings(Struct):
    place: history.Place
    tried: int = 0
    judged: int = 0
    """Those of them that have a verdict."""
    unknown: int = 0
    """Comments left out, since the thresholds of the model that scored them are not stored."""
    shifts: list[Shift] = []


class Draft(NamedTuple):
    id: str
    site: str
    base: Policy
    policy: Policy
    author: str
    created_at: datetime
    findings: Findings
    finished: bool

    @property
    def progress(self) -> float:
        return 1 if self.finished else 1 - (self.created_at - self.findings.place[0]) / SPAN


async def begin(database: Database, site: str, author: str, base: str, policy: Policy) -> str:
    """Gives the draft's id. `base` names the policy that was edited. `advance` does the work."""
    name, now = secrets.token_hex(8), datetime.now(UTC)

    async def work(connection: AsyncConnection) -> None:
        live = policies.unchanged((await policies.live(connection, site)).policy, base)
        await connection.execute(delete(drafts).filter_by(site=site, author=author, finished=False))
        texts = (msgspec.json.encode(each).decode() for each in (live, policy, Findings((now - SPAN, "", 0))))
        row = dict(zip(("base", "body", "findings"), texts, strict=True))
        await connection.execute(
            drafts.insert().values(id=name, site=site, author=author, created_at=now, finished=False, **row)
        )

    await database.transact(work)
    return name


async def draft(database: Database, site: str, name: str) -> Draft:
    for row in await database.read(select(drafts).filter_by(site=site, id=name)):
        findings = msgspec.json.decode(row.findings, type=Findings)
        base, policy = policies.decode(row.base), policies.decode(row.body)
        return Draft(name, site, base, policy, row.author, row.created_at, findings, row.finished)
    raise Rebuff(
        "この下書きはもうありません。ポリシーを編集し直してください。", "That draft is gone. Edit the policy again."
    )


async def publish(database: Database, site: str, name: str, author: str) -> Policy:
    tried = await draft(database, site, name)
    if not tried.finished:
        raise Rebuff("バックテストがまだ終わっていません。", "The back-test has not finished.")
    return await database.transact(lambda c: policies.publish(c, site, tried.policy, tried.base.name, "edit", author))


async def advance(database: Database) -> bool:
    """Take each unfinished back-test a step further. Whether there was any."""
    unfinished = await database.read(select(drafts.c.site, drafts.c.id, drafts.c.findings).where(~drafts.c.finished))
    for site, name, so_far in unfinished:
        try:
            tried = await draft(database, site, name)
        except Rebuff:  # Its author has begun another.
            continue
        async with database.reading() as connection:
            known = {v: msgspec.json.decode(body, type=Model) for v, body in await connection.execute(select(models))}
            some, onward = await history.walk(connection, site, tried.findings.place, tried.created_at, _AT_ONCE)
        _try(tried, some, known)
        tried.findings.place = onward or tried.findings.place
        # Of two servers that take the same step, only one counts it.
        step = update(drafts).filter_by(id=name, findings=so_far, finished=False)
        await database.write(step.values(findings=msgspec.json.encode(tried.findings).decode(), finished=not onward))
    return bool(unfinished)


async def newest_model(database: Database, site: str) -> Model | None:
    """The one that the site's last decision names."""
    last = select(decisions.c.body).filter_by(site=site).order_by(decisions.c.decided_at.desc()).limit(1)
    names = [history.decode(row.body).model for row in await database.read(last)]
    rows = await database.read(select(models.c.body).where(models.c.version.in_(names)))
    return msgspec.json.decode(rows[0].body, type=Model) if rows else None


async def forget_old(database: Database) -> None:
    await database.write(delete(drafts).where(drafts.c.created_at < datetime.now(UTC) - KEPT))


def _try(tried: Draft, some: list[Decided], known: dict[str, Model]) -> None:
    findings, pair = tried.findings, (tried.base, tried.policy)
    if all(each.watch_only for each in pair):  # Or both would allow everything.
        pair = replace(tried.base, watch_only=False), replace(tried.policy, watch_only=False)
    shifts = {(each.before, each.after, each.verdict): each for each in findings.shifts}
    for case, stored in some:
        if stored.scores and stored.model not in known:
            findings.unknown += 1
            continue
        comment = case.comment()
        assessment = Assessment(stored.scores, [], known[stored.model]) if stored.scores and stored.model else None
        before, after = (decide(comment, assessment, policy, tried.created_at).action for policy in pair)
        verdict = case.action if case.source == "patrol" else None
        findings.tried += 1
        findings.judged += verdict is not None
        if before != after:
            shift = shifts.setdefault((before, after, verdict), Shift(before, after, verdict))
            shift.count += 1
            shift.examples = [case.comment_id, *shift.examples][:_EXAMPLES]
    findings.shifts = list(shifts.values())
