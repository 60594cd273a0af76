"""What patrol may do to a case, and how that is undone."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import asdict, replace

from mimawari.errors import Rebuff
from mimawari.events.inbound import Id
from mimawari.events.outbound import ABUSE, PROCEDURAL, Action, Decision, Reason, Source
from mimawari.policy.case import Case, Flag

Finding = Literal["allow", "hide"]


class Conflict(Rebuff):
    """The comment is no longer as the reviewer saw it, or is not theirs to decide."""


class Ticket(Struct, frozen=True, array_like=True):
    """A comment as a reviewer saw it."""

    comment_id: Id
    seq: int
    turn: int = 0


class Standing(Struct, frozen=True):
    """The fields of a case that patrol changes."""

    seq: int
    action: Action
    source: Source | None
    flag: Flag | None
    reported: bool
    rights_holder: bool
    appealed: bool
    escalated: bool
    patrol_hid: bool
    awaits_article: bool

    @classmethod
    def of(cls, case: Case) -> Self:
        return cls(*(getattr(case, name) for name in cls.__struct_fields__))


def check(case: Case, ticket: Ticket) -> None:
    """Raises `Conflict` unless the case is as the ticket says."""
    if case.deleted or not case.seq:
        raise Conflict("このコメントは削除されています。", "The comment is deleted, so there is nothing to decide.")
    if ticket.seq != case.seq:
        ja, en = (
            ("別の判定が出ています", "it has been judged")
            if case.source == "patrol"
            else ("編集か再判定がありました", "it has been edited or decided anew")
        )
        raise Conflict(
            f"表示したあとに{ja}（表示は判定 {ticket.seq}、現在は {case.seq}）。もう一度確認してください。",
            f"Since you saw it, {en}: you saw decision {ticket.seq}, but {case.seq} is current. Look again.",
        )
    if ticket.turn != case.turn:
        raise Conflict(
            "表示したあとに、申立て・削除要請・エスカレーション・再レビューのいずれかがありました。もう一度確認してください。",
            "An appeal, a rights-holder's request, an escalation or a second review has come since. Look again.",
        )


def judge(case: Case, finding: Finding, reasons: list[Reason], history: Sequence[Decision], now: datetime) -> Decision:
    """Settle the case. Without `reasons`, a hide keeps those that the comment was flagged for."""
    automatic = last_automatic(history)
    reasons = (reasons or standing_reasons(case, history)) if finding == "hide" else []
    case.seq += 1
    case.action, case.source, case.patrol_hid, case.flag = finding, "patrol", finding == "hide", None
    case.reported = case.rights_holder = case.appealed = case.escalated = case.awaits_article = False
    return replace(
        automatic,
        revision=case.revision,
        seq=case.seq,
        action=finding,
        source="patrol",
        reasons=reasons,
        evidence=[evidence for evidence in automatic.evidence if evidence.reason in reasons],
        decided_at=now,
        watch_only=False,
        would_be=None,
    )


def last_automatic(history: Sequence[Decision]) -> Decision:
    """Or the verdict that carries its scores, where a restore has lost it."""
    return next((each for each in reversed(history) if each.source != "patrol"), history[0])


def standing_reasons(case: Case, history: Sequence[Decision]) -> list[Reason]:
    """The reasons that a plain hide gives: a rights-holder's, the current ones, or those that an edit is held for."""
    current = history[-1]
    bearing = [current, *(each for each in reversed(history) if each.source == "patrol" and "held" in current.reasons)]
    given = ([reason for reason in each.reasons if reason not in PROCEDURAL] for each in bearing)
    if case.rights_holder:
        return ["rights", *(reason for reason in next(given) if reason in ABUSE)]
    return next(filter(None, given), ["toxicity"])


def review_blind(case: Case, finding: Finding) -> None:
    """A second opinion changes no decision. Where it differs, a lead settles the case."""
    case.flag, case.escalated, case.turn = None, finding != case.action, case.turn + 1


def escalate(case: Case) -> None:
    case.escalated, case.turn = True, case.turn + 1


def undo(case: Case, before: Standing, history: Sequence[Decision], now: datetime) -> Decision | None:
    """Put the case back. If patrol had published a decision, the one before it is given again, under a new `seq`."""
    published, seq = case.seq != before.seq, case.seq
    for name, value in asdict(before).items():
        setattr(case, name, value)
    case.seq, case.turn = seq + published, case.turn + 1
    earlier = next(each for each in history if each.seq == before.seq)  # A restore can leave gaps.
    return replace(earlier, seq=case.seq, decided_at=now) if published else None
