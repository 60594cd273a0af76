"""Flame watch: the risk, a thread's state, what an alert does, and the Faust application."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from sqlalchemy import text

from benchmarks.flames import START, events_of, measure
from mimawari.evaluation.corpus import Corpus
from mimawari.events.scores import OPINION_SIZE
from mimawari.events.signals import Signal, Signals
from mimawari.files import export
from mimawari.local.roles import WATCH, metric
from mimawari.store import comments, sections, tables
from mimawari.stream.batch import swept
from mimawari.watch import threads
from mimawari.watch.file import flame_of, flames
from mimawari.watch.thread import Attention, Thread
from tests.desk import POLICY, staff
from tests.newsroom import FINE, article, assessment, comment, eventually, json_lines, mimawari

DEV, KEY = Corpus.own("dev").rows("written_flames"), ("news", "a1")
CIVIL, SHARP, HOSTILE = 2, 3.1, 4.7


def signals(levels, seconds=60, authors=None, toxicity=0.0, first=0):
    """Replies, each to the one before and at a given level of conflict."""
    made = []
    for n, level in enumerate(levels, first):
        opinion = np.array([level, level] + [0] * (OPINION_SIZE - 2), "<f2").tobytes()
        author, at = authors[n] if authors else abs(n), START.timestamp() + n * seconds
        made.append(Signal(f"c{n}", f"c{n - 1}", author, at, toxicity * (level > 4), opinion))
    return made


def flame(some):
    return next(flames({KEY: some}))


def fed(batches):
    """A thread that is alone on its site, and each change of its alert."""
    thread, minutes, changes = Thread(), Counter(), []
    for batch in batches:
        if admitted := thread.admit(batch):
            minutes += admitted
            changes += thread.read(Attention(minutes))
    return thread, [is_hot for is_hot, _ in changes]


def in_batches(some, size):
    return [some[start : start + size] for start in range(0, len(some), size)]


def test_a_fight_alerts_and_a_busy_or_split_thread_or_a_lone_troll_does_not():
    fight = flame(signals([CIVIL] * 20 + [HOSTILE] * 5))
    assert (fight.first_alert_at < START + timedelta(minutes=24), fight.deviation > 0.5, fight.expression) == (
        True,
        True,
        0,
    )
    busy, split = flame(signals([CIVIL] * 2000, seconds=0.2)), flame(signals([SHARP] * 200, seconds=5))
    now = fed([signals([CIVIL] * 2000, seconds=0.2)])[0].latest()
    assert (now.speed > 0.9, now.topicality, busy.peak_risk < 0.1, split.peak_risk < 0.1) == (True, 1, True, True)
    levels = [CIVIL, HOSTILE] * 20
    troll = flame(
        signals(levels, authors=[n if level == CIVIL else 99 for n, level in enumerate(levels)], toxicity=1.0)
    )
    assert (troll.first_alert_at, bool(flame(signals(levels, toxicity=1.0)).first_alert_at)) == (None, True)


def test_topicality_is_the_share_of_the_articles_own_site():
    quiet, loud = signals([CIVIL] * 30 + [HOSTILE] * 5), signals([CIVIL] * 120, seconds=20)
    assert next(flames({KEY: quiet, ("news", "a2"): loud, ("other", "a3"): loud})).topicality == 0.25


def test_an_alert_does_not_flap_and_clears_after_calm():
    thread, changes = fed(in_batches(signals(([HOSTILE] * 4 + [CIVIL] * 6) * 3), 1))
    assert (changes, min(each.risk for each in thread.points()[4:]) < 0.1) == ([True], True)
    assert fed([signals([HOSTILE] * 5 + [CIVIL] * 20 + [HOSTILE] * 5)])[1] == [True, False, True]
    assert fed(in_batches(signals(([HOSTILE] * 30 + [CIVIL] * 900) * 3, seconds=0.5), 40))[1] == [True]


def test_a_fight_is_seen_where_no_one_can_reply():
    assert flame([replace(each, parent_id=None) for each in signals([CIVIL] * 20 + [HOSTILE] * 5)]).first_alert_at


def test_replies_that_overtake_their_thread_raise_no_alert():
    some = signals([CIVIL, CIVIL, CIVIL, CIVIL, CIVIL, HOSTILE] * 3)
    assert fed([some[5::6], some])[1] == fed([some])[1] == []


def test_times_to_the_minute_lose_no_comment_that_comes_in_order():
    coarse = [replace(each, created_at=each.created_at // 60 * 60) for each in signals([CIVIL] * 3000, seconds=0.06)]
    assert fed(in_batches(coarse, 50))[0].comments == 3000


def test_a_long_flame_war_does_not_become_its_threads_normal():
    assert fed(in_batches(signals([HOSTILE, HOSTILE, CIVIL] * 300), 50))[1] == [True]


@pytest.mark.parametrize("seconds", [0, 0.5, 90])
def test_repeats_batching_and_disorder_give_the_files_readings(seconds):
    draw = random.Random(1)
    some = signals([draw.choice([CIVIL, CIVIL, SHARP, HOSTILE]) for _ in range(1500 if seconds else 300)], seconds)
    arriving = sorted(
        [*some, *draw.sample(some, 200)], key=lambda each: int(each.comment_id[1:]) + draw.uniform(0, 100)
    )
    (thread, _), (whole, _) = fed([*in_batches(arriving, 7), some]), fed([some])
    assert (thread.comments, thread.notes) == (len(some), whole.notes)
    assert np.allclose(thread.points()[-300:], whole.points()[-300:], rtol=0, atol=0.002)
    assert thread.peak().risk == pytest.approx(flame(some).peak_risk, abs=0.002)


def test_state_stays_bounded_and_what_is_too_late_changes_nothing():
    some = signals([CIVIL] * 20_000 + [HOSTILE] * 50 + [CIVIL] * 29_950, seconds=3)
    thread, changes = fed(in_batches(some, 500))
    assert (thread.comments, changes, thread.peak().risk > 0.9) == (50_000, [True, False], True)
    assert len(msgspec.msgpack.encode(thread)) < 45_000
    assert not thread.admit([*some[20_000:20_050], *signals([HOSTILE] * 20, seconds=3, first=-20)])


async def test_the_default_model_on_the_development_threads(scorer, bundle):
    found = await measure(DEV, scorer, bundle.manifest.thresholds["toxicity"].review)
    assert found["auc"] >= max(0.95, found["auc of a count of toxic comments"] + 0.15)
    assert found["civil threads that alert"] <= 0.1
    assert found["median comments from the third of level 2 to the alert"] < 0
    assert found["spearman"] >= 0.6


async def alerts_of(desk):
    rows = [row for row in await desk.rows(tables.outbox) if row.topic == "alerts"]
    sent = [json.loads(value) for row in rows for _, value in msgspec.msgpack.decode(row.messages)]
    return [(each["type"], each["state"]) for each in sent]


async def test_an_alert_moves_the_threads_items_up_until_it_expires(desk):
    await desk.go_live()
    await desk.send(comment("cold", "abuse", article_id="a2"), comment("hot", "rude", article_id="a1"))
    for _ in range(2):
        await threads.observe(desk.database, [Signals(*KEY, signals([HOSTILE] * 6))])
    await desk.send(comment("later", "rude", article_id="a1"))
    assert (await desk.hold(staff("one")), await alerts_of(desk)) == (["hot", "later"], [("flame", "raised")])

    await threads.expire(desk.database)
    assert await desk.rows(tables.threads)
    for table in (tables.threads, tables.attention):
        await desk.database.write(table.update().values(updated_at=datetime.now(UTC) - timedelta(hours=7)))
    await threads.expire(desk.database)
    assert await desk.rows(tables.threads) == await desk.rows(tables.attention) == []
    assert (await desk.hold(staff("one"), afresh=True), (await alerts_of(desk))[1:]) == (
        ["cold", "hot"],
        [("flame", "cleared")],
    )


@pytest.mark.parametrize(
    ("setting", "closes"),
    [("", False), ("close_flames = true", True), ("close_flames = true\nwatch_only = true", False)],
)
async def test_a_section_closes_by_itself_only_where_the_policy_says(desk, setting, closes):
    await desk.go_live(POLICY + setting)
    await threads.observe(desk.database, [Signals(*KEY, signals([HOSTILE] * 6))])
    assert await alerts_of(desk) == [("flame", "raised")] + [("section", "closed")] * closes
    await desk.database.transact(lambda connection: sections.change(connection, *KEY, "open", "lead"))
    await threads.observe(desk.database, [Signals(*KEY, signals([CIVIL] * 20 + [HOSTILE] * 6, first=6))])
    assert await desk.send(comment(text="fine", article_id="a1")) == [(1, 1, "allow")], "a lead's reopening stands"


async def test_a_lead_holds_a_section_and_reopens_it(console, api):
    await console.send(comment("before", "fine", article_id="a1"))
    lead = await console.member("lead", "lead")
    await lead.submit("/threads/section", article="a1", state="held")
    await console.send(comment("during", "fine", article_id="a1"), comment("elsewhere", "fine", article_id="a2"))
    await api.post("/v1/events", json=article())
    await console.station.steps.decide(
        [swept(e, assessment(off_topic=0.1)) for e in await comments.awaiting(console.database, 9)]
    )
    await console.send(comment("during", "fine edited", revision=2))
    assert (await api.post("/v1/check", json={"text": FINE, "article_id": "a1"})).json()["reasons"] == ["section_held"]
    page = (await api.get("/v1/sections")).json()
    assert [(each["article_id"], each["state"]) for each in page["sections"]] == [("a1", "held")]

    await lead.submit("/threads/section", article="a1", state="open")
    await console.send(comment("after", "fine", article_id="a1"))
    assert await console.shown() == {"before": "allow", "during": "hide", "elsewhere": "allow", "after": "allow"}
    assert (await console.queues(), await alerts_of(console)) == (
        {"during": "hidden"},
        [("section", "held"), ("section", "open")],
    )
    assert (await api.get("/v1/sections", params={"after": page["cursor"]})).json()["sections"][0]["state"] == "open"


async def test_without_kafka_the_server_watches_and_its_outbox_does_not_grow(console, api):
    burning = next(each for each in DEV if each["kind"] == "flame_early")
    await api.post("/v1/events", content=msgspec.json.encode(events_of([burning])))
    await console.catch_up()
    reviewer = await console.member("one")
    assert burning["title"][:20] in (page := (await reviewer.get("/threads")).text)
    assert "Alert" in page
    assert (await reviewer.get("/threads/one", params={"article": "t0"})).text.count('<svg class="chart"') == 5
    assert await console.rows(tables.outbox) == []

    await console.database.write(tables.relays.insert().values(kafka=""))
    await console.send(comment(text="fine"))
    await console.catch_up()
    assert await console.rows(tables.outbox), "once there has been a Kafka, decisions wait for it"


def test_a_spreadsheet_gives_the_same_as_events_and_a_row_with_no_time_is_named(tmp_path):
    sent = [each for each in events_of(DEV[:2]) if hasattr(each, "text")]
    sent = [replace(each, created_at=START + timedelta(minutes=n)) for n, each in enumerate(sent)]
    rows = [
        (
            e.text,
            e.comment_id,
            e.parent_id,
            e.author_id,
            e.article_id,
            f"{e.created_at.year}/{e.created_at.month}/{e.created_at.day} {e.created_at.hour}:{e.created_at.minute:02}",
        )
        for e in sent
    ]
    header = ("Text", "Comment ID", "Parent ID", "Author ID", "Article ID", "Created At")
    (tmp_path / "a.csv").write_text(export.lines([header, *reversed(rows), ("x", "", "", "", "t0", "1/2/2026")]))
    (tmp_path / "a.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(sent))
    sheet, events = mimawari("flame", tmp_path / "a.csv", "--site", "news"), mimawari("flame", tmp_path / "a.jsonl")
    assert (sheet.returncode, f"line {len(rows) + 2}: `created_at`" in sheet.stderr, events.returncode) == (1, True, 0)
    for ours, theirs in zip(json_lines(sheet.stdout), json_lines(events.stdout), strict=True):
        assert (ours["article_id"], ours["peak_risk"]) == (
            theirs["article_id"],
            pytest.approx(theirs["peak_risk"], abs=0.02),
        )


async def test_the_stream_agrees_with_the_file_through_repeats_a_kill_and_a_rebalance(
    settings, site, start_worker, tmp_path
):
    events = events_of(DEV[:14])
    shuffled = random.Random(0).sample(events, len(events))
    (tmp_path / "events.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(shuffled + shuffled[:50]))
    expected = {each["article_id"]: each for each in json_lines(mimawari("flame", tmp_path / "events.jsonl").stdout)}
    ordered = sorted((each for each in events if hasattr(each, "text")), key=lambda each: each.created_at)

    async def send(some):
        """Under one key: a backlog in many partitions is read out of order, and an alert is never taken back."""
        await site.publisher.publish("comments", [(b"one", msgspec.json.encode(each)) for each in some])
        await site.settle()

    async def has_seen(count):
        return sum(row.comments for row in await site.rows("threads")) == count

    start_worker(settings)
    await site.send(*(msgspec.to_builtins(each) for each in events if not hasattr(each, "text")))
    await site.settle()
    await send(ordered[:150])
    first = start_worker(settings, WATCH)
    await eventually(lambda: has_seen(150))
    await send(ordered[100:300])
    first.kill()
    second = start_worker(settings, WATCH)
    await eventually(lambda: has_seen(300))
    third = start_worker(settings, WATCH)
    again = await site.read("signals")
    await site.publisher.publish("signals", [(b"junk", b"{"), *((b"any", json.dumps(each).encode()) for each in again)])
    await send(ordered[300:])
    await eventually(lambda: has_seen(len(ordered)))
    assert all(metric(each.url, "mimawari_signals_total") for each in (second, third))
    await site.settle()

    raised = [each["article_id"] for each in await site.read("alerts") if each["state"] == "raised"]
    assert sorted(raised) == sorted(name for name, each in expected.items() if each["first_alert_at"])
    assert raised
    for name, theirs in expected.items():
        ours = msgspec.to_builtins(flame_of(("news", name), await threads.find(site.database, ("news", name))))
        assert (ours["comments"], ours["first_alert_at"]) == (theirs["comments"], theirs["first_alert_at"])
        assert ours["peak_risk"] == pytest.approx(theirs["peak_risk"], abs=0.03)
    told = json.dumps(again, ensure_ascii=False)
    assert not any(each.text in told or each.author_id in told for each in ordered if len(each.text) > 5)


async def test_signals_are_not_acknowledged_before_they_are_stored(settings, site, start_worker):
    rename = "ALTER TABLE {} RENAME TO {}".format
    watch = start_worker(settings, WATCH)
    await site.database.write(text(rename("attention", "away")))
    await site.publisher.publish("signals", [(b"a1", msgspec.json.encode(Signals(*KEY, signals([HOSTILE] * 6))))])
    await eventually(lambda: metric(watch.url, "mimawari_outages_total", step="observe") > 6)
    watch.kill()
    await site.database.write(text(rename("away", "attention")))
    watch = start_worker(settings, WATCH)
    assert (await eventually(lambda: site.read("alerts")))[0]["state"] == "raised"
    watch.stop()
    assert watch.log.read_text().endswith("exit status 0\n")
