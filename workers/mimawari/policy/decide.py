"""From a comment and its scores to a decision."""

from datetime import datetime
from hashlib import blake2b
from math import inf

from msgspec.structs import astuple, replace

from mimawari.events.inbound import Comment, Key
from mimawari.events.outbound import STRICTNESS, Action, Decision, Evidence, Reason, Source, message_key, stricter
from mimawari.events.scores import SCORE_NAMES, Assessment, Model, ScoreName
from mimawari.events.text import Span, fold, one_line, unfold
from mimawari.policy.rules import broken_rules, watched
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
        line = one_line(comment.text)
        is_braked = assessment is not None and assessment.model.version in policy.braked_models
        for rule, its_action, spans in broken_rules(fold(line), policy):
            by_rule = stricter(by_rule, "review" if is_braked and rule == "block_phrase" else its_action)
            reasons.append(rule)
            evidence += _evidence(line, rule, spans)
        if is_braked and (by_model == "hide" or "block_phrase" in reasons):
            by_model = "review" if by_model == "hide" else by_model
            reasons.append("braked")
        if not assessment:
            reasons.append("unscored")
        if comment.article_id in policy.held_articles:
            by_rule = "hide"
            reasons.append("section_held")
        action, source = (by_rule, "rule") if STRICTNESS[by_rule] > STRICTNESS[by_model] else (by_model, "model")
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


def under_watch(current: Decision, text: str, policy: Policy, now: datetime) -> Decision | None:
    """The next decision on a comment that is decided already, if a watch term is news to it."""
    line = one_line(text)
    for rule, action, spans in watched(fold(line), policy):
        before = current.meant if policy.watch_only else current.action
        action = stricter(action, before)
        if action != before or (action == "review" and rule not in current.reasons):
            return replace(
                current,
                seq=current.seq + 1,
                action=current.action if policy.watch_only else action,
                source="rule",
                reasons=[rule, *(reason for reason in current.reasons if reason != rule)],
                evidence=[each for each in current.evidence if each.reason != rule] + _evidence(line, rule, spans),
                policy=policy.name,
                decided_at=now,
                watch_only=policy.watch_only,
                would_be=action if policy.watch_only else None,
            )
    return None


def is_drawn(key: Key, rate: float, draw: bytes = b"") -> bool:
    """By a hash, so that every worker and every replay draws the same comments. Each `draw` is independent."""
    return int.from_bytes(blake2b(message_key(key), digest_size=4, salt=draw).digest()) < rate * 2**32


def _evidence(line: str, rule: Reason, spans: list[Span]) -> list[Evidence]:
    return [Evidence(*span, rule) for span in unfold(line, spans[:_SPANS_A_RULE])]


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
