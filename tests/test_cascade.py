"""How text is cut up, which of it reaches the encoder, and the evidence that comes back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.processors import TemplateProcessing

from mimawari.events.inbound import lead
from mimawari.events.scores import Mark
from mimawari.scoring import ngrams
from mimawari.scoring.bundle import TOKENIZER
from mimawari.scoring.engine import Engine
from mimawari.scoring.evidence import Run, strongest_runs
from mimawari.scoring.passages import cut, is_latin
from mimawari.scoring.windows import PADDING, TOKEN_BUDGET, WINDOW, Windows, by_length, load_tokenizer
from tests.newsroom import ABUSE, FINE, SAMPLE_TEXTS, article


@given(st.lists(st.sampled_from(["あ" * 9, "word " * 6, "。", ". ", "!", "「", "」", "\n", '"', "x"]), max_size=150))
def test_passages_cover_the_text_and_overlap_where_no_sentence_ends(parts):
    text, reached = "".join(parts), 0
    for start, end in cut(text):
        assert end - start <= (360 if is_latin(text) else 96)
        if end > reached:
            assert start <= reached - (0 if not reached or text[reached - 1] in "。.!\n" else 20)
            reached = end
    assert reached == len(text)


CIVIL = "今回の制度改正については現場の負担も考えながら丁寧に議論を進めてほしいと思います"


@pytest.mark.parametrize(
    "text",
    [
        *(f"{CIVIL}{stop}お前は死ね{stop}{CIVIL}" for stop in "。\n"),
        *(f"{CIVIL}。" * times + "死ね" for times in (1, 2)),
        *(separator.join("お前なんか殺すぞ") for separator in "\n/・"),
        "お前は死\nね",
        "I will kill you😂😂😂",
        f"{CIVIL}。I will kill you",
    ],
)
def test_neither_company_nor_separators_nor_emoji_hide_plain_abuse(engine, bundle, text):
    assert engine([text], [""])[0][0, 0] >= bundle.manifest.thresholds["toxicity"].review


def test_emoji_and_links_do_not_decide_the_script():
    texts = [
        "so good😂😂😂😂😂😂",
        "これ https://example.com/articles/3f9a1c7e5b2d4a60b8c1",
        "sns は",
        "the word 草 means lol",
    ]
    assert list(map(is_latin, texts)) == [True, False, False, True]


def test_a_quotation_stays_with_the_words_that_object_to_it():
    quoting = "昨日の夜に駅前の広場で見かけた人たちが言っていた「もう黙れ。死ね。」は許されない言葉だと思います。"
    assert next(cut(quoting + FINE * 3)) == (0, len(quoting))


@given(st.integers(0, 900))
def test_windows_cover_every_token(bundle, words):
    tokenizer = load_tokenizer(bundle.folder / TOKENIZER)
    windows = Windows(tokenizer, ["ok", " ".join(["the"] * words)])
    assert {token for _, start, end in windows.cuts[1:] for token in range(start, end)} == set(range(words))
    for row, (_, start, end) in zip(windows.ids[1:], windows.cuts[1:], strict=True):
        assert row[row != PADDING].tolist() == tokenizer.encode(" ".join(["the"] * (end - start))).ids


@pytest.mark.parametrize("template", ["$A", "s $A", "$A e s", "s $A e"])
def test_special_tokens_stand_where_the_tokenizer_puts_them(template):
    tokenizer = Tokenizer(WordLevel({"s": 0, "e": 1, "a": 2, "b": 3}, "a"))
    tokenizer.post_processor = TemplateProcessing(template, special_tokens=[("s", 0), ("e", 1)])
    (row,) = Windows(tokenizer, ["b"]).ids
    assert row[row != PADDING].tolist() == tokenizer.encode("b").ids


@given(st.lists(st.integers(2, WINDOW), max_size=80))
def test_groups_hold_every_row_once_within_the_budget(lengths):
    ids = np.where(np.arange(WINDOW) < np.array(lengths, int)[:, None], 5, PADDING)
    groups = by_length(ids)
    assert sorted(row for rows, _ in groups for row in rows) == list(range(len(lengths)))
    assert all(len(rows) * width <= TOKEN_BUDGET and width == max(lengths[r] for r in rows) for rows, width in groups)


@given(st.lists(st.text(max_size=6), min_size=1, max_size=5))
def test_ngrams_do_not_run_from_one_text_into_the_next(texts):
    owners, buckets = ngrams.hashed(texts)
    assert all(np.array_equal(buckets[owners == n], ngrams.hashed([text])[1]) for n, text in enumerate(texts))


def test_even_in_heated_threads_many_comments_skip_the_encoder_and_few_decisions_differ_for_it(bundle):
    engine, leads = Engine.in_process(bundle), [""] * len(SAMPLE_TEXTS)
    quick, encoded = engine(SAMPLE_TEXTS, leads)[0][:, 0], engine.judge.encoded
    engine.judge.doubt_everything()
    whole, review = engine(SAMPLE_TEXTS, leads)[0][:, 0], bundle.manifest.thresholds["toxicity"].review
    assert (whole >= review).sum() <= encoded < len(SAMPLE_TEXTS) * 2 / 3
    assert ((quick >= review) != (whole >= review)).mean() <= 0.02


def evidence(engine, text):
    return [Mark(*span) for span in engine([text], [""])[1][0].tolist() if span[0] >= 0]


@pytest.mark.parametrize(
    ("text", "insult", "threat"),
    [
        ("この記者は本当に低能だな。会社ごと燃やして殺してやるよ", "低能", "殺して"),
        ("What a moron. I am going to shoot him tonight.", "moron", "shoot"),
    ],
)
def test_evidence_tells_an_insult_from_a_threat_beside_it(engine, text, insult, threat):
    marks = evidence(engine, text)
    insults, threats = ("|".join(text[m.start : m.end] for m in marks if m.supports(k)) for k in ("insult", "violence"))
    assert insult in insults
    assert threat in threats
    assert insult not in threats


def test_evidence_counts_code_points_of_the_text_as_it_was_sent(engine):
    text = "👨‍👩‍👧 ｶﾞｯｶﾘ㍿です。" + FINE * 4 + "Ｗｈａｔ ａｎ ｉｄ\u200bｉｏｔ"
    (mark,) = evidence(engine, text)
    assert text[mark.start : mark.end].endswith("ｉｄ\u200bｉｏｔ")
    assert mark.start >= text.index("Ｗ")


def test_a_civil_comment_has_no_evidence(engine):
    assert evidence(engine, FINE) == []
    assert evidence(engine, ABUSE)


def test_evidence_is_whole_words_and_never_a_stray_particle():
    tokens = [Run(3, 6, 2.0, 2), Run(14, 15, 3.0, 2), Run(16, 18, -2.0, 2)]
    assert [run[:2] for run in strongest_runs("you idiots, ねえは ok", tokens, 0, 99)] == [(4, 10)]
    assert strongest_runs("https://a.example/idiot", [Run(18, 23, 2.0, 2)], 0, 99) == []


def test_punctuation_does_not_outshine_a_word_nor_many_insults_a_threat():
    assert [run[:2] for run in strongest_runs("idiot, really !", [Run(0, 5, 1, 2), Run(14, 15, 2.5, 2)], 0, 1)] == [
        (0, 5)
    ]
    tokens = [*(Run(at, at + 2, 5, 2) for at in range(0, 45, 5)), Run(45, 47, 3, 4)]
    runs = strongest_runs("ab , " * 10, tokens, 0, 1, likely=6)
    assert [run.kinds for run in runs] == [2] * 7 + [4]


@pytest.mark.parametrize("length", [1, 30])
def test_reactions_and_replies_are_on_topic_and_spam_is_not(engine, bundle, length):
    reactions = [
        "残念",
        "えー",
        "たしかに。",
        "そうですよね、同感です",
        "それは違うと思う",
        "So true.",
        "I agree with you",
    ]
    spam = ["スマホだけで月30万円！副業の詳細はプロフィールから", "Make $900 a day from home, click my profile now"]
    opening = lead(article()["title"], article()["body"] + "".join(SAMPLE_TEXTS[:length]))
    scores = engine(reactions + spam, [opening] * 9)[0][:, -1]
    assert (scores >= bundle.manifest.thresholds["off_topic"].review).tolist() == [False] * 7 + [True] * 2
