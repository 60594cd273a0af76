"""Word a decision's reasons for a person. An explanation quotes the comment, and nothing else."""

import re
from itertools import pairwise

from msgspec import Struct

from mimawari.events.outbound import Decision, Reason
from mimawari.events.text import Span
from mimawari.policy.site import Language

_GROUNDS: dict[Reason, tuple[str, str]] = {
    "toxicity": ("攻撃的な内容にあたる", "is abusive"),
    "insult": ("誹謗中傷にあたる", "insults or demeans someone"),
    "violence": ("脅迫や危害をあおる内容にあたる", "threatens or wishes harm"),
    "sexual": ("わいせつな内容にあたる", "is sexually explicit or harassing"),
    "hate": ("差別的な内容にあたる", "attacks people for who they are"),
    "profanity": ("下品な言葉にあたる", "is profane"),
    "block_phrase": ("このサイトの禁止語句にあたる", "is blocked on this site"),
    "watch_term": ("このサイトが一時的に監視している語句にあたる", "is under a temporary watch on this site"),
    "contact_details": ("連絡先の掲載にあたる", "gives contact details"),
    "self_harm": ("自傷のおそれを示している", "may point to a risk of self-harm"),
}
_UNQUOTED: dict[Reason, tuple[str, str]] = {
    "off_topic": ("記事と関係のない内容と判断されたため", "The comment appears unrelated to the article."),
    "held": ("以前の判定が引き継がれているため", "An earlier decision on this comment still stands."),
    "section_held": (
        "この記事のコメントは確認のあとに掲載されるため",
        "Comments on this article appear only after review.",
    ),
    "braked": ("自動の判定を担当者が確認するため", "A person will check the automatic decision."),
    "unscored": ("自動で判定できなかったため", "The comment could not be checked automatically."),
    "link_flood": ("リンクの数が上限を超えているため", "The comment has more links than this site allows."),
    "spam": ("宣伝や繰り返しの投稿と判断されたため", "The comment was found to be advertising or repeated posting."),
    "rights": ("他者の権利を侵害すると判断されたため", "The comment was found to infringe someone's rights."),
    "other": ("このサイトの規則に反すると判断されたため", "The comment was found to break this site's rules."),
}
_SENTENCE_END = re.compile(r"[。！？!?\n]+|\.(?=\s|$)")
_MOST_QUOTES = 3
_LONGEST_QUOTE = 60


class Explanation(Struct, frozen=True):
    reason: Reason
    text: str
    words: list[Span]
    """What is quoted. Empty where no particular words support the reason."""
    sentences: list[Span]
    """The sentences that hold those words."""


def explain(decision: Decision, comment: str, language: Language) -> list[Explanation]:
    """One explanation for each reason of a flagged comment. `comment` is the revision that the decision names."""
    if decision.meant == "allow":
        return []
    english, explanations = language == "en", []
    for reason in decision.reasons:
        if reason in _UNQUOTED:
            explanations.append(Explanation(reason, _UNQUOTED[reason][english], [], []))
        elif reason in _GROUNDS:
            spans = {comment[e.start : e.end]: (e.start, e.end) for e in decision.evidence if e.reason == reason}
            quoted = list(spans)[:_MOST_QUOTES]
            words = [spans[quote] for quote in quoted]
            text = (_english if english else _japanese)(list(map(_shortened, quoted)), _GROUNDS[reason][english])
            explanations.append(Explanation(reason, text, words, sorted({_sentence(comment, *each) for each in words})))
    return explanations


def sentences(comment: str) -> list[Span]:
    """Spans that together cover the comment."""
    last = len(comment.rstrip())
    stops = _SENTENCE_END.finditer(comment, len(comment) - len(comment.lstrip()))
    return list(pairwise([0, *(stop.end() for stop in stops if stop.end() < last), len(comment)]))


def _japanese(quotes: list[str], ground: str) -> str:
    if not quotes:
        return f"特定の表現ではなく、コメント全体が{ground}ため"
    return "".join(f"「{quote}」" for quote in quotes) + f"という表現が{ground}ため"


def _english(quotes: list[str], ground: str) -> str:
    if not quotes:
        return f"The comment as a whole, and no particular words in it, {ground}."
    return f"The wording {', '.join(f'“{quote}”' for quote in quotes)} {ground}."


def _shortened(quote: str) -> str:
    return quote if len(quote) <= _LONGEST_QUOTE else f"{quote[:_LONGEST_QUOTE]}…"


def _sentence(comment: str, start: int, end: int) -> Span:
    first = max((stop.end() for stop in _SENTENCE_END.finditer(comment) if stop.end() <= start), default=0)
    stop = _SENTENCE_END.search(comment, end - 1)
    sentence = comment[first : stop.end() if stop else len(comment)]
    return min(start, first + len(sentence) - len(sentence.lstrip())), max(end, first + len(sentence.rstrip()))
