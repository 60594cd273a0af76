"""Queues, claims, verdicts and undo, on SQLite and on PostgreSQL."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import text

from mimawari.access.accounts import Roster
from mimawari.access.staff import Forbidden
from mimawari.errors import Outage
from mimawari.patrol import claims, labels, verdicts
from mimawari.policy.verdict import Conflict
from mimawari.store import tables
from tests.desk import POLICY, staff
from tests.newsroom import about, comment

ONE, TWO, LEAD = staff("one"), staff("two"), staff("lead", "lead")


@pytest.fixture(autouse=True)
async def _live(desk):
    await desk.go_live(POLICY + "second_review_rate = 0")


async def with_policy(desk, settings):
    await desk.go_live(f"[sites.news]\nversion = 2\n{settings}")


async def in_order(desk):
    return [row.comment_id for row in sorted(await desk.rows(tables.review_items), key=lambda row: row.due)]


async def expire_claims(desk):
    await desk.database.write(
        tables.review_items.update().values(claimed_until=datetime.now(UTC) - timedelta(seconds=1))
    )


async def test_items_are_served_by_severity_reports_and_age(desk):
    await desk.send(comment("mild", "fine"), about("report", "mild", reporter_id="u1"))
    await desk.send(comment("rude", "rude"), comment("abuse", "abuse"), comment("mobbed", "rude"))
    await desk.send(*(about("report", "mobbed", reporter_id=f"u{n}") for n in range(5)))
    assert await in_order(desk) == ["mobbed", "abuse", "rude", "mild"]
    assert await desk.hold(ONE) == ["mobbed", "abuse"]

    long_ago = datetime.now(UTC) - timedelta(days=2)
    await desk.database.write(tables.review_items.update().filter_by(comment_id="mild").values(opened_at=long_ago))
    await desk.send(about("report", "mild", reporter_id="u1", reason="again"))
    assert (await in_order(desk))[0] == "mild", "nothing starves"
    await desk.send(comment("claimed", "abuse"), about("report", "claimed", rights_holder=True))
    assert (await in_order(desk))[0] == "claimed", "what is grave passes a backlog"
    assert (await desk.queues())["claimed"] == "reported"


async def test_a_comment_has_one_item_that_counts_distinct_reporters(desk):
    reports = [about("report", reporter_id=who, event_id=f"e{n}") for n, who in enumerate([1, "1", "u2", None, None])]
    await desk.send(reports[0], comment(text="fine"))
    await desk.send(*reports)
    assert [(row.queue, row.reporters) for row in await desk.rows(tables.review_items)] == [("reported", 3)]


async def test_reports_do_not_reopen_a_cleared_comment_until_it_changes(desk):
    await desk.send(comment(text="rude"))
    await desk.rule(ONE, "allow", "c1")
    await desk.send(about("report", reporter_id="u1"))
    assert await desk.queues() == {}
    await desk.send(comment(text="fine now", revision=2), about("report", reporter_id="u2"))
    assert await desk.queues() == {"c1": "reported"}


@pytest.mark.parametrize("action", ["allow", "hide"])
async def test_a_rights_holders_request_always_reopens(desk, action):
    await desk.send(comment(text="rude"))
    for number, spelling in enumerate([True, "true"]):
        await desk.rule(ONE, action, "c1")
        await desk.send(about("report", rights_holder=spelling, event_id=f"e{number}"))
        assert await desk.queues() == {"c1": "reported"}


async def test_a_hide_at_a_rights_holders_request_says_so(desk):
    await desk.send(comment(text="fine"), about("report", rights_holder=True))
    assert (await desk.rule(ONE, "hide", "c1")).decisions[0].reasons == ["rights"]


async def test_saving_the_same_text_again_does_not_overturn_a_verdict(desk):
    await desk.send(comment(text="abuse"))
    await desk.rule(ONE, "allow", "c1")
    assert (await desk.send(comment(text="abuse", revision=2)), await desk.queues()) == ([(2, 3, "allow")], {})
    assert (await desk.rule(ONE, "hide", "c1")).decisions[0].revision == 2


async def test_filters(desk):
    await desk.send(comment("a", "rude", article_id="a1"), comment("b", "abuse"), comment("c", "fine a@example.com"))
    await desk.send(comment("d", "rude", site="other"))
    both = staff("both")
    both.roles["other"] = "reviewer"
    for wish, expected in [
        ({"queue": "hidden"}, "b"),
        ({"article": "a1"}, "a"),
        ({"reason": "contact_details"}, "c"),
        ({"site": "other"}, "d"),
    ]:
        assert await desk.hold(both, afresh=True, **wish) == [expected]
    assert await desk.hold(ONE, site="other") == []


async def test_a_claim_is_a_lease(desk):
    await desk.send(comment("a", "abuse"), comment("b", "rude"), comment("c", "fine a@example.com"))
    assert (await desk.hold(ONE), await desk.hold(TWO), await desk.hold(ONE)) == (["a", "b"], ["c"], ["a", "b"])
    with pytest.raises(Conflict, match="one is reviewing"):
        await desk.rule(TWO, "allow", "a")
    await expire_claims(desk)
    assert await desk.hold(TWO) == ["c", "a"]
    assert await desk.hold(ONE) == ["b"]


async def test_a_skipped_item_goes_to_others_and_comes_back(desk):
    await desk.send(comment(text="rude"))
    await desk.hold(ONE)
    await claims.skip(desk.database, "one", [("news", "c1")])
    assert (await desk.hold(ONE), await desk.hold(TWO)) == ([], ["c1"])
    await expire_claims(desk)
    await desk.database.write(tables.skips.update().values(until=datetime.now(UTC)))
    assert await desk.hold(ONE) == ["c1"]


@pytest.mark.parametrize(
    "event", [comment(text="abuse", revision=2), about("appeal"), about("report", rights_holder=True), about("delete")]
)
async def test_a_verdict_on_what_the_reviewer_did_not_see_conflicts(desk, event):
    await desk.send(comment(text="rude"))
    ticket = await desk.ticket("c1")
    await desk.send(event)
    before = await desk.everything()
    with pytest.raises(Conflict):
        await desk.rule(ONE, "allow", ticket)
    assert await desk.everything() == before


async def test_a_hide_keeps_or_changes_the_reason(desk):
    await desk.send(comment(text="fine a@example.com"), comment("c2", "fine"))
    (kept,) = (await desk.rule(ONE, "hide", "c1")).decisions
    (changed,) = (await desk.rule(ONE, "hide", "c1", reasons=["spam"])).decisions
    assert (kept.reasons, len(kept.evidence), changed.reasons, changed.evidence) == (
        ["contact_details"],
        1,
        ["spam"],
        [],
    )
    await desk.send(comment(text="fine", revision=2))
    assert (await desk.rule(ONE, "hide", "c1")).decisions[0].reasons == ["spam"]
    assert (await desk.rule(ONE, "hide", "c2")).decisions[0].reasons == ["toxicity"]


async def test_an_appeal_goes_to_someone_else(desk):
    await desk.send(comment(text="abuse"))
    await desk.rule(LEAD, "hide", "c1")
    await desk.send(about("appeal"))
    assert await desk.hold(LEAD) == []
    with pytest.raises(Conflict, match="someone else"):
        await desk.rule(LEAD, "hide", "c1")
    assert await desk.hold(TWO) == ["c1"]
    await Roster(desk.database).add("lead", "news", "lead", oidc=True)
    with pytest.raises(Conflict, match="No lead may hear"):
        await desk.rule(TWO, "escalate", "c1", note="unsure")
    await Roster(desk.database).add("another", "news", "lead", oidc=True)
    await desk.rule(TWO, "escalate", "c1", note="unsure")
    assert (await desk.hold(LEAD), await desk.hold(staff("another", "lead"))) == ([], ["c1"])


async def test_an_escalation_waits_for_a_lead_and_publishes_nothing(desk):
    await desk.send(comment(text="rude"))
    await desk.hold(ONE)
    assert (await desk.rule(ONE, "escalate", "c1", note="a politician?")).decisions == []
    assert (await desk.queues(), await desk.hold(ONE), await desk.hold(TWO)) == ({"c1": "escalated"}, [], [])
    with pytest.raises(Conflict, match="waiting for a lead"):
        await desk.rule(TWO, "allow", "c1")
    assert await desk.hold(LEAD) == ["c1"]
    await desk.send(about("delete"))
    assert "politician" not in repr(await desk.everything())


@pytest.mark.parametrize("action", ["allow", "hide", "escalate"])
async def test_undo_puts_back_the_decision_the_item_and_its_place(desk, action):
    await desk.send(comment(text="abuse"), about("report", reporter_id="u1"))
    (item,), (first,) = await desk.rows(tables.review_items), await desk.rows(tables.decisions)
    deed = await desk.rule(ONE, action, "c1", note="why")
    with pytest.raises(Forbidden):
        await verdicts.undo(desk.database, TWO, "news", deed.id)
    await verdicts.undo(desk.database, ONE, "news", deed.id)

    (again,), last = await desk.rows(tables.review_items), (await desk.rows(tables.decisions))[-1]
    assert (again[:-2], again.claimed_by) == (item[:-2], "one")
    assert last.seq == (1 if action == "escalate" else 3)
    assert json.loads(last.body) | {"seq": 1, "decided_at": None} == json.loads(first.body) | {"decided_at": None}
    assert [label async for label in labels.labels(desk.database, "news")] == []
    assert [row.kind for row in await desk.rows(tables.requests)] == ["report"]
    with pytest.raises(Conflict):
        await verdicts.undo(desk.database, ONE, "news", deed.id)
    assert await desk.send(comment(text="fine", revision=2)) == [(2, last.seq + 1, "allow")], "patrol holds nothing"


async def test_undoing_a_bulk_action_leaves_what_has_changed_and_loses_no_report(desk):
    await desk.send(*(comment(name, "fine") for name in "abc"))
    deed = await desk.rule(ONE, "hide", *"abc", method="bulk")
    await desk.send(about("appeal", "a"), about("report", "b"))
    undone = await verdicts.undo(desk.database, LEAD, "news", deed.id)
    assert (len(undone.done), undone.conflicts) == (2, 1)
    assert await desk.shown() == {"a": "hide", "b": "allow", "c": "allow"}
    assert await desk.queues() == {"a": "appeal", "b": "reported"}


async def test_a_second_review_is_by_another_publishes_nothing_and_escalates_a_difference(desk):
    await with_policy(desk, "second_review_rate = 1")
    await desk.send(comment("agreed", "abuse"), comment("disputed", "rude"))
    await desk.hold(ONE)
    for name in ("agreed", "disputed"):
        await desk.rule(ONE, "hide", name)
    assert (await desk.hold(ONE), await desk.hold(TWO)) == ([], ["agreed", "disputed"])
    stale = await desk.ticket("agreed")
    assert (await desk.rule(TWO, "hide", "agreed", method="blind")).decisions == []
    await desk.rule(TWO, "allow", "disputed", method="blind")
    assert (await desk.queues(), await desk.shown()) == (
        {"disputed": "escalated"},
        {"agreed": "hide", "disputed": "hide"},
    )
    with pytest.raises(Conflict):
        await desk.rule(LEAD, "allow", stale, method="blind")
    await desk.rule(LEAD, "allow", "disputed")
    assert await desk.queues() == {}


async def test_a_label_is_the_last_verdict_with_the_text_that_was_judged(desk):
    await desk.send(comment(text="abuse one"), comment("gone", "rude"))
    await desk.rule(ONE, "allow", "c1", "gone")
    await desk.rule(ONE, "hide", "c1", reasons=["hate"])
    await verdicts.undo(desk.database, ONE, "news", (await desk.rule(ONE, "allow", "c1")).id)
    await desk.send(comment(text="fine two", revision=2), about("delete", "gone"))
    await desk.rule(TWO, "allow", "c1")
    found = [
        (each.text, each.level, each.categories, each.reviewer) async for each in labels.labels(desk.database, "news")
    ]
    assert found == [("abuse one", 2, "hate", "one"), ("fine two", 0, "", "two")]


@pytest.mark.parametrize("change", ["UPDATE audit_log SET actor = 'x'", "DELETE FROM audit_log"])
async def test_the_audit_log_is_append_only(desk, change):
    await desk.send(comment(text="rude"))
    await desk.rule(ONE, "hide", "c1")
    assert [(row.actor, row.act) for row in await desk.rows(tables.audit_log)][-1] == ("one", "hide")
    with pytest.raises(Outage, match="append-only"):
        await desk.database.write(text(change))
