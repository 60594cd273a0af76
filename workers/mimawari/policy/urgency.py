"""Items are served oldest first, each as if older by its head start. Those are bounded, so none starves."""

from datetime import timedelta

from mimawari.events.outbound import Decision
from mimawari.policy.case import UNPROMPTED, Case, Queue

_HOURS: dict[Queue, float] = {"escalated": 4, "review": 1, "reported": 1, "appeal": 1, "hidden": 0.5}
_SAMPLE = timedelta(hours=-12)
_GRAVE = timedelta(days=7)
_IN_FLAMES = timedelta(days=1)
_SEVEREST_TIMES = 16
_MOST_REPORTERS = 9
_SEVERE = 0.8


def head_start(queue: Queue, case: Case, decision: Decision, reporters: int, in_flames: bool) -> timedelta:
    if queue not in _HOURS:  # A sample that was reviewed worst first would be biased.
        return _SAMPLE
    unknown = not decision.scores or "watch_term" in decision.reasons
    severity = max(0.5 * unknown, decision.scores.toxicity if decision.scores else 0)
    usual = timedelta(hours=_HOURS[queue] * _SEVEREST_TIMES**severity * (1 + min(reporters, _MOST_REPORTERS)))
    is_grave = "self_harm" in decision.reasons or ("violence" in decision.reasons and case.action != "hide")
    return usual + _GRAVE * (is_grave or case.rights_holder) + _IN_FLAMES * in_flames


def is_minor(case: Case, decision: Decision) -> bool:
    """Whether the item waits out a surge."""
    if case.queue in UNPROMPTED:
        return True
    return case.queue in ("review", "hidden") and decision.reasons == ["off_topic"] and not case.reported


def is_severe(decision: Decision) -> bool:
    """Whether the text is blurred for a reviewer who asks for that."""
    named = not {"violence", "sexual", "hate", "self_harm"}.isdisjoint(decision.reasons)
    return named or (decision.scores is not None and decision.scores.toxicity >= _SEVERE)
