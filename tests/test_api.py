"""Our own HTTP API."""

import asyncio
import csv
import io
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest

from examples.consumer import Decisions
from mimawari.access import keys
from mimawari.events.inbound import Comment
from mimawari.patrol import transparency, verdicts
from mimawari.policy.case import Scored
from mimawari.policy.site import DEFAULT_POLICY
from mimawari.settings import Settings
from mimawari.store import feed, tables
from mimawari.store.docket import Docket
from tests.console import Client
from tests.desk import POLICY, Desk, staff
from tests.newsroom import ABUSE, FINE, about, article, as_bytes, assessment, comment, eventually, json_lines, mimawari

TODAY = datetime.now(UTC).date()
PERIOD = {"from": str(TODAY - timedelta(days=30)), "to": str(TODAY + timedelta(days=2))}


async def test_a_check_gives_the_events_decision_with_a_prompt_and_stores_nothing(console, api):
    story, before = {name: article()[name] for name in ("title", "body")}, await console.everything()
    fine, abuse = [
        (await api.post("/v1/check", json={"text": each, "article": story})).json() for each in (FINE, ABUSE)
    ]
    assert await console.everything() == before
    assert (fine["action"], fine["prompt"], fine["scores"]["off_topic"] < 0.5) == ("allow", None, True)
    assert abuse["action"] == "hide"
    assert abuse["grounds"][0]["quotes"][0] in abuse["prompt"]
    assert abuse["prompt"].endswith("見直してみませんか。")

    (sent,) = (await api.post("/v1/events", json=[article(), comment(text=ABUSE, article_id="a1")])).json()["decisions"]
    again = (await api.post("/v1/check", json={"text": ABUSE, "article_id": "a1", "language": "en"})).json()
    for name in ("action", "reasons", "scores", "evidence", "model", "policy"):
        assert abuse[name] == again[name] == sent[name]
    assert again["prompt"].endswith("before posting it?")


async def test_someone_in_distress_is_offered_help_and_not_asked_to_rephrase(api):
    assert "helpline" in (await api.post("/v1/check", json={"text": "I just want to end it all"})).json()["prompt"]
    assert "相談窓口" in (await api.post("/v1/check", json={"text": f"もう死にたい。{ABUSE}"})).json()["prompt"]


async def test_concurrent_checks_share_batches_and_each_gets_its_own_answer(api, scorer, monkeypatch):
    sizes, score = [], scorer.score
    monkeypatch.setattr(scorer, "score", lambda texts, leads: sizes.append(len(texts)) or score(texts, leads))
    answers = await asyncio.gather(*(api.post("/v1/check", json={"text": (FINE, ABUSE)[n % 2]}) for n in range(40)))
    assert [each.json()["action"] for each in answers] == ["allow", "hide"] * 20
    assert (sum(sizes), len(sizes) < 10) == (40, True)


SCORING = {
    "/v1/check": {"text": FINE},
    "/v1/events": comment(),
    "/v1/moderations": {"input": FINE},
    "/v1alpha1/comments:analyze": {"comment": {"text": FINE}, "requestedAttributes": {"TOXICITY": {}}},
}


async def test_while_triton_fails_the_answer_is_503_and_keys_and_text_stay_out_of_the_log(
    settings, site, start_server, flawed_triton
):
    server = start_server(settings.model_copy(update={"triton": flawed_triton.address, "log_level": "debug"}))
    client, key = Client(server.url), await keys.create(site.database, "news", 100)

    async def statuses():
        return {(await client.post(path, params={"key": key}, json=body)).status_code for path, body in SCORING.items()}

    assert (await client.post("/v1/check", params={"key": key}, json={"text": "not a number"})).status_code == 503
    flawed_triton.broken.touch()
    assert await statuses() == {503}
    assert await site.rows("comments") == []
    flawed_triton.broken.unlink()
    assert await statuses() == {200}
    await site.settle()
    assert (await site.current())["c1"]["action"] == "allow"
    told = server.log.read_text() + (await client.get("/metrics")).text
    assert ("request_failed" in told, key[-20:] in told, json.dumps(FINE)[1:20] in told) == (True, False, False)


