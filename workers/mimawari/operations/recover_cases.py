"""What a comment's decisions say about its case, once the database has forgotten how they came about. No I/O."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from mimawari.events.outbound import Decision
from mimawari.policy.case import Case, Scored, marks_of
from mimawari.policy.site import Policy

History = Sequence[Decision]
"""In order. It has a gap where a decision was lost before it was published."""

_SECOND_THOUGHTS = timedelta(minutes=5)
"""An undo that brings back a verdict reads just like a new verdict, and is told from one by how soon it came."""


class Ruling(NamedTuple):
    """A verdict, as far as its decision shows it."""

    decision: Decision
    undone: bool


def rulings(history: History) -> list[Ruling]:
    found: list[Ruling] = []
    for place, each in enumerate(history):
        earlier, last = (history[place - back] if place >= back else None for back in (2, 1))
        if earlier and last and found and found[-1].decision is last and _undoes(earlier, last, each):
            found[-1] = Ruling(last, True)
        elif each.source == "patrol" and not (last and _stays_cleared(last, each)):
            found.append(Ruling(each, False))
    return found


def standing(history: History) -> list[Decision]:
    return [each.decision for each in rulings(history) if not each.undone]


def catch_up(case: Case, history: History, policy: Policy) -> None:
    """Put the case as its last decision left it. The text of a later revision is empty until it is found."""
    current, verdicts = history[-1], standing(history)
    case.patrol_hid = bool(verdicts) and verdicts[-1].action == current.action == "hide"
    if current.seq <= case.seq:
        return
    if not case.deleted and (current.revision != case.revision or not case.seq):
        case.text = ""
    case.revision, case.created_at = current.revision, case.created_at or history[0].decided_at
    case.follow(current, policy)
    if current.source == "patrol":
        case.flag = None
    scored = [each.action for each in history if each.revision == current.revision and each.scores]
    case.unscored_floor = None if current.scores else "hide" if case.patrol_hid else (scored or ["allow"])[-1]
    case.awaits_article = _awaits_article(case, current)


def answer(history: History, kind: str, received_at: datetime) -> tuple[datetime, str] | None:
    """When a request was settled, and how."""
    undone = {each.decision.seq for each in rulings(history) if each.undone}
    then = [each for each in history if each.decided_at <= received_at and each.seq not in undone]
    if kind == "report" and then and then[-1].source == "patrol":
        return received_at, then[-1].action
    return next(((each.decided_at, each.action) for each in standing(history) if each.decided_at > received_at), None)


def is_known(case: Case, scored: Scored) -> bool:
    return any(mark in case.seen for mark in marks_of(scored))


def lacks_text(case: Case) -> bool:
    """Whether its text is only the place for one, and not one that was sent empty."""
    return case.text == "" and not is_known(case, Scored(case.comment(), None))


def decided_by(case: Case, scored: Scored, history: History, rivals: int, read_at: datetime) -> Decision | None:
    """The first decision on the revision, if this text was among those decided. `rivals` came before it.

    A decision does not name its text. Where that leaves a doubt, the text is scored again, unless patrol has seen it.
    """
    comment = scored.comment
    same = [
        each
        for each in history
        if each.revision == comment.revision or (not scored.names_revision and each.revision > comment.revision)
    ]
    if any(each.decided_at > read_at for each in standing(same)):
        return same[0]
    if scored.refusal:
        return next((each for each in same if not each.scores), None)
    assessed = [each for each in same if each.scores]
    texts = bool(assessed) + sum(_is_of_another_text(*pair) for pair in pairwise(assessed))
    return same[0] if (comment.text == case.text and assessed) or rivals < texts else None


def adopt(case: Case, scored: Scored, first: Decision, history: History) -> None:
    """Take an event that has been decided, as the worker once did."""
    comment = scored.comment
    if not case.seen:
        case.created_at = comment.posted_at(first.decided_at)
    case.seen += b"".join(marks_of(scored))
    if first.revision == case.revision and (comment.text or not scored.refusal):
        case.text = comment.text
    case.article_id = comment.article_id or case.article_id
    case.parent_id = comment.parent_id or case.parent_id
    case.author_id = comment.author_id or case.author_id
    case.awaits_article = _awaits_article(case, history[-1])


def prevailing(one: Decision, other: Decision) -> Decision:
    """Of two decisions under one `seq`."""
    return max(one, other, key=lambda each: (each.revision, each.source == "patrol", each.decided_at))


def _undoes(earlier: Decision, verdict: Decision, after: Decision) -> bool:
    is_soon = earlier.source != "patrol" or after.decided_at - verdict.decided_at < _SECOND_THOUGHTS
    return is_soon and after == replace(earlier, seq=after.seq, decided_at=after.decided_at)


def _stays_cleared(last: Decision, after: Decision) -> bool:
    """A text that patrol allowed is saved again."""
    return (last.source, last.action, after.action) == ("patrol", "allow", "allow") and last.revision < after.revision


def _is_of_another_text(last: Decision, after: Decision) -> bool:
    """Scores also change with the model, and when the article comes."""
    assert last.scores and after.scores
    alike = last.model == after.model and (last.scores.off_topic is None) == (after.scores.off_topic is None)
    return alike and after.source != "patrol" and last.scores != after.scores


def _awaits_article(case: Case, current: Decision) -> bool:
    lacks = bool(case.article_id and current.scores and current.scores.off_topic is None)
    return lacks and current.source != "patrol" and case.text is not None and not lacks_text(case)
