"""What a poster is told: before posting, a prompt to think again, and after a hide, a statement of reasons."""

from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from typing import Annotated

from msgspec import Meta, Struct

from mimawari.events.outbound import PROCEDURAL, Decision, Reason
from mimawari.policy.clauses import clause, worded
from mimawari.policy.explain import explain
from mimawari.policy.site import Language, Policy
from mimawari.policy.verdict import last_automatic

HOW_TO_APPEAL = (
    "この判断に異議がある場合は、サイトの問い合わせ窓口から申し立てることができます。",
    "If you disagree, you can appeal through this site's contact page.",
)
_REVIEW_ONLY = ("self_harm", "contact_details", "link_flood", "unscored")
_WORDS = {
    "measure": (
        "あなたのコメントを非表示にしました。判断が見直されない限り、どの地域の読者にも表示されません。",
        "Your comment is hidden. No reader, in any country, will see it unless this decision is reversed.",
    ),
    "notice": (
        "この判断は、第三者からの通報を受けて行いました。",
        "This decision followed a notice from someone else.",
    ),
    "own": ("この判断は、サイトの自主的な確認によるものです。", "This decision resulted from the site's own checks."),
    "automated": (
        "検出と判断は、システムが自動で行いました。",
        "Automated means detected the comment and made the decision.",
    ),
    "confirmed": (
        "システムが自動で検出し、担当者が判断しました。",
        "Automated means detected the comment, and a person decided.",
    ),
    "by_hand": (
        "システムによる自動検出ではなく、担当者が判断しました。",
        "A person decided, and automated means did not detect it.",
    ),
    "reviewed": (
        "申立ては、今回の判断に関与していない担当者が確認します。",
        "A person who did not make this decision will review an appeal.",
    ),
    "elsewhere": (
        "お住まいの地域の法令により、裁判外の紛争解決手続や裁判を利用できる場合もあります。",
        "The law where you live may also let you use out-of-court dispute settlement, or go to court.",
    ),
    "reason": ("理由: ", "Reason: "),
    "rule": ("規約: ", "Rule: "),
    "support": (
        "つらい気持ちを抱えていませんか。ひとりで抱え込まず、身近な人や相談窓口に話してみてください。",
        "It sounds as if things are hard. You are not alone: please talk to someone you trust, or to a helpline.",
    ),
}


class Ground(Struct, frozen=True):
    reason: Reason
    explanation: Annotated[str | None, Meta(description="Null if the text that it is about was purged or replaced.")]
    quotes: list[str]
    clause: Annotated[str | None, Meta(description="The site's rule, as it was worded when it was applied.")]


class Statement(Struct, frozen=True):
    """Why a comment is hidden, for its author. Every string is plain text."""

    comment_id: str
    revision: int
    seq: int
    decided_at: datetime
    language: Language
    measure: str
    grounds: list[Ground]
    after_notice: Annotated[bool, Meta(description="A report came before the decision. The reporter is not named.")]
    automated_detection: bool
    automated_decision: bool
    redress: str
    text: Annotated[str, Meta(description="All of the above, ready to send.")]


def grounds(decision: Decision, text: str | None, policy: Policy, language: Language) -> list[Ground]:
    return [
        Ground(
            each.reason,
            None if text is None else each.text,
            [text[start:end] for start, end in each.words] if text else [],
            clause(policy, each.reason, language),
        )
        for each in explain(decision, text or "", language)
    ]


def hidden_since(history: Sequence[Decision]) -> list[Decision]:
    """The unbroken run of hides that a history ends in."""
    return list(takewhile(lambda each: each.action == "hide", reversed(history)))[::-1]


def basis(history: Sequence[Decision]) -> Decision:
    """The hide that gives the grounds. One that only keeps an edit hidden rests on the one before."""
    return next((each for each in reversed(hidden_since(history)) if "held" not in each.reasons), history[-1])


def statement(
    history: Sequence[Decision], text: str | None, then: Policy, now: Policy, was_reported: bool, language: Language
) -> Statement:
    """For a history that ends in a hide. `then` is the policy of its basis, and `now` says how to appeal today."""
    words, space = {name: each[language == "en"] for name, each in _WORDS.items()}, " " * (language == "en")
    current, decision = history[-1], basis(history)
    automated = decision.source != "patrol"
    detected = automated or bool(set(last_automatic(history[: decision.seq]).reasons) - PROCEDURAL)
    why = grounds(decision, text if decision is current else None, then, language)
    if automated:  # These rules ask for a review, and are never why automation hides.
        why = [each for each in why if each.reason not in _REVIEW_ONLY]
    if decision is not current:
        why += [each for each in grounds(current, text or "", then, language) if each.reason == "held"]
    after_notice = was_reported and not automated
    means = "automated" if automated else "confirmed" if detected else "by_hand"
    redress = space.join([worded(now.how_to_appeal, HOW_TO_APPEAL, language), words["reviewed"], words["elsewhere"]])
    lines = (((words["reason"], each.explanation), (words["rule"], each.clause)) for each in why)
    paragraphs = [
        words["measure"],
        *("\n".join(label + part for label, part in line if part) for line in lines),
        space.join([words["notice" if after_notice else "own"], words[means]]),
        redress,
        words["support"] * ("self_harm" in current.reasons),
    ]
    about = current.comment_id, current.revision, current.seq, current.decided_at, language
    how = after_notice, detected, automated
    return Statement(*about, words["measure"], why, *how, redress, "\n\n".join(filter(None, paragraphs)))


def prompt(decision: Decision, text: str, language: Language) -> str | None:
    """None where there is nothing that the poster should be asked to change."""
    if decision.action == "allow":
        return None
    support = _WORDS["support"][language == "en"] * ("self_harm" in decision.reasons)
    # A watch term is the site's own precaution, and naming it would teach people to get round it.
    unsaid = {*PROCEDURAL, "watch_term", "self_harm"}
    said = [each.text for each in explain(decision, text, language) if each.reason not in unsaid]
    if not said or (support and decision.action == "review"):
        return support or None
    if language == "en":
        return f"{support} {said[0]} Would you like to rephrase your comment before posting it?".lstrip()
    return f"{support}{said[0]}、このままでは掲載されない場合があります。表現を見直してみませんか。"
