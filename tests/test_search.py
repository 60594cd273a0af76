"""Search and bulk selection, on SQLite and on PostgreSQL."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimawari.events.grams import grams
from mimawari.events.text import fold
from mimawari.patrol import search, selection
from mimawari.patrol.search import Query
from mimawari.policy.case import Case
from mimawari.policy.phrases import Phrases
from mimawari.store import search_index, tables
from tests.desk import staff
from tests.newsroom import SAMPLE_TEXTS, about, comment


async def found(desk, words="", site="news", **filters):
    names, before = [], None
    while True:
        hits, before = await search.search(desk.database, site, Query(words, **filters), before, page=7)
        names += [hit.decided.case.comment_id for hit in hits]
        if before is None:
            return names


async def test_search_in_japanese_and_english(desk):
    texts = {
        "tax": "fine 消費税の増税に反対です",
        "kana": "fine ｾﾞｲｷﾝ の 無駄\n遣い 😀",
        "apart": "fine 消費は増えたが費税は知らない",
        "english": "fine The TAX rise, 100% of it",
        "taxi": "rude taxi_rank15",
    }
    await desk.send(*(comment(name, text, author_id=name[0], article_id=name[-1]) for name, text in texts.items()))
    await desk.send(comment("theirs", "fine 消費税", site="other"))
    await desk.catch_up()
    for words, expected in {
        "消費税": ["tax"],
        "税": ["apart", "tax"],
        "ゼイキン": ["kana"],
        "無駄遣い": ["kana"],
        "の": ["kana", "tax"],
        "😀": ["kana"],
        "反対　消費": ["tax"],
        "ｒｉｓｅ tax": ["english"],
        '"rise tax"': [],
        "%": ["english"],
        "_": ["taxi"],
        "rank": ["taxi"],
        "' OR 1=1 --": [],
        "apart": ["apart"],
    }.items():
        assert await found(desk, words) == expected, words
    assert await found(desk, author="t") == ["taxi", "tax"]
    assert await found(desk, "税", article="t") == ["apart"]
    assert await found(desk, state="waiting") == ["taxi"]
    (hit,) = (await search.search(desk.database, "news", Query("ゼイキン"))).hits
    assert [texts["kana"][start:end] for start, end in hit.spans] == ["ｾﾞｲｷﾝ"]


async def test_search_follows_edits_and_deletes_before_the_index_does(desk):
    await desk.send(comment("edited", "fine 最初の文"), comment("gone", "fine 最初の文"))
    await desk.catch_up()
    await desk.send(comment("edited", "fine 直した文", revision=2), about("delete", "gone"))
    assert await found(desk, "最初") == []
    assert [row.comment_id for row in await desk.rows(tables.search_index)] == ["edited"]
    await desk.catch_up()
    assert await found(desk, "直した") == ["edited"]


@pytest.mark.parametrize("patience", [0, 60])
async def test_paging_through_many_eras_finds_what_a_scan_finds(desk, monkeypatch, patience):
    monkeypatch.setattr(search_index, "ERA", 32)
    monkeypatch.setattr(search_index, "_CANDIDATES", 10)
    monkeypatch.setattr(search, "PATIENCE", patience)
    for start in range(0, len(SAMPLE_TEXTS), 50):
        await desk.send(*(comment(f"c{n}", f"fine {SAMPLE_TEXTS[n]}") for n in range(start, start + 50)))
    await desk.catch_up()
    for words in ("です", "日本", "the", "人", "fine"):
        matcher = Phrases([words], [])
        expected = [f"c{n}" for n, text in enumerate(SAMPLE_TEXTS) if matcher.blocked(fold(f"fine {text}"))]
        assert expected
        assert sorted(await found(desk, words)) == sorted(expected)


@given(st.text("あい税ｶﾞガー、 ab1é😀-", max_size=12), st.text("あい税ガー、 ab1😀-", min_size=1, max_size=3))
def test_a_text_has_the_grams_of_each_phrase_that_it_holds(text, phrase):
    text = fold(text + phrase + text)
    if fold(phrase).strip() and Phrases([phrase], []).blocked(text):
        assert set(grams(fold(phrase))) <= set(grams(text))


async def test_near_duplicates_are_found_and_other_comments_are_not(desk):
    draw, model = (
        random.Random(1),
        "fine 在宅で月収五十万円、スマホだけで稼げる方法を今だけ無料で公開しています。詳しくはプロフィールへ",
    )
    copies = {
        f"copy{n}": model[:at] + "★" + model[at + 1 :] + "！" * n for n, at in enumerate(draw.sample(range(5, 50), 20))
    }
    await desk.send(*(comment(f"c{n}", f"fine {text}") for n, text in enumerate(SAMPLE_TEXTS)))
    await desk.send(*(comment(*each) for each in copies.items()), comment("theirs", model, site="other"))
    await desk.send(comment("half", model[:25] + SAMPLE_TEXTS[2]))
    await desk.catch_up()
    chosen = await selection.like(desk.database, Case("news", "model", text=model), "hide")
    assert {each.case.comment_id for each in chosen.comments} == set(copies)


async def test_an_authors_selection_holds_only_what_would_change(desk):
    texts = {"fine": "fine", "rude": "rude", "done": "abuse", "appealed": "abuse", "gone": "rude"}
    await desk.send(
        *(comment(*each, author_id="u1") for each in texts.items()), comment("others", "rude", author_id="u2")
    )
    await desk.rule(staff("one"), "hide", "done", method="bulk")
    await desk.send(about("appeal", "appealed"), about("delete", "gone"))
    for action, expected in {"hide": {"fine", "rude"}, "allow": {"rude", "done"}}.items():
        chosen = await selection.by_author(desk.database, "news", "u1", action)
        assert {each.case.comment_id for each in chosen.comments} == expected
