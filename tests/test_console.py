"""The console's pages and forms."""

import asyncio
import csv
import io
import random
import re
from collections import Counter

import pytest
from msgspec.structs import replace

from mimawari.evaluation.labelled import read_labelled
from mimawari.policy.case import Case
from mimawari.policy.site import parse_policies
from mimawari.store import tables
from mimawari.web.console import policy_form
from mimawari.web.render import marked
from tests.console import Client, signed_in, values
from tests.desk import POLICY, Desk, staff
from tests.newsroom import about, article, comment, eventually


async def test_one_screen_holds_the_whole_case(console):
    await console.go_live('[sites.news]\nversion = 2\nblock_phrases = ["カス"]\nclauses.block_phrase.ja = "第3条"')
    await console.send(
        article(title="the headline"),
        comment("parent", "fine the parent"),
        comment("before", "fine their earlier comment", author_id="u1"),
        comment(text="fine the first wording"),
        comment(text="fine 😀 このカスが", revision=2, article_id="a1", parent_id="parent", author_id="u1"),
        comment("reply", "fine the reply", parent_id="c1"),
        about("report", reason="the report"),
    )
    page = (await (await console.member("one")).get("/review")).text
    context = ["the headline", "the parent", "their earlier comment", "the first wording", "the reply", "the report"]
    expected = [
        "😀 この<mark>カス</mark>が",
        "The wording “カス” is blocked",
        "第3条",
        "0.01",
        "last 2 comments",
        *context,
    ]
    assert [each for each in expected if each not in page] == []


async def test_a_second_review_does_not_show_the_first_verdict(console):
    await console.go_live("[sites.news]\nversion = 2\nsecond_review_rate = 1")
    two, pages = await console.member("two"), []
    for name, action in (("c1", "hide"), ("c2", "allow")):
        await console.send(comment(name, "rude", author_id=name, created_at=0))
        await console.rule(staff("the first"), action, name, reasons=["spam"])
        await console.catch_up()
        shown = [await two.get(path, params={"id": name, "author": name}) for path in ("/comment", "/search")]
        pages.append([re.sub(rf'data-name="\w+"|{name}\b', "", each.text) for each in shown])
    assert pages[0] == pages[1]
    await two.open_desk()
    await two.act("allow")
    assert await console.queues() == {"c1": "escalated", "c2": "second"}
    assert "Second review differs" in (await (await console.member("lead", "lead")).get("/review")).text


async def test_a_stale_verdict_is_a_conflict_that_brings_the_new_text(console):
    await console.send(comment(text="rude"))
    one = await console.member("one")
    await one.open_desk()
    await console.send(comment(text="abuse now", revision=2))
    _, response = await one.act("allow")
    assert (response.status_code, await console.shown()) == (409, {"c1": "hide"})
    assert "edited" in response.json()["notice"]
    assert "abuse now" in response.json()["cards"]


async def test_a_bulk_action_changes_what_was_previewed_and_can_be_undone(console):
    await console.send(*(comment(name, "fine", author_id="u1") for name in "abc"))
    one = await console.member("one")
    previewed = values((await one.get("/bulk", params={"id": "a", "by": "author"})).text, "seen")
    await console.send(comment("later", "fine", author_id="u1"), comment("c", "fine edited", revision=2))
    outcome = await one.get(
        (await one.submit("/bulk", action="hide", reason="spam", seen=previewed)).headers["location"]
    )
    assert "Comments changed: 2" in outcome.text
    assert await console.shown() == {"a": "hide", "b": "hide", "c": "allow", "later": "allow"}
    await one.submit("/undo", deed=values(outcome.text, "deed"))
    assert set((await console.shown()).values()) == {"allow"}


async def test_exports_are_safe_in_a_spreadsheet_and_fit_for_evaluation(console, tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "＝1", "\t=1", " =1", 'a;=1,"b"\r\n=2']
    await console.send(*(comment(name, "fine") for name in names))
    await console.database.write(tables.comments.update().values(text=tables.comments.c.comment_id))
    await console.rule(staff("=cmd"), "hide", *names, reasons=["hate"])
    lead = await console.member("lead", "lead")
    for path in ("/audit.csv", "/verdicts.csv"):
        body = (await lead.get(path)).content
        assert body.startswith(b"\xef\xbb\xbf")
        cells = {cell for row in csv.reader(io.StringIO(body.decode("utf-8-sig"), newline="")) for cell in row}
        assert cells >= {f"'{name}" for name in [*names[:-1], "=cmd"]} | {names[-1]}
        assert cells.isdisjoint(names[:-1])
    (tmp_path / "verdicts.csv").write_bytes(body)
    assert len(read_labelled(tmp_path / "verdicts.csv", "utf-8")) == len(names)


