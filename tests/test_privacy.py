"""Erasure, retention and legal holds, on SQLite and on PostgreSQL."""

from datetime import UTC, datetime, timedelta

import pytest

from mimawari.errors import Rebuff
from mimawari.patrol import labels
from mimawari.privacy import erasure, holds, retention
from mimawari.store import feedback, tables
from tests.desk import POLICY, staff
from tests.newsroom import about, as_bytes, comment, mimawari

THEN = "2026-01-01T00:00:00Z"


@pytest.fixture
async def desk(desk):
    await desk.go_live(POLICY + "second_review_rate = 0")
    return desk


@pytest.fixture
def later(monkeypatch):
    """Move the clock of the background's privacy work."""

    def by(**delta):
        clock = type("Later", (datetime,), {"now": staticmethod(lambda _: datetime.now(UTC) + timedelta(**delta))})
        for module in (erasure, retention):
            monkeypatch.setattr(module, "datetime", clock)

    return by


async def traces(desk, word="secret"):
    """The tables that hold the word."""
    return {name for name, rows in (await desk.everything()).items() if word in repr(list(map(tuple, rows)))}


async def test_an_erased_author_is_gone_and_a_replay_does_not_bring_them_back(desk, later, tmp_path):
    theirs = {"author_id": "secret-author", "created_at": THEN}
    events = [
        *(comment(text="abuse secret", **theirs), comment(text="rude secret", revision=2, **theirs)),
        *(
            comment("c2", "rude secret", **theirs),
            about("appeal", "c2", note="secret"),
            comment("c3", ["secret"], **theirs),
        ),
        *(
            comment("kept", "fine", author_id="u2"),
            about("report", "kept", reporter_id="secret-author", reason="secret"),
        ),
        as_bytes(comment("cut", "fine secret", **theirs))[:-5],
    ]
    await desk.send(*events, comment(text="fine elsewhere", site="other", author_id="u1"))
    await desk.rule(staff("one"), "hide", "c1")
    await feedback.save(desk.database, "news", None, "abuse secret", {})
    await desk.catch_up()

    assert await erasure.erase_author(desk.database, "news", "secret-author", "admin") == 3
    assert await traces(desk) == {"erased_authors"}
    await desk.send(comment("in flight", "fine secret", **theirs), policy=POLICY)
    later(seconds=31)
    await desk.catch_up()
    assert await desk.send(*events, comment("from the backlog", "abuse secret", **theirs)) == []
    assert await traces(desk) == set()
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.glob("*/test.db*"))
    assert [label async for label in labels.labels(desk.database, "news")] == []
    assert await desk.queues() == {"kept": "reported"}
    assert [row.comment_id for row in await desk.rows(tables.search_index)] == ["kept", "c1"]

    fresh = comment("new", "abuse", author_id="secret-author", created_at=datetime.now(UTC).isoformat())
    assert await desk.send(fresh) == [(1, 1, "hide")], "erasure is no way round moderation"


async def test_erasure_stays_within_its_site(desk, url):
    for site in ("news", "other"):
        event = comment(text=f"fine of-{site}", site=site, author_id=7, created_at=THEN)
        await desk.send(event, as_bytes(event)[:-5])
    assert (
        "no site named nwes" in mimawari("erase", "--site", "nwes", "--author", "7", MIMAWARI_DATABASE_URL=url).stderr
    )
    assert "erased: 1" in mimawari("erase", "--site", "news", "--author", "7", MIMAWARI_DATABASE_URL=url).stderr
    await desk.send(comment("c2", "fine of-other", site="other", author_id=7, created_at=THEN))
    assert (await traces(desk, "of-news"), await traces(desk, "of-other")) == (set(), {"comments", "dead_letters"})
    assert not any(row.deleted for row in await desk.rows(tables.comments) if row.site == "other")


