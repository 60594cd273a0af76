import re
from datetime import UTC, datetime
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from mimawari.events.outbound import Decision, Evidence, Reason
from mimawari.policy.explain import explain
from tests.newsroom import FINE, as_bytes, comment, json_lines, mimawari

TEXT = "記事は読んだ。 お前はバカだ。消えろ"
HIDDEN = Decision("news", "c1", 1, 1, "hide", "model", [], None, [], "m1", "default", datetime.now(UTC), False, None)


def explained(reasons, evidence=(), language="ja", text=TEXT, **changes):
    decision = replace(HIDDEN, reasons=reasons, evidence=[Evidence(*each) for each in evidence], **changes)
    return explain(decision, text, language)


def test_each_reason_quotes_its_own_words_and_names_their_sentence():
    insult, violence = explained(["insult", "violence"], [(11, 13, "insult"), (15, 18, "violence")])
    assert insult.text == "「バカ」という表現が誹謗中傷にあたるため"
    assert [TEXT[start:end] for start, end in insult.sentences] == ["お前はバカだ。"]
    assert violence.words == violence.sentences == [(15, 18)]
    assert explained(["insult"], [(11, 13, "insult")], "en")[0].text == "The wording “バカ” insults or demeans someone."


def test_a_reason_without_words_says_so():
    (japanese,), (english,) = explained(["hate"]), explained(["hate"], language="en")
    assert japanese.text == "特定の表現ではなく、コメント全体が差別的な内容にあたるため"
    assert "no particular words" in english.text
    assert japanese.words == japanese.sentences == []


@pytest.mark.parametrize("language", ["ja", "en"])
def test_every_reason_to_flag_has_a_wording(language):
    reasons = [reason for names in get_args(Reason) for reason in get_args(names) if reason != "exempt"]
    assert len({each.text for each in explained(reasons, language=language)}) == len(reasons)


def test_only_a_flagged_comment_is_explained_and_watch_only_counts():
    assert explained(["insult"], action="allow") == []
    assert explained(["insult"], action="allow", watch_only=True, would_be="hide")


@given(st.text("あ。. \n!x{}%", min_size=1, max_size=200), st.data())
def test_an_explanation_quotes_only_the_comment(text, data):
    spans = data.draw(st.lists(st.sets(st.integers(0, len(text)), min_size=2, max_size=2).map(sorted), max_size=8))
    (each,) = explained(["insult"], [(*span, "insult") for span in spans], text=text)
    assert all(quote in text for quote in re.findall("「([^…」]*)", each.text))
    assert all(any(first <= start and end <= last for first, last in each.sentences) for start, end in each.words)


def test_moderate_explains_on_request_and_otherwise_prints_no_text():
    events = b"\n".join(map(as_bytes, [comment("1", "この記者は本当に低能だな"), comment("2", FINE)])).decode()
    flagged, fine = json_lines(mimawari("moderate", "-", "--explain", "ja", stdin=events).stdout)
    assert re.fullmatch("「.*低能.*」という表現が誹謗中傷にあたるため", flagged["explanations"][0]["text"])
    assert fine["explanations"] == []
    assert "低能" not in mimawari("moderate", "-", stdin=events).stdout
