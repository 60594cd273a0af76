"""Live policies, back-tests, watch terms, surges and the dashboard's figures, on SQLite and on PostgreSQL."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from mimawari.errors import Rebuff
from mimawari.events.inbound import Comment
from mimawari.patrol import backlog, backtest, figures, surge, verdicts
from mimawari.policy.case import Scored
from mimawari.policy.site import parse_policies
from mimawari.store import policies, tables
from tests.desk import POLICY, staff
from tests.newsroom import about, assessment, comment, mimawari

ONE, TWO, HOUR = staff("one"), staff("two"), timedelta(hours=1)


@pytest.fixture
async def desk(desk):
    await desk.go_live(POLICY + 'second_review_rate = 0\nexempt_authors = ["desk"]')
    return desk


def policy(toml, version=2):
    return parse_policies(f"[sites.news]\nversion = {version}\n{toml}", "policy").of("news")


async def tried(desk, toml):
    name = await backtest.begin(desk.database, "news", "lead", (await desk.clerk.policy("news")).name, policy(toml))
    await desk.catch_up()
    return await backtest.draft(desk.database, "news", name)


async def test_a_back_test_says_what_would_change_and_against_which_verdicts(desk, monkeypatch):
    monkeypatch.setattr(backtest, "_AT_ONCE", 2)
    await desk.send(*(comment(name, "rude") for name in ("cleared", "removed", "waiting", "waiting too", "gone")))
    await desk.send(comment("edited", "rude"), comment("edited", "fine カス", revision=2), comment("same", "abuse"))
    await desk.send(about("delete", "gone"), comment("theirs", "rude", site="other"))
    await desk.rule(ONE, "allow", "cleared")
    await desk.rule(ONE, "hide", "removed")
    before = await desk.shown()
    draft = await tried(desk, 'block_phrases = ["カス"]\nthresholds.toxicity.hide = 0.55')
    assert (draft.findings.tried, draft.findings.judged, await desk.shown()) == (6, 2, before)
    assert {(e.before, e.after, e.verdict, e.is_against_patrol): sorted(e.examples) for e in draft.findings.shifts} == {
        ("review", "hide", "allow", True): ["cleared"],
        ("review", "hide", "hide", False): ["removed"],
        ("review", "hide", None, False): ["waiting", "waiting too"],
        ("allow", "hide", None, False): ["edited"],
    }
    assert (await backtest.publish(desk.database, "news", draft.id, "lead")).version == 2
    assert await desk.send(comment("next", "rude")) == [(1, 1, "hide")]


async def test_a_draft_is_published_only_after_its_back_test_and_over_the_version_it_edited(desk):
    first, second = await tried(desk, "audit_rate = 0.1"), await tried(desk, "audit_rate = 0.2")
    untried = await backtest.begin(desk.database, "news", "lead", first.base.name, policy(""))
    with pytest.raises(Rebuff, match="not finished"):
        await backtest.publish(desk.database, "news", untried, "lead")
    await backtest.publish(desk.database, "news", first.id, "lead")
    with pytest.raises(Rebuff, match="has become 2-"):
        await backtest.publish(desk.database, "news", second.id, "lead")


async def test_a_file_never_silently_overwrites_a_newer_policy(desk, url, tmp_path):
    edited = await backtest.publish(desk.database, "news", (await tried(desk, 'block_phrases = ["カス"]')).id, "lead")
    file = tmp_path / "policy.toml"

    def run(*arguments):
        return mimawari("policy", *arguments, MIMAWARI_DATABASE_URL=url)

    for version, advice in ((2, "raise `version`"), (3, f"--replace {edited.name}")):
        file.write_text(toml := f"[sites.another]\nversion = 1\n[sites.news]\nversion = {version}")
        refused = run("import", file)
        assert (refused.returncode, advice in refused.stderr) == (2, True)
        assert list((await policies.export(desk.database)).sites) == ["news"], "all or none"
    await desk.go_live(toml)  # As a worker does when it starts.
    assert await desk.clerk.policy("news") == edited

    file.write_text(run("export").stdout)
    assert parse_policies(file.read_text(), "export").of("news") == edited
    file.write_text(toml)
    assert run("import", file, "--replace", edited.name).returncode == 0
    assert (await desk.clerk.policy("news")).version == 3


@pytest.mark.parametrize("action", ["review", "hide"])
async def test_a_watch_term_applies_to_new_and_recent_comments_and_expires(desk, action):
    await desk.send(*(comment(name, "fine あの愛人の件") for name in ("recent", "cleared")), comment("other", "fine"))
    await desk.send(comment("staff", "fine 愛人", author_id="desk"), comment("theirs", "fine 愛人", site="other"))
    await desk.rule(ONE, "allow", "cleared")
    await surge.add_terms(desk.database, "news", "lead", ["愛人"], action, HOUR)
    assert await desk.send(comment("new", "fine 愛人")) == [(1, 1, action)]
    await desk.catch_up()
    assert {name: each for name, each in (await desk.shown()).items() if each != "allow"} == {
        "recent": action,
        "new": action,
    }
    last = json.loads([row for row in await desk.rows(tables.decisions) if row.comment_id == "recent"][-1].body)
    assert (last["seq"], last["evidence"]) == (2, [{"start": 7, "end": 9, "reason": "watch_term"}])
    assert sorted(await desk.hold(ONE, reason="watch_term")) == ["new", "recent"]

    await desk.database.write(tables.watch_terms.update().values(until=datetime.now(UTC)))
    assert await desk.send(comment("late", "fine 愛人")) == [(1, 1, "allow")]


async def test_a_watch_term_marks_a_comment_that_is_in_review_already(desk):
    await desk.send(comment(text="rude 愛人"))
    await surge.add_terms(desk.database, "news", "lead", ["愛人"], "review", HOUR)
    await desk.catch_up()
    assert await desk.hold(ONE, reason="watch_term") == ["c1"]


async def test_a_watch_term_catches_a_batch_that_was_in_flight(desk, monkeypatch):
    await surge.add_terms(desk.database, "news", "lead", ["愛人"], "review", HOUR)
    await desk.catch_up()
    await desk.send(comment(text="fine 愛人"), policy=POLICY)  # It read the policy before the term came.
    later = datetime.now(UTC) + timedelta(seconds=31)
    monkeypatch.setattr(surge, "datetime", type("Later", (datetime,), {"now": staticmethod(lambda _: later)}))
    await desk.catch_up()
    assert await desk.shown() == {"c1": "review"}
    assert [row.swept_to for row in await desk.rows(tables.watch_terms)] == [None]


async def test_a_watch_term_hides_nothing_in_watch_only_mode(desk):
    await desk.go_live("[sites.news]\nversion = 2\nwatch_only = true")
    await desk.send(comment(text="fine 愛人"))
    await surge.add_terms(desk.database, "news", "lead", ["愛人"], "hide", HOUR)
    await desk.catch_up()
    assert (await desk.shown(), await desk.queues()) == ({"c1": "allow"}, {"c1": "hidden"})


async def test_a_term_that_would_hide_much_of_the_site_is_refused(desk):
    await desk.send(*(comment(f"c{n}", "fine この記事") for n in range(60)))
    await desk.catch_up()
    with pytest.raises(Rebuff, match="60 of the newest 60"):
        await surge.add_terms(desk.database, "news", "lead", ["の"], "hide", HOUR)


async def test_a_surge_suspends_minor_items_and_groups_copies(desk):
    await desk.send(comment("drawn", "fine"), policy=POLICY.replace("= 0", "= 1"))
    await desk.clerk.apply([Scored(Comment(site="news", comment_id="aside", text="…"), assessment(off_topic=0.9))])
    await desk.send(comment("a", "rude 消えろ"), comment("b", "rude 消えろ！！"), comment("c", "rude  消 え ろ。"))
    await desk.send(comment("appealed", "rude 消えろ"), about("appeal", "appealed"))
    await surge.set_surge(desk.database, "news", "lead", HOUR)
    assert sorted(await desk.hold(ONE)) == ["a b c", "appealed"]
    await desk.send(comment("late", "rude 消えろ"))
    assert sorted(await desk.hold(ONE)) == ["a b c", "appealed"]
    await desk.rule(ONE, "hide", *"abc", "late", "appealed", method="group")
    waiting = await backlog.measure(desk.database, ["news"])
    assert (await desk.hold(ONE), waiting.served()[0], waiting.suspended()) == ([], 0, 2)

    await desk.database.write(tables.sites.update().values(surge_until=datetime.now(UTC)))
    assert await desk.hold(ONE) == ["aside", "drawn"]


async def test_figures_count_only_verdicts_that_stand(desk):
    await desk.send(*(comment(f"h{n}", "abuse") for n in range(10)))
    for name, action, seconds in [("h0", "allow", 2), ("h1", "hide", 4), ("h2", "hide", 6), ("h3", "hide", 30)]:
        await desk.rule(ONE, action, name, seconds=seconds)
    await verdicts.undo(desk.database, ONE, "news", (await desk.rule(ONE, "allow", "h4", seconds=1)).id)
    await desk.rule(ONE, "hide", "h6", method="bulk")
    await desk.rule(TWO, "hide", "h0")
    await desk.rule(TWO, "allow", "h1")
    await desk.rule(ONE, "escalate", "h5", note="?", seconds=99)
    await desk.catch_up()
    found = await figures.gather(desk.database, ["news"], 7, ZoneInfo("Asia/Tokyo"))
    assert found.reverted == {"toxicity": pytest.approx((0.25, 0.0456, 0.6994, 4), abs=1e-4)}
    assert (found.all_handling, len(found.handling), found.missed) == ((4, 4, 30), 7, None)
    assert (found.now.served()[0], found.samples[-1][1]) == (5, 5)


async def test_the_estimate_of_missed_abuse_is_not_inflated_by_reports(desk):
    await desk.send(*(comment(f"c{n}", "fine") for n in range(100)), policy=POLICY.replace("= 0", "= 1"))
    await desk.send(*(about("report", f"c{n}") for n in range(5)))
    for n in range(10):
        await desk.rule(ONE, "hide" if n < 5 else "allow", f"c{n}")
    found = await figures.gather(desk.database, ["news"], 1, ZoneInfo("UTC"))
    assert (found.missed.value, found.missed.cases, found.unreviewed_sample) == (pytest.approx(0.05), 10, 90)
    assert found.missed.low < 0.05 < found.missed.high


async def test_agreement_between_first_and_second_reviews(desk):
    await desk.go_live("[sites.news]\nversion = 2\nsecond_review_rate = 1")
    for n, (first, second) in enumerate([("hide", "hide")] * 2 + [("allow", "allow"), ("allow", "hide")]):
        await desk.send(comment(f"c{n}", "rude"))
        await desk.rule(ONE, first, f"c{n}")
        await desk.rule(TWO, second, f"c{n}", method="blind")
    found = await figures.gather(desk.database, ["news"], 30, ZoneInfo("UTC"))
    assert (found.agreement.value, found.kappa) == (0.75, 0.5)


def test_watch_terms_are_no_part_of_a_policys_name():
    assert replace(policy(""), watch_terms={"hide": ("x",)}).name == policy("").name