async def test_a_site_needs_only_a_key_and_a_server(tmp_path, start_server, home):
    key = mimawari("keys", "create", "--site", "news").stdout.strip()
    server = start_server(Settings(home=home))
    client = Client(server.url, key=key)
    assert (await client.post("/v1/events", json=comment(text=ABUSE, article_id="a1"))).status_code == 200
    server.kill()  # What was acknowledged is durable.
    client = Client(start_server(Settings(home=home)).url, key=key)
    await client.post("/v1/events", json=article())

    async def swept():
        return (answer := (await client.get("/v1/comments/c1")).json())["history"][1:] and answer

    standing = await eventually(swept)
    assert (standing["decision"]["action"], standing["under_review"]) == ("hide", True)
    assert standing["decision"]["scores"]["off_topic"] is not None
    assert not any(key.encode() in each.read_bytes() for each in home.iterdir())

    (listed,) = json_lines(mimawari("keys", "list").stdout)
    assert mimawari("keys", "revoke", listed["id"]).returncode == 0
    assert (await client.get("/v1/comments/c1")).status_code == 401


async def test_every_route_needs_a_key_and_shows_nothing_of_another_site(console, api):
    await api.post("/v1/events", json=comment(text=ABUSE, author_id="c1"))
    await api.get("/v1/decisions")
    theirs, wrong = await console.caller("other"), console.stranger()
    before = (await api.get("/v1/comments/c1")).json()
    for path, operations in (await wrong.get("/openapi.json")).json()["paths"].items():
        for method in operations:
            url, is_google = path.partition("{")[0] + "c1" * ("{" in path), "alpha" in path
            assert (await wrong.request(method, url)).status_code == (403 if is_google else 401)
            forged = {"key": api.headers["authorization"][7:-4] + "0000"}
            assert (await wrong.request(method, url, params=forged)).status_code == (400 if is_google else 401)
            assert '"hide"' not in (await theirs.request(method, url, params=PERIOD)).text.partition("requests")[0]
    assert (await theirs.post("/v1/events", json=about("delete"))).status_code == 403
    assert (await api.get("/v1/comments/c1")).json() == before


async def test_a_key_is_rate_limited_and_others_are_not(console, api):
    slow = await console.caller("news", rate=0.01)
    first, second = await slow.get("/v1/decisions"), await slow.get("/v1/decisions")
    assert (first.status_code, second.status_code, 90 < int(second.headers["retry-after"]) <= 100) == (200, 429, True)
    assert (await api.get("/v1/decisions")).status_code == 200


async def test_events_come_singly_as_an_array_or_as_lines_and_may_be_sent_again(console, api):
    events = [{"type": "comment", "comment_id": 1, "text": ABUSE + "\0\ud800"}, comment("a/b c"), about("report", 1)]
    lines = b"\xef\xbb\xbf" + b"\r\n\r\n".join(map(as_bytes, events)) + b"\n"
    first = (await api.post("/v1/events", content=lines)).json()
    assert (first["accepted"], [each["action"] for each in first["decisions"]]) == (3, ["hide", "allow"])
    before = await console.everything()
    assert (await api.post("/v1/events", content=json.dumps(events, indent=2))).json() == first
    assert (await api.post("/v1/events", json=events[1])).json()["decisions"] == first["decisions"][1:]
    assert await console.everything() == before
    assert (await api.get(f"/v1/comments/{quote('a/b c', safe='')}")).json()["decision"] == first["decisions"][1]


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/v1/check", {}, 400, "text"),
        ("/v1/check", {"text": "x" * 20_001}, 400, "text"),
        ("/v1/check", {"text": "x", "article": {"title": 1}}, 400, "article.title"),
        ("/v1/check", b"\xff", 400, "body"),
        ("/v1/check", b"[" * 100_000, 400, "body"),
        ("/v1/check", b'{"a":' * 900 + b"1" + b"}" * 900, 400, "body"),
        ("/v1/events", b"", 400, "body"),
        ("/v1/events", [comment(), about("comment", "c2")], 400, "[1].text"),
        ("/v1/events", [comment(), 7], 400, "[1]"),
        ("/v1/events", comment(created_at="soon"), 400, "created_at"),
        ("/v1/events", comment(revision=-1), 400, "revision"),
        ("/v1/events", comment(type="post"), 400, "type"),
        ("/v1/events", [comment()] * 1001, 413, "body"),
    ],
    ids=lambda each: str(each)[:20],
)
async def test_a_bad_request_names_the_field_and_stores_nothing(console, api, path, body, status, field):
    response = await api.post(path, content=as_bytes(body))
    assert (response.status_code, response.json()["error"]["field"]) == (status, field)
    assert await console.rows(tables.comments) == []


