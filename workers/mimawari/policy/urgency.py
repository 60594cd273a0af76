"""How long a review item may wait. Items are served by the time they fall due, so every one gets its turn."""

from datetime import timedelta

from mimawari.events.outbound import Decision
from mimawari.policy.case import Case, Queue

_HOURS: dict[Queue, float] = {
    "escalated": 1,
    "review": 4,
    "reported": 4,
    "appeal": 4,
    "hidden": 8,  # It harms no reader while it waits.
    "audit": 24,
    "second": 24,
}
_SEVEREST_SOONER = 16
_MOST_REPORTERS = 15
_SEVERE = 0.8


def allowance(queue: Queue, case: Case, decision: Decision, reporters: int) -> timedelta:
    if queue in ("audit", "second"):  # A sample that was reviewed worst first would be biased.
        return timedelta(hours=_HOURS[queue])
    gravest = case.rights_holder or not {"violence", "self_harm"}.isdisjoint(decision.reasons)
    unknown = not decision.scores or "watch_term" in decision.reasons
    severity = max(gravest, 0.5 * unknown, decision.scores.toxicity if decision.scores else 0)
    return timedelta(hours=_HOURS[queue] / _SEVEREST_SOONER**severity / (1 + min(reporters, _MOST_REPORTERS)))


def is_minor(case: Case, decision: Decision) -> bool:
    """Whether the item waits out a surge."""
    if case.queue in ("audit", "second"):
        return True
    return case.queue in ("review", "hidden") and decision.reasons == ["off_topic"] and not case.reported


def is_severe(decision: Decision) -> bool:
    """Whether the text is blurred for a reviewer who asks for that."""
    named = not {"violence", "sexual", "hate", "self_harm"}.isdisjoint(decision.reasons)
    return named or (decision.scores is not None and decision.scores.toxicity >= _SEVERE)