def test_a_policy_passes_through_its_form_unchanged():
    toml = """[sites.news]
    version = 0
    watch_only = true
    block_phrases = ["カス", "buy followers"]
    exempt_authors = ["desk"]
    audit_rate = 0.007
    thresholds = { toxicity = { review = 0.5 }, off_topic = { review = "never", hide = 1.0 } }
    rules = { self_harm = false, max_links = 0 }
    how_to_appeal.en = "Write to us."
    clauses.hate = { ja = "第1条", en = "Rule 1" }
    """
    policy = parse_policies(toml, "policy").of("news")
    assert policy_form.read(policy_form.fields(policy)) == policy
    typed = {"review_toxicity": " ０．５ ", "audit_rate": "0.7 %", "block_phrases": "カス\r\n\r\n buy followers\r\n"}
    assert policy_form.read(policy_form.fields(policy) | typed) == policy
    assert policy_form.differences(policy, replace(policy, block_phrases=("カス",))) == [
        " block_phrases = [",
        '-    "buy followers",',
    ]


@pytest.mark.parametrize("wrong", [{"hide_hate": "95"}, {"hide_hate": "nan"}, {"review_hate": ".9", "hide_hate": ".5"}])
async def test_a_mistake_in_the_policy_form_is_named_and_loses_nothing(console, wrong):
    live = await console.clerk.policy("news")
    form = policy_form.fields(live) | {"base": live.name, "block_phrases": "typed at length"} | wrong
    response = await (await console.member("lead", "lead")).submit("/policy/draft", **form)
    assert (response.status_code, "Hate: " in response.text, "typed at length" in response.text) == (400, True, True)


def test_marks_may_overlap_and_a_long_text_is_cut_around_them():
    assert marked("a<bcd", [(2, 4), (1, 3)]) == "a<mark>&lt;b</mark><mark>c</mark>d"
    assert marked("x" * 50 + "ab" + "y" * 50, [(50, 52)], 8) == "…xx<mark>ab</mark>yyyy…"


async def test_a_running_worker_follows_a_published_policy_and_a_rollback(settings, site, start_worker, start_server):
    start_worker(settings)
    lead = await signed_in(Client(start_server(settings).url), site.database, "lead", "lead")

    async def decided(name):
        await site.send(comment(name))
        await site.settle()
        return (await site.current())[name]["action"]

    assert await decided("before") == "allow"
    form = {"base": "default", "max_links": 2, "audit_rate": 0, "second_review_rate": 0, "block_phrases": "試合"}
    draft = (await lead.submit("/policy/draft", **form, new_verdicts=500, daily_questions=0)).headers["location"]

    async def finished():
        return "refresh" not in (page := (await lead.get(draft)).text) and page

    page = await eventually(finished)
    assert "id=before" in page
    await lead.submit("/policy/publish", id=values(page, "id"))
    assert await decided("during") == "hide"
    await lead.submit("/policy/rollback", base=values((await lead.get("/policy")).text, "base")[0])
    assert await decided("after") == "allow"


async def test_twenty_reviewers_decide_each_item_once_through_edits_deletes_and_a_replay(settings, site, start_server):
    desk, draw = Desk(site.database), random.Random(4)
    await desk.go_live(POLICY + "second_review_rate = 0")
    first = [comment(f"c{n}", draw.choice(["rude", "abuse"])) for n in range(400)]
    later = [comment(f"c{n}", "abuse edited", revision=2) for n in range(60)]
    later += [about("delete", f"c{n}") for n in range(50, 90)]
    later += [about("report", f"c{draw.randrange(400)}", reporter_id=n % 7) for n in range(100)]
    draw.shuffle(later)
    await desk.send(*first)
    urls = [start_server(settings).url for _ in range(2)]
    team = [await signed_in(Client(urls[n % 2]), site.database, f"r{n}") for n in range(20)]
    accepted, refused = Counter(), []

    async def counts_are_the_rows():
        shown = re.findall(r'data-queue="(\w+)">.*?class="figure[^"]*">(\d+)', (await team[0].get("/")).text, re.DOTALL)
        cases = Counter(Case(*row).queue for row in await desk.rows(tables.comments) if Case(*row).queue)
        return Counter({queue: int(n) for queue, n in shown}) == Counter((await desk.queues()).values()) == cases

    async def review(client, most=10**6):
        await client.open_desk()
        while client.cards and (most := most - 1):
            (_, [(name, seq, _)], _), response = await client.act(draw.choice(["allow", "hide"]))
            if response.status_code == 200:
                accepted[name, seq] += 1
            else:
                refused.append((response.status_code, int(name[1:])))

    async def traffic():
        for start in range(0, len(later), 10):
            await desk.send(*later[start : start + 10])

    await asyncio.gather(traffic(), *(review(each, 12) for each in team))
    assert await desk.queues()
    assert await counts_are_the_rows()
    await asyncio.gather(desk.send(*first, *later), *map(review, team))
    await asyncio.gather(*map(review, team))

    assert set(accepted.values()) == {1}
    assert all(status == 409 and number < 90 for status, number in refused), "only an edit or a delete conflicts"
    assert await desk.queues() == {}
    assert await counts_are_the_rows()
    assert {row.source for row in await desk.rows(tables.comments) if not row.deleted} == {"patrol"}
    assert sorted((row.comment_id, row.seq - 1) for row in await desk.rows(tables.verdicts)) == sorted(accepted)
    assert max(Counter((row.comment_id, row.revision) for row in await desk.rows(tables.verdicts)).values()) == 1
    await site.settle()
    assert {(each["comment_id"], each["seq"] - 1) for each in await site.read() if each["source"] == "patrol"} == set(
        accepted
    )