async def test_padding_evades_nothing_over_http(api):
    response = await api.post("/v1/events", json=[comment(text="x" * 20_001), comment("c2", ABUSE)])
    assert (response.status_code, response.json()["error"]["field"]) == (413, "[0].text")
    assert (await api.get("/v1/comments/c2")).json()["decision"]["action"] == "hide"
    assert (await api.get("/v1/comments/c1")).json()["decision"]["action"] == "review"


@pytest.mark.parametrize("path", SCORING)
@pytest.mark.parametrize("headers", [{}, {"content-length": str(10**9)}])
async def test_an_oversized_body_is_refused_before_it_is_read(api, path, headers):
    sent = []

    async def endless():
        while True:
            sent.append(100_000)
            yield b" " * 100_000

    assert (await api.post(path, content=endless(), headers=headers)).status_code == 413
    assert sum(sent) <= (0 if headers else 5_100_000)


async def test_the_feed_pages_through_every_decision_once(console, api):
    await console.send(
        *(comment(f"c{n % 5}", "fine", revision=n) for n in range(12)), comment(text="fine", site="other")
    )
    seen, cursor = [], 0
    while (page := (await api.get("/v1/decisions", params={"after": cursor, "limit": 5})).json())["decisions"]:
        seen, cursor = seen + page["decisions"], page["cursor"]
    assert ([each["revision"] for each in seen], page["cursor"]) == (list(range(12)), 12)
    assert (await api.get("/v1/decisions", params={"after": 13})).json()["error"]["field"] == "after"


async def test_the_feed_does_not_skip_a_decision_that_commits_late(site):
    desk, written, release = Desk(site.database), asyncio.Event(), asyncio.Event()

    async def slowly(connection):
        docket = await Docket.lock(connection, [("news", "slow")])
        scored = Scored(Comment(site="news", comment_id="slow", text=""), assessment())
        docket.decisions.append(docket.cases["news", "slow"].take(scored, DEFAULT_POLICY, docket.now))
        await docket.write()
        written.set()
        await release.wait()

    async def read(after):
        await asyncio.gather(*(feed.catch_up(site.database) for _ in range(3)))
        async with site.database.reading() as connection:
            return [json.loads(each)["comment_id"] for each in await feed.after(connection, "news", after, 10)]

    slow = asyncio.create_task(site.database.transact(slowly))
    await written.wait()
    await desk.send(comment("quick", "fine"))
    assert await read(0) == ["quick"]
    release.set()
    await slow
    assert await read(1) == ["slow"]