async def test_old_text_is_purged_and_stays_so_while_decisions_and_waiting_comments_remain(desk, later, monkeypatch):
    monkeypatch.setattr(retention, "_AT_ONCE", 2)
    events = [
        *(comment(text="abuse secret", author_id="secret"), comment(text="rude secret", revision=2)),
        *(
            about("report", reason="secret"),
            comment("c2", "fine secret", article_id="never"),
            comment("c3", ["secret"]),
        ),
    ]
    await desk.send(*events, comment("waiting", "rude lingers"), comment(text="fine elsewhere", site="other"))
    await desk.rule(staff("one"), "hide", "c1", "c3")
    await feedback.save(desk.database, "news", None, "secret", {})
    later(days=400)
    await desk.catch_up()
    assert "comments" in await traces(desk), "nothing is purged until a site says so"

    await retention.keep_for(desk.database, "news", 30, "admin")
    history = await desk.rows(tables.decisions)
    later(days=29)
    await desk.catch_up()
    assert "comments" in await traces(desk)
    later(days=31)
    await desk.catch_up()
    assert await desk.send(*events, comment(text="fine secret", revision=0)) == []
    assert (await traces(desk), await desk.rows(tables.decisions)) == (set(), history)
    assert await traces(desk, "lingers") == await traces(desk, "elsewhere") == {"comments"}
    assert await desk.send(comment("c2", "abuse"), comment(text="fine", revision=3)) == [(1, 2, "hide"), (3, 4, "hide")]


@pytest.mark.parametrize("how", ["delete", "author", "purge"])
async def test_a_hold_keeps_every_text_until_it_is_released(desk, later, how):
    await desk.send(*(comment(text=f"fine secret {n}", revision=n, author_id="u1") for n in (1, 2)))
    await holds.place(desk.database, "news", "c1", "case 12", "admin")
    await desk.send(comment(text="fine secret 3", revision=3), *[about("delete")] * (how == "delete"))
    if how == "author":
        await erasure.erase_author(desk.database, "news", "u1", "admin")
    await retention.keep_for(desk.database, "news", 1, "admin")
    later(days=2)
    await desk.catch_up()

    assert await traces(desk) == {"held_texts"}
    hold, texts = await holds.read(desk.database, "news", "c1", "admin")
    assert (hold.author_id, [text for _, text in texts]) == ("u1", [f"fine secret {n}" for n in (1, 2, 3)])
    await holds.release(desk.database, "news", "c1", "admin")
    assert await traces(desk) == set()
    acts = [row.act for row in await desk.rows(tables.audit_log) if row.subject == "c1"]
    assert acts == ["hold_placed", "hold_read", "hold_released"]
    with pytest.raises(Rebuff, match="erased already"):
        await holds.place(desk.database, "news", "c1", "too late", "admin")


async def test_a_delete_reaches_broken_bytes_and_a_hold_keeps_what_was_cut_off(desk):
    await desk.send(
        comment("a/b", "fine " + "x" * 20_000 + "secret"), as_bytes(comment("a/b", "secret"))[:-2].replace(b"/", b"\\/")
    )
    await holds.place(desk.database, "news", "a/b", "case 12", "admin")
    await desk.send(about("delete", "a/b"))
    assert await traces(desk) == {"held_texts"}
    assert sum("secret" in text for _, text in (await holds.read(desk.database, "news", "a/b", "admin"))[1]) == 2


async def test_a_purged_comment_can_still_be_reported_reviewed_and_explained(console, api, later):
    await console.send(comment(text="fine a@example.com"), comment("reply", "fine", parent_id="c1"))
    await console.rule(staff("one"), "allow", "c1")
    await retention.keep_for(console.database, "news", 1, "admin")
    later(days=2)
    await console.catch_up()
    await console.send(about("report", rights_holder=True))
    two = await console.member("two")
    assert "passed its retention" in (await two.get("/review")).text
    for path, query in (("/search", {"q": "c1"}), ("/bulk", {"id": "c1", "by": "likeness"})):
        assert (await two.get(path, params=query)).status_code == 200
    await console.rule(staff("two"), "hide", "c1", reasons=["contact_details"])
    (ground,) = (await api.get("/v1/statements/c1")).json()["grounds"]
    assert (ground["explanation"], ground["quotes"], bool(ground["clause"])) == (None, [], True)
