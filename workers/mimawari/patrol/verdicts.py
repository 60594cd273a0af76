"""Record verdicts, and undo them. Each commits with its decision, its label and its entry in the audit log."""

import secrets
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import func, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.access.staff import Forbidden, Staff
from mimawari.errors import Rebuff
from mimawari.events.inbound import Key
from mimawari.events.outbound import Decision, Reason
from mimawari.patrol import claims
from mimawari.policy import verdict
from mimawari.policy.case import Case
from mimawari.policy.decide import is_drawn
from mimawari.policy.site import Policy
from mimawari.policy.verdict import Conflict, Finding, Standing, Ticket
from mimawari.store import audit, bulk, history, items
from mimawari.store.database import Database
from mimawari.store.docket import Docket, text_digest
from mimawari.store.tables import requests, review_items, roles, verdicts

MOST_AT_ONCE = 500
IS_BINDING = claims.IS_FINDING & (verdicts.c.method != "blind") & verdicts.c.overruled_by.is_(None)
"""True of patrol's last word on each text."""
_A_SHIFT = timedelta(hours=12)

Method = Literal["single", "blind", "group", "bulk"]
"""Whether the reviewer read this comment, read it without seeing the first verdict, read a copy, or read a list."""


class Verdict(Struct, frozen=True, kw_only=True):
    site: str
    tickets: list[Ticket]
    action: Finding | Literal["escalate"]
    reasons: list[Reason] = []
    method: Method = "single"
    note: str = ""
    """For the lead, with an escalation."""
    seconds: int | None = None
    """How long the comment was on the screen."""


class Deed(NamedTuple):
    """One act on one or many comments, which is undone as a whole."""

    id: str
    done: list[Key]
    conflicts: int
    decisions: list[Decision]


async def judge(database: Database, staff: Staff, given: Verdict, policy: Policy) -> Deed:
    """Comments that conflict are left as they are. Raises the first `Conflict` if all do."""
    staff.require("reviewer", given.site)
    tickets = {(given.site, ticket.comment_id): ticket for ticket in given.tickets}
    if not 0 < len(tickets) <= MOST_AT_ONCE:
        raise Rebuff(f"1〜{MOST_AT_ONCE} 件のコメントを選んでください。", f"Choose 1 to {MOST_AT_ONCE} comments.")
    if given.action == "escalate" and not given.note.strip():
        raise Rebuff("リードへのメモを書いてください。", "Write a note for the lead.")

    async def work(connection: AsyncConnection) -> Deed:
        docket, deed = await Docket.lock(connection, tickets), secrets.token_hex(8)
        waiting = await bulk.fetch(connection, select(review_items).with_for_update(), review_items, tickets)
        open_items, histories = {row[:2]: row for row in waiting}, await history.whole(connection, tickets)
        judges = await _judges(connection, docket)
        rows, conflicts = {}, []
        for key, ticket in tickets.items():
            case, item = docket.cases[key], open_items.get(key)
            try:
                verdict.check(case, ticket)
                _check_hands(case, item, staff, given, staff.name in judges.get(key, ()), docket.now)
                if given.action == "escalate" and case.appealed:
                    await _check_lead(connection, given.site, judges.get(key, ()))
            except Conflict as conflict:
                conflicts.append(conflict)
                continue
            before = _before(
                case, item, histories[key][-1] if given.method == "blind" else verdict.last_automatic(histories[key])
            )
            reasons = _apply(docket, case, item, given, histories[key], policy)
            rows[key] = before | {"seq": case.seq, "turn": case.turn, "reasons": " ".join(reasons)}
        if not rows:
            raise conflicts[0]
        await items.close(connection, rows)  # With their claims. Those that stay open are written anew.
        await docket.write(staff.name)
        if docket.decisions:
            for key in (key for key in rows if key in judges):
                earlier = update(verdicts).filter_by(site=key[0], comment_id=key[1], digest=rows[key]["digest"])
                await connection.execute(earlier.where(IS_BINDING).values(overruled_by=deed))
        await _record(connection, docket, rows, deed, staff.name, given)
        return Deed(deed, list(rows), len(conflicts), docket.decisions)

    return await database.transact(work)