async def test_the_example_consumer_follows_seq_and_revision(site):
    def decision(seq, revision, action):
        return {"site": "news", "comment_id": "c1", "seq": seq, "revision": revision, "action": action}

    made = [decision(2, 1, "hide"), decision(1, 1, "allow"), decision(2, 1, "hide"), decision(3, 2, "review")]
    await site.publisher.publish("decisions", [(b"c1", as_bytes(each)) for each in made])
    command = [sys.executable, "examples/consumer.py", site.settings.kafka, f"{site.settings.topic_prefix}decisions"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as consumer:
        shown = [json.loads(consumer.stdout.readline())[2:] for _ in range(2)]
        consumer.kill()
    assert shown == [[1, "no one"], [2, "everyone"]]

    decisions = Decisions()
    assert decisions.shown_to("news", "c1", 1) == "its author"
    decisions.apply(made[1])
    assert [decisions.shown_to("news", "c1", revision) for revision in (1, 2)] == ["everyone", "its author"]


async def test_a_statement_gives_the_measure_the_words_the_clause_the_means_and_the_redress(console, api):
    toml = (
        '[sites.news]\nversion = {}\nblock_phrases = ["カス"]\nclauses.block_phrase.ja = "{}"\nhow_to_appeal.ja = "{}"'
    )
    await console.go_live(toml.format(2, "第3条", "旧窓口"))
    await console.send(comment(text="fine 😀 このカスがと思いました"), comment("fine", "fine"))
    await console.go_live(toml.format(3, "第9条", "新窓口"))
    given = (await api.get("/v1/statements/c1")).json()
    assert (given["grounds"][0]["quotes"], given["grounds"][0]["clause"]) == (["カス"], "第3条")
    assert (given["automated_detection"], given["automated_decision"], given["after_notice"]) == (True, True, False)
    assert [
        each for each in ("非表示", "「カス」", "第3条", "自動", "新窓口", "裁判") if each not in given["text"]
    ] == []
    assert (await api.get("/v1/statements/fine")).status_code == 404

    await console.send(about("report", "fine", reporter_id="the reporter", reason="the note"))
    await console.rule(staff("the reviewer"), "hide", "fine", reasons=["spam"])
    given = (await api.get("/v1/statements/fine")).json()
    assert (given["automated_detection"], given["automated_decision"], given["after_notice"]) == (False, False, True)
    await console.send(about("appeal", "fine"))
    await console.rule(staff("the second"), "hide", "fine")
    await console.send(comment("fine", "fine now", revision=2))
    edited = (await api.get("/v1/statements/fine")).json()
    assert [each["reason"] for each in edited["grounds"]] == ["spam", "held"]
    assert (edited["automated_decision"], edited["after_notice"]) == (False, True)
    assert (given["language"], "must not advertise" in given["text"], "the re" in given["text"]) == ("en", True, False)


async def test_the_transparency_report(desk):
    await desk.go_live(POLICY + 'second_review_rate = 0\nblock_phrases = ["banned"]')
    one, two = staff("one"), staff("two")
    await desk.send(*(comment(name, "abuse") for name in ("kept", "reverted", "appealed", "undone")))
    await desk.send(comment("ruled", "fine banned"), comment("kept", "abuse again", revision=2))
    await desk.send(
        *(comment(name, "fine") for name in ("reported", "claimed", "late", "gone")),
        comment(text="abuse", site="other"),
    )
    await desk.send(about("report", "reported"), about("report", "gone"), about("report", "undone"))
    await desk.send(
        *(about("report", name, rights_holder=True) for name in ("claimed", "late")), about("delete", "gone")
    )
    old = tables.requests.update().filter_by(kind="rights").values(received_at=datetime.now(UTC) - timedelta(days=8))
    await desk.database.write(old)
    await verdicts.undo(desk.database, one, "news", (await desk.rule(one, "hide", "reported", reasons=["hate"])).id)
    await desk.send(about("report", "unknown"), about("delete", "unknown"))
    await desk.rule(one, "hide", "kept", "appealed", "claimed")
    await desk.rule(one, "hide", "reported", reasons=["spam"])
    await desk.rule(one, "allow", "reverted")
    await verdicts.undo(desk.database, one, "news", (await desk.rule(one, "allow", "undone")).id)
    await desk.send(about("appeal", "appealed"))
    await desk.rule(two, "allow", "appealed")

    days = TODAY - timedelta(days=30), TODAY + timedelta(days=2)
    found = await transparency.report(desk.database, "news", *days, ZoneInfo("UTC"))
    assert found.posts == 9
    assert found.removals == {
        ("toxicity", "model"): 4,
        ("block_phrase", "rule"): 1,
        ("spam", "patrol"): 1,
        ("rights", "patrol"): 1,
    }
    assert found.reversals == {("model", "review"): 1, ("patrol", "appeal"): 1}
    assert {kind: (each.outcomes, each.late) for kind, each in found.requests.items()} == {
        "report": ({"hide": 1, "delete": 2, "open": 1}, 0),
        "rights": ({"hide": 1, "open": 1}, 2),
        "appeal": ({"allow": 1}, 0),
    }
    assert found.requests["rights"].seconds[0] == pytest.approx(8 * 86400, abs=600)
    assert [(each.comment_id, bool(each.settled_at)) for each in found.late] == [("late", False), ("claimed", True)]
    later = await transparency.report(desk.database, "news", days[1], days[1], ZoneInfo("UTC"))
    assert (later.posts, [each.comment_id for each in later.late]) == (0, ["late"])


async def test_the_report_as_html_and_csv_holds_no_text(console, api):
    await console.send(comment("=<b>", "abuse secret"), about("appeal", "=<b>", note="secret"))
    await console.database.write(tables.requests.update().values(received_at=datetime.now(UTC) - timedelta(days=8)))
    page = (await api.get("/v1/transparency", params=PERIOD | {"language": "en"})).text
    sheet = (await api.get("/v1/transparency", params=PERIOD | {"format": "csv"})).content.decode("utf-8-sig")
    assert ("=&lt;b&gt;" in page, "no statement of legal compliance" in page, "secret" in page + sheet) == (
        True,
        True,
        False,
    )
    rows = list(csv.reader(io.StringIO(sheet)))
    assert ["removals", "toxicity", "model", "1"] in rows
    assert ["days_open", "appeal", "'=<b>", "8.0"] in rows
    backwards = await api.get("/v1/transparency", params={"from": PERIOD["to"], "to": PERIOD["from"]})
    assert (backwards.status_code, "`from`" in backwards.text) == (400, True)
