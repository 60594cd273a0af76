"""Rules over folded text. They run on every comment, so a pattern runs only where one of its cues stands."""

import re
from collections.abc import Iterator

from ahocorasick_rs import AhoCorasick

from mimawari.events.outbound import Action, RuleName
from mimawari.events.text import Span
from mimawari.policy.site import Policy

Breach = tuple[RuleName, Action, list[Span]]
"""A rule that a text breaks, what the rule does about it, and where."""

# Every repeat that could be retried is bounded, so time is linear in the text whatever it holds.
_DASH = "[-‐−–—ー. ]"
_CONTACT = re.compile(
    r"[a-z0-9._%+-]{1,64}(?:@| @ )[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){0,4}\.[a-z]{2,24}"
    # Japanese numbers have 10 or 11 digits. Free-call and navigation numbers are organisations', often helplines.
    rf"|(?<![\d,./=-])(?!0120|0570|0800)\(?0[1-9](?:[()]?{_DASH}?\d){{8,9}}(?![\d/])"
    rf"|\+(?!\d{{0,9}}0000)\d(?:{_DASH}?[()]?{_DASH}?\d){{9,13}}(?!\d)"
    r"|(?<![\d,./=-])(?!\(?8(?:00|33|44|55|66|77|88))(?:\(\d{3}\) ?|\d{3}[-.])\d{3}[-.]\d{4}(?!\d)"
    r"|(?:(?<![a-z])line|(?<![ァ-ー])ライン|カカオ|テレグラム|telegram|whatsapp|kakao)"
    r"(?: ?の? ?id(?![a-z]) ?(?:[:は→]|is)? ?@?|[:は→ ]{0,2}@)[a-z0-9_.-]{3,30}"
)
_SELF_HARM = re.compile(
    r"(?:死に|(?<![ぁ-ん])しに|(?<=もう)しに|消え|死んでしまい|消えてしまい|消えてなくなり|自殺し|自害し)たい"
    r"|(?:自殺|リスカ|リストカット)(?:します|しよう(?:と思|かな)|するつもり|しちゃ)"
    r"|首を?吊(?:りたい|ろう)|死のうと思|生きる(?:の|こと)に疲れ"
    r"|\b(?:kill(?:ing)?|hang(?:ing)?|harm(?:ing)?|cutting) myself\b"
    r"|\b(?:end(?:ing)?|tak(?:e|ing)) my (?:own )?life\b(?! savings| back)"
    r"|\bi (?:just |really )?(?:want to|wanna) (?:die|end it all)\b"
    r"|\bi(?:'m|’m| am| feel) (?:feeling |so )?suicidal\b|\bwish i (?:was|were) dead\b"
)
_LINK = re.compile(r"(?:h?ttps?://|(?<![a-z])www\.(?=[a-z0-9-]{1,63}\.[a-z]))(?:(?!h?ttps?://)[!-~])+")

_CUES: dict[RuleName, list[str]] = {
    "contact_details": ["@", "+", "line", "ライン", "カカオ", "テレグラム", "telegram", "whatsapp", "kakao"],
    "self_harm": [
        *("にたい", "消え", "死ん", "自殺", "自害", "リスカ", "リストカット", "吊", "死のう", "に疲れ"),
        *("myself", "life", "die", "end it", "suicidal", "dead"),
    ],
    "link_flood": ["ttp", "www."],
}
_CUED = [rule for rule, cues in _CUES.items() for _ in cues]
_CUE_MATCHER = AhoCorasick([cue for cues in _CUES.values() for cue in cues])
_PHONE_CUE = re.compile(rf"[0-9](?:[()]?{_DASH}?[0-9]){{6}}")


def broken_rules(folded: str, policy: Policy) -> Iterator[Breach]:
    if spans := policy.phrases.blocked(folded):
        yield "block_phrase", "hide", spans
    if policy.watch_terms:
        yield from watched(folded, policy)
    rules = policy.rules
    cued = {_CUED[cue] for cue, _, _ in _CUE_MATCHER.find_matches_as_indexes(folded, overlapping=True)}
    may_hold_contact = rules.contact_details and ("contact_details" in cued or _PHONE_CUE.search(folded))
    if may_hold_contact and (spans := _spans(_CONTACT, folded)):
        yield "contact_details", "review", spans
    if rules.self_harm and "self_harm" in cued and (spans := _spans(_SELF_HARM, folded)):
        yield "self_harm", "review", spans
    if rules.link_flood and "link_flood" in cued and len(spans := _spans(_LINK, folded)) > rules.max_links:
        yield "link_flood", "review", spans


def watched(folded: str, policy: Policy) -> Iterator[Breach]:
    found = {action: spans for action, terms in policy.watched.items() if (spans := terms.blocked(folded))}
    if found:
        yield "watch_term", "hide" if "hide" in found else "review", sorted(set().union(*found.values()))


def _spans(pattern: re.Pattern[str], folded: str) -> list[Span]:
    return [match.span() for match in pattern.finditer(folded)]