async def undo(database: Database, staff: Staff, site: str, deed: str) -> Deed:
    """For one's own deed, or as a lead anyone's. Comments that have changed since are left as they are."""
    staff.require("reviewer", site)
    its = (verdicts.c.deed == deed) & (verdicts.c.site == site) & ~verdicts.c.undone

    async def work(connection: AsyncConnection) -> Deed:
        rows = {(site, row.comment_id): row for row in await connection.execute(select(verdicts).where(its))}
        if any(row.reviewer != staff.name for row in rows.values()) and not staff.may("lead", site):
            raise Forbidden
        docket, histories = await Docket.lock(connection, rows), await history.whole(connection, rows)
        reported_at = await _last_reports(connection, docket)
        done = []
        for key, row in rows.items():
            case = docket.cases[key]
            if case.deleted or (case.seq, case.turn) != (row.seq, row.turn):
                continue
            before = msgspec.json.decode(row.standing, type=Standing)
            if decision := verdict.undo(case, before, histories[key], docket.now):
                docket.decisions.append(decision)
            # A report that the verdict kept from opening an item counts after all.
            case.reported |= case.source != "patrol" and reported_at.get(key, row.decided_at) > row.decided_at
            docket.opened_at[key] = row.opened_at or docket.now
            done.append(key)
        if not done:
            raise Conflict(
                "すでに取り消されたか、その後に変更があったため、取り消せません。",
                "It cannot be undone: it is undone already, or the comment has changed since.",
            )
        await items.close(connection, done)
        await docket.write()
        await bulk.for_comments(connection, update(verdicts).where(its).values(undone=True), done)
        await bulk.for_comments(
            connection, update(verdicts).filter_by(overruled_by=deed).values(overruled_by=None), done
        )
        await bulk.for_comments(connection, requests.delete().where(requests.c.digest == deed.encode()), done)
        for moment in {rows[key].decided_at for key in done}:
            unsettling = update(requests).where(requests.c.settled_at >= moment).values(settled_at=None, outcome=None)
            await bulk.for_comments(connection, unsettling, [key for key in done if docket.cases[key].is_asked_about])
        await claims.regain(connection, staff.name, [key for key in done if rows[key].method != "bulk"])
        await audit.record(connection, site, staff.name, "undo", *(name for _, name in done), deed=deed)
        return Deed(deed, done, len(rows) - len(done), docket.decisions)

    return await database.transact(work)


async def recent_bulk_actions(database: Database, name: str, sites: Sequence[str]) -> Sequence[Any]:
    """A reviewer's last few of this shift, with how many comments each still covers."""
    deed = verdicts.c.site, verdicts.c.deed, verdicts.c.action, verdicts.c.decided_at
    query = select(*deed, func.count().label("size")).filter_by(reviewer=name, method="bulk", undone=False)
    query = query.where(verdicts.c.site.in_(sites), verdicts.c.decided_at > datetime.now(UTC) - _A_SHIFT)
    return await database.read(query.group_by(*deed).order_by(verdicts.c.decided_at.desc()).limit(5))


def _check_hands(case: Case, item: Any, staff: Staff, given: Verdict, judged: bool, now: datetime) -> None:
    """Raises `Conflict` if the case is someone else's to decide."""
    if item and item.claimed_by not in (None, staff.name) and item.claimed_until > now:
        raise Conflict(f"{item.claimed_by} が確認中です。", f"{item.claimed_by} is reviewing this comment.")
    if case.escalated and (given.action == "escalate" or not staff.may("lead", case.site)):
        raise Conflict("このコメントはリードの判断を待っています。", "This comment is waiting for a lead.")
    if judged and (case.appealed or given.method == "blind"):
        raise Conflict(
            "あなたが判定したコメントなので、別の担当者が確認します。",
            "You judged this comment, so someone else must review it.",
        )
    if given.method == "blind" and case.queue != "second":
        raise Conflict(
            "このコメントは再レビューの対象ではありません。", "This comment is not waiting for a second review."
        )
    if given.method == "bulk" and (case.appealed or case.rights_holder):
        raise Conflict(
            "申立てや削除要請は 1 件ずつ確認してください。", "An appeal or a request for removal is decided by itself."
        )


