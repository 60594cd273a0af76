"""From a comment and its scores to a decision."""

from datetime import datetime
from hashlib import blake2b
from math import inf

from msgspec.structs import astuple

from mimawari.events.inbound import Comment, Key
from mimawari.events.outbound import STRICTNESS, Action, Decision, Evidence, Reason, Source, message_key
from mimawari.events.scores import SCORE_NAMES, Assessment, Model, ScoreName
from mimawari.events.text import fold, unfold
from mimawari.policy.rules import broken_rules
from mimawari.policy.site import Policy

_SPANS_A_RULE = 8


def decide(
    comment: Comment,
    assessment: Assessment | None,
    policy: Policy,
    now: datetime,
    seq: int = 1,
    floor: Action = "allow",
) -> Decision:
    """The decision for a comment, no looser than `floor`. Without an assessment, a person must look."""
    action: Action
    source: Source
    reasons: list[Reason]
    if comment.author_id in policy.exempt:
        action, source, reasons = "allow", "rule", ["exempt"]
        evidence: list[Evidence] = []
    else:
        by_model, reasons, evidence = _by_model(assessment, policy) if assessment else ("allow", [], [])
        by_rule: Action = "allow" if assessment else "review"
        line = comment.text.replace("\n", " ")  # Or a line break would hide a phrase.
        for rule, spans in broken_rules(fold(line), policy):
            by_rule = "hide" if rule == "block_phrase" or by_rule == "hide" else "review"
            reasons.append(rule)
            evidence += [Evidence(*span, rule) for span in unfold(line, spans[:_SPANS_A_RULE])]
        if not assessment:
            reasons.append("unscored")
        stricter = STRICTNESS[by_rule] > STRICTNESS[by_model]
        action, source = (by_rule, "rule") if stricter else (by_model, "model")
    would_be = action if policy.watch_only else None
    if policy.watch_only:
        action = "allow"
    if STRICTNESS[floor] > STRICTNESS[action]:
        action, source, reasons = floor, "rule", [*reasons, "held"]
    return Decision(
        comment.site,
        comment.comment_id,
        comment.revision,
        seq,
        action,
        source,
        reasons,
        assessment.scores if assessment else None,
        evidence,
        assessment.model.version if assessment else None,
        policy.name,
        now,
        policy.watch_only,
        would_be,
    )


def in_audit_sample(key: Key, policy: Policy) -> bool:
    """Drawn by a hash, so that every worker and every replay draws the same comments."""
    return int.from_bytes(blake2b(message_key(key), digest_size=4).digest()) < policy.audit_rate * 2**32


def _by_model(assessment: Assessment, policy: Policy) -> tuple[Action, list[Reason], list[Evidence]]:
    crossed = [
        (score >= hide, score, name)
        for (name, flag, hide), score in zip(_limits(policy, assessment.model), astuple(assessment.scores), strict=True)
        if score is not None and score >= flag
    ]
    if not crossed:
        return "allow", [], []
    crossed.sort(reverse=True)
    reasons: list[Reason] = [name for _, _, name in crossed]
    # "toxicity" is named only where no kind of abuse says it better.
    if "toxicity" in reasons and set(reasons) - {"toxicity", "profanity", "off_topic"}:
        reasons.remove("toxicity")
    abuse = [reason for reason in reasons if reason != "off_topic"]
    # Words of a kind that is not among the reasons still show why the worst one is.
    evidence = [
        Evidence(mark.start, mark.end, reason)
        for mark in assessment.spans
        for reason in [reason for reason in abuse if mark.supports(reason)] or abuse[:1]
    ]
    return "hide" if crossed[0][0] else "review", reasons, evidence


_LIMITS: dict[tuple[str, str], list[tuple[ScoreName, float, float]]] = {}


def _limits(policy: Policy, model: Model) -> list[tuple[ScoreName, float, float]]:
    """For each reason, the score from which a comment is flagged at all, and from which it is hidden."""
    known = _LIMITS.get((policy.name, model.version))
    if known is None:
        known = _LIMITS[policy.name, model.version] = []
        for name in SCORE_NAMES:
            review, hide = (inf if at is None else at for at in astuple(policy.threshold(name, model)))
            known.append((name, min(review, hide), hide))
    return known
