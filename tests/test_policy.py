import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from mimawari.errors import MimawariError
from mimawari.events.inbound import Comment
from mimawari.policy.decide import decide, is_drawn
from mimawari.policy.site import DEFAULT_POLICY, parse_policies
from tests.newsroom import assessment


def policy(toml=""):
    return parse_policies(f"[sites.news]\nversion = 1\n{toml}", "policy.toml").of("news")


def decision(text="text", toml="", author=None, **scores):
    comment = Comment(site="news", comment_id="c1", text=text, author_id=author)
    return decide(comment, assessment(**scores), policy(toml), datetime.now(UTC))


def outcome(*arguments, **options):
    made = decision(*arguments, **options)
    return made.action, made.source, made.reasons


@pytest.mark.parametrize(
    ("scores", "action", "reasons"),
    [
        ({"toxicity": 0.4999}, "allow", []),
        ({"toxicity": 0.5}, "review", ["toxicity"]),
        ({"toxicity": 0.98, "insult": 0.97}, "hide", ["insult"]),
        ({"toxicity": 0.9, "insult": 0.6, "hate": 0.7}, "hide", ["hate", "insult"]),
        ({"off_topic": 1.0}, "review", ["off_topic"]),
        ({"profanity": 1.0}, "review", ["profanity"]),
    ],
)
def test_the_models_thresholds_are_the_default(scores, action, reasons):
    assert outcome(**scores) == (action, "model", reasons)


@pytest.mark.parametrize(
    ("toml", "action"),
    [
        ('thresholds.toxicity.hide = "never"', "review"),
        ("thresholds.toxicity = { review = 0.99, hide = 1 }", "allow"),
        ('thresholds.toxicity.hide = "never"\nthresholds.insult.hide = 0.6', "hide"),
        ('thresholds.toxicity.review = "never"', "hide"),
    ],
)
def test_a_site_overrides_thresholds_and_toxicity_stands_for_its_kinds(toml, action):
    assert decision(toml=toml, toxicity=0.95, insult=0.95).action == action


def test_model_evidence_is_given_for_abuse_only():
    assert [(e.start, e.end, e.reason) for e in decision(spans=[(0, 2)], toxicity=1.0, hate=1.0).evidence] == [
        (0, 2, "hate")
    ]
    assert decision(spans=[(0, 2)], off_topic=1.0).evidence == []


def test_each_reason_gets_the_words_of_its_own_kind():
    spans = [(0, 2, "insult"), (3, 5, "violence", "insult"), (6, 8, "sexual")]
    found = decision(spans=spans, toxicity=1.0, insult=0.7, violence=1.0, hate=0.6).evidence
    assert [(e.start, e.reason) for e in found] == [(0, "insult"), (3, "violence"), (3, "insult"), (6, "violence")]


PHRASES = 'block_phrases = ["カス", "ass", "go away"]\nallow_phrases = ["カスタード"]'


@pytest.mark.parametrize(
    ("text", "blocked"),
    [
        ("カスタードが好き", []),
        ("カスタードを食べるｶ\u200bｽ", ["ｶ\u200bｽ"]),
        ("A classic assessment", []),
        ("あのＡＳＳ!", ["ＡＳＳ"]),
        ("Go \r\n\naway", ["Go \r\n\naway"]),
        ("このカ\nス", ["カ\nス"]),
    ],
)
def test_an_allow_phrase_cancels_only_the_match_it_overlaps(text, blocked):
    made = decision(text, PHRASES)
    assert [text[each.start : each.end] for each in made.evidence] == blocked
    assert (made.action, made.source) == (("hide", "rule") if blocked else ("allow", "model"))


def test_an_allow_phrase_does_not_cancel_the_model():
    assert outcome("カスタード", PHRASES, toxicity=0.95) == ("hide", "model", ["toxicity"])


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("連絡は taro@example.com まで", "contact_details"),
        ("電話して ０９０－１２３４－５６７８", "contact_details"),
        ("09012345678です", "contact_details"),
        ("03(1234)5678", "contact_details"),
        ("call (212) 555-0123", "contact_details"),
        ("+81 90 1234 5678", "contact_details"),
        ("LINE ID: abc_123", "contact_details"),
        ("もう死にたい", "self_harm"),
        ("消えてしまいたい", "self_harm"),
        ("I want to kill myself", "self_harm"),
        ("http://a.example https://b.example www.c.example", "link_flood"),
        ("http://a.examplehttp://b.examplehttp://c.example", "link_flood"),
    ],
)
def test_rules_send_to_review_and_can_be_switched_off(text, rule):
    assert outcome(text) == ("review", "rule", [rule])
    assert outcome(text, f"rules.{rule} = false") == ("allow", "model", [])


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-02の予算は1,000,000,000円、前年は0.123456789倍",
        "相談は 0120-279-338 へ",
        "@taro さんに同意。ガイドラインIDeas",
        "ask @example.com about the +1000000000円",
        "自殺を防ぐ対策が必要だ",
        "わたしにたいして失礼",
        "They would take my life savings",
        "出典 https://www.a.example/2027010212345 と https://b.example",
        "それなwww.うけるwww.まじかwww.",
    ],
)
def test_rules_leave_ordinary_text_alone(text):
    assert outcome(text) == ("allow", "model", [])


def test_an_exempt_author_is_never_filtered():
    toml = f"{PHRASES}\nexempt_authors = [7]"
    assert outcome("カス a@example.com", toml, "7", toxicity=1.0) == ("allow", "rule", ["exempt"])
    assert outcome("カス", toml, "8")[0] == "hide"


def test_watch_only_withholds_the_action_and_says_so():
    made = decision(toml="watch_only = true", toxicity=1.0)
    assert (made.action, made.watch_only, made.would_be, made.reasons) == ("allow", True, "hide", ["toxicity"])
    assert (decision().watch_only, decision().would_be) == (False, None)


def test_the_audit_sample_has_the_stated_rate():
    drawn = sum(is_drawn(("news", str(number)), DEFAULT_POLICY.audit_rate) for number in range(40_000))
    assert 160 < drawn < 240


def test_a_policys_name_changes_with_its_content():
    assert policy().name.startswith("1-")
    assert policy().name == policy("# a remark").name != policy("watch_only = true").name
    assert parse_policies("", "policy.toml").of("news").name == "default"


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ("watchonly = true", "watchonly"),
        ("thresholds.insults.hide = 0.5", "insults"),
        ("thresholds.insult.hide = 95", "<= 1"),
        ("thresholds.insult.hide = nan", "hide"),
        ("thresholds.insult = { review = 0.9, hide = 0.5 }", "above"),
        ('block_phrases = [" "]', "empty"),
        ("audit_rate = ", "not TOML"),
    ],
)
def test_a_mistake_in_a_policy_is_named(toml, named):
    with pytest.raises(MimawariError, match=named):
        policy(toml)


def test_the_example_in_the_docs_is_valid():
    example = re.search(r"```toml\n(.*?)```", Path("docs/policy.md").read_text(), re.DOTALL)[1]
    assert parse_policies(example, "docs").of("news").block_phrases