def _apply(docket: Docket, case: Case, item: Any, given: Verdict, past: list[Decision], policy: Policy) -> list[Reason]:
    """Change the case, and give the reasons of the finding."""
    docket.opened_at[case.key] = item.opened_at if item and given.action == "escalate" else docket.now
    if given.action == "escalate":
        verdict.escalate(case)
        return []
    if given.method == "blind":
        verdict.review_blind(case, given.action)
        return given.reasons if given.action == "hide" else []
    first_look = given.method == "single" and case.queue in ("review", "hidden", "reported", "audit", "learning")
    decision = verdict.judge(case, given.action, given.reasons, past, docket.now)
    docket.decisions.append(decision)
    if first_look and is_drawn(case.key, policy.second_review_rate, b"second"):
        case.flag = "second"
    return decision.reasons


def _before(case: Case, item: Any, prior: Decision) -> dict[str, object]:
    return {
        "site": case.site,
        "comment_id": case.comment_id,
        "revision": case.revision,
        "digest": text_digest(case.text or ""),
        "queue": case.queue,
        "opened_at": item and item.opened_at,
        "prior_action": prior.meant,
        "prior_reason": "held" if "held" in prior.reasons else next(iter(prior.reasons), None),
        "sampled": case.flag == "audit",
        "standing": msgspec.json.encode(Standing.of(case)),
    }


async def _record(
    connection: AsyncConnection,
    docket: Docket,
    rows: dict[Key, dict[str, object]],
    deed: str,
    name: str,
    given: Verdict,
) -> None:
    shared = {"deed": deed, "action": given.action, "reviewer": name, "method": given.method}
    common = shared | {"seconds": given.seconds, "decided_at": docket.now, "undone": False}
    await connection.execute(verdicts.insert().inline(), [row | common for row in rows.values()])
    is_opinion = given.method == "blind" and given.action != "escalate"
    kind, note = ("dispute", given.action) if is_opinion else ("escalation", given.note)
    for_leads = [
        (*key, deed.encode(), kind, name, note, docket.now, None, None) for key in rows if docket.cases[key].escalated
    ]
    await bulk.append(connection, requests, for_leads)
    act, subjects = "second_opinion" if is_opinion else given.action, (comment_id for _, comment_id in rows)
    detail = {"deed": deed, "method": given.method, "reasons": given.reasons, "finding": is_opinion and given.action}
    await audit.record(connection, given.site, name, act, *subjects, **detail)


async def _judges(connection: AsyncConnection, docket: Docket) -> dict[Key, set[str]]:
    """Who has judged each case, of those that anyone has."""
    keys = [key for key, case in docket.cases.items() if case.seq > 1]
    query = select(verdicts.c.site, verdicts.c.comment_id, verdicts.c.reviewer).where(claims.IS_FINDING)
    judges: dict[Key, set[str]] = {}
    for site, name, reviewer in await bulk.fetch(connection, query, verdicts, keys):
        judges.setdefault((site, name), set()).add(reviewer)
    return judges


async def _check_lead(connection: AsyncConnection, site: str, judges: Collection[str]) -> None:
    """An appeal must not wait for a lead who may not hear it."""
    leads = select(roles.c.account).where(roles.c.site.in_([site, audit.EVERY_SITE]), roles.c.role != "reviewer")
    if not set(await connection.scalars(leads)).difference(judges):
        raise Conflict(
            "この申立てを担当できるリードがいません。判定するか、スキップしてください。",
            "No lead may hear this appeal, as each has judged the comment. Decide it, or skip it.",
        )


async def _last_reports(connection: AsyncConnection, docket: Docket) -> dict[Key, datetime]:
    key = requests.c.site, requests.c.comment_id
    query = select(*key, func.max(requests.c.received_at).label("at")).filter_by(kind="report").group_by(*key)
    return {row[:2]: row.at for row in await bulk.fetch(connection, query, requests, docket.cases)}
