"""The registry, the stages of a roll-out, the brake, and rejudging."""

import asyncio
import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from msgspec.structs import replace
from sqlalchemy import update

from mimawari.errors import Outage, Rebuff
from mimawari.events.scores import Model, Threshold, version_of
from mimawari.local import repository
from mimawari.loop import rejudge, runs, stages
from mimawari.loop.chores import Loop
from mimawari.patrol import surge
from mimawari.policy.site import parse_policies
from mimawari.scoring.bundle import Bundle
from mimawari.settings import Settings
from mimawari.store import brakes, outbox, policies, registry, rollouts, tables
from mimawari.stream.batch import Batch, Record
from mimawari.stream.lineup import Lineup
from mimawari.stream.steps import Steps
from tests.desk import TOXICITY, staff
from tests.newsroom import FINE, MODEL, about, article, as_bytes, assessment, comment, json_lines, mimawari

GOOD, BAD = (b"good", b"weights"), (b"bad", b"weights")


class Scripted:
    """Reads a text's first word. The bad bundle takes everything for abuse."""

    def __init__(self, files=None, down=None):
        self.files, self.down = files, set() if down is None else down

    async def score(self, texts, leads):
        if self.files in self.down:
            raise Outage("not loaded")
        model = Model(version_of(*self.files), MODEL.thresholds) if self.files else MODEL
        return [assessment(toxicity=0.99 if self.files == BAD else TOXICITY[t.split()[0]], model=model) for t in texts]

    async def at(self, number, fetch):
        return Scripted(await fetch(number), self.down)


class Newsroom:
    def __init__(self, desk):
        self.desk, self.database, self.scorer, self.sent = desk, desk.database, Scripted(), 0

    async def send(self, count, site="news"):
        """Through a worker that has just started. One comment in fifty is abuse. Gives the decisions."""
        numbers, self.sent = range(self.sent, self.sent + count), self.sent + count
        events = [comment(f"c{n}", f"{'fine' if n % 50 else 'abuse'} {n}", site=site) for n in numbers]
        steps, batch = Steps(self.database, self.scorer, lambda: None), Batch([Record(as_bytes(e)) for e in events], "")
        await steps.decide(batch.entries(await steps.score(batch.comments)))
        names = {each["comment_id"] for each in events}
        return [json.loads(row.body) for row in await self.desk.rows(tables.decisions) if row.comment_id in names]

    async def enter(self, files):
        await rollouts.enter(self.database, "news", await registry.add(self.database, files, "news"), 1, "lead")

    async def state(self):
        return await rollouts.state(self.database, "news")

    async def advance(self):
        while (state := await self.state()).candidate:
            if not await stages.advance(self.database, Lineup(self.database, self.scorer), "news", state):
                break

    async def promote(self):
        await rollouts.promote(self.database, "news", await self.state(), "lead")

    async def alerts(self):
        rows = [row for row in await self.desk.rows(tables.outbox) if row.topic == "alerts"]
        messages = [each for row in rows for each in msgspec.msgpack.decode(row.messages, type=list[outbox.Message])]
        return [f"{(alert := json.loads(value))['type']} {alert['state']}" for _, value in messages]

    async def rejudge(self, apply, model=None, policy=None):
        scope = rejudge.Scope("news", model, policy, None, None)
        return dict((await rejudge.rejudge(self.database, Lineup(self.database, self.scorer), scope, apply)).shifts)

    async def publish(self, toml):
        await policies.adopt(self.database, parse_policies(f"[sites.news]\naudit_rate = 0\n{toml}", "policy"))


@pytest.fixture
async def room(desk):
    await desk.go_live()
    await (room := Newsroom(desk)).send(300)
    return room


def models(decisions):
    return Counter(each["model"] for each in decisions)


async def test_a_candidate_goes_through_shadow_and_canary_to_live_and_back(room):
    good = version_of(*GOOD)
    await room.enter(GOOD)
    with pytest.raises(Rebuff, match="not yet been compared"):
        await room.promote()
    assert models(await room.send(600)) == {"m1": 600}
    await room.advance()
    seen = await room.state()
    assert (seen.stage, seen.shadow.compared, seen.shadow.hidden) == ("shadow", 600, (12, 12))

    await room.promote()
    with pytest.raises(Rebuff, match="moved"):  # A second click on the same page.
        await rollouts.promote(room.database, "news", seen, "lead")
    room.scorer.down.add(GOOD)
    assert models(await room.send(100)) == {"m1": 100}
    room.scorer.down.clear()
    assert 200 < models(await room.send(2400))[good] < 290
    await room.advance()
    assert (models(await room.send(20)), models(await room.send(20, "other"))) == ({good: 20}, {"m1": 20})
    assert await rollouts.in_use(room.database) == {2}

    await rollouts.roll_back(room.database, "news", await room.state(), "lead")
    assert models(await room.send(20)) == {"m1": 20}
    assert await room.alerts() == ["model shadow", "model canary", "model live", "model live"]


@pytest.mark.parametrize(("files", "stage"), [(GOOD, "canary"), (BAD, "shadow")])
async def test_a_policy_promotes_only_what_holds_no_surprise(room, files, stage):
    await room.publish("version = 2\nlearning.promote = true")
    await room.enter(files)
    await room.send(500)
    await room.advance()
    await room.advance()
    assert (await room.state()).stage == stage


async def test_a_registered_bundle_never_changes_and_a_damaged_one_never_serves(room):
    assert [await registry.add(room.database, each, "news") for each in (GOOD, BAD, GOOD)] == [2, 3, 2]
    with pytest.raises(Outage):
        await room.database.write(update(tables.bundles).values(weights=b"other"))
    row = (await room.desk.rows(tables.bundles))[0]._asdict() | {"number": 4, "version": "x", "weights": b"rot"}
    await room.database.write(tables.bundles.insert().values(row))
    await rollouts.put_live(room.database, "news", 4, "lead")
    with pytest.raises(Outage, match="checksum"):
        await room.send(1)


async def test_the_brake_stops_a_bad_model_and_rejudging_repairs_all_but_verdicts(room):
    bad = version_of(*BAD)
    await rollouts.put_live(room.database, "news", await registry.add(room.database, BAD, "news"), "lead")
    assert {each["action"] for each in await room.send(50)} == {"hide"}
    assert {(each["action"], *each["reasons"]) for each in await room.send(50)} == {("review", "toxicity", "braked")}
    assert {each["action"] for each in await room.send(10, "other")} <= {"allow", "hide"}
    assert (await room.alerts())[-1] == "brake raised"
    assert [row.model for row in await brakes.engaged(room.database)] == [bad]

    await room.desk.rule(staff("r1"), "hide", "c301")
    await room.desk.send(about("delete", "c302"), about("appeal", "c303"))
    await rollouts.roll_back(room.database, "news", await room.state(), "lead")
    await brakes.clear_ended(room.database)
    assert (await brakes.engaged(room.database), (await room.alerts())[-1]) == ([], "brake cleared")
    before, shifts = (
        await room.desk.everything(),
        {("hide", "allow"): 47, ("review", "allow"): 49, ("review", "hide"): 1},
    )
    assert await room.rejudge(False, bad) == shifts
    assert await room.desk.everything() == before
    assert (await room.rejudge(True, bad), await room.rejudge(True, bad)) == (shifts, {})
    shown, queues = await room.desk.shown(), await room.desk.queues()
    assert [shown[f"c{n}"] for n in (300, 301, 303, 304, 350, 351)] == [
        "hide",
        "hide",
        "allow",
        "allow",
        "hide",
        "allow",
    ]
    assert {name: queue for name, queue in queues.items() if 300 <= int(name[1:]) < 400} == {
        "c300": "hidden",
        "c303": "appeal",
        "c350": "hidden",
    }


async def test_the_brake_holds_a_sweeping_policy_until_a_lead_releases_it(room):
    await room.publish('version = 2\nblock_phrases = ["fine"]')
    await room.send(40)
    await room.publish('version = 3\nblock_phrases = ["fine", "other"]')  # Its usual share is not the last one's.
    await room.send(40)
    assert {each["action"] for each in await room.send(9)} == {"review"}
    await brakes.release(room.database, "news", "lead")
    assert {each["action"] for each in await room.send(200)} == {"hide"}
    assert await room.rejudge(True, policy=(await room.desk.clerk.policy("news")).name) == {("review", "hide"): 9}
    assert await room.alerts() == ["brake raised", "brake raised", "brake cleared"]


async def test_a_brake_on_a_model_outlasts_an_edit_of_the_policy_and_one_release_ends_it(room):
    await rollouts.put_live(room.database, "news", await registry.add(room.database, BAD, "news"), "lead")
    await room.send(50)
    await room.publish("version = 2")
    assert {each["action"] for each in await room.send(50)} == {"review"}
    await brakes.release(room.database, "news", "lead")
    assert {each["action"] for _ in range(2) for each in await room.send(50)} == {"hide"}


async def test_a_raid_that_watch_terms_took_does_not_take_the_brake_away(room):
    await surge.add_terms(room.database, "news", "lead", ["raid"], "review", timedelta(hours=1))
    await room.desk.send(*(comment(f"r{n}", "fine raid") for n in range(1900)))
    await rollouts.put_live(room.database, "news", await registry.add(room.database, BAD, "news"), "lead")
    await room.send(50)
    assert (await room.alerts())[-1] == "brake raised"


async def test_a_canary_goes_live_once_the_policy_that_braked_it_is_mended(room):
    await room.enter(GOOD)
    await room.send(500)
    await room.advance()
    await room.promote()
    await room.send(100)
    await room.publish('version = 2\nblock_phrases = ["fine"]')
    await room.send(2400)
    await room.advance()
    assert (await room.state()).stage == "canary"
    await room.publish("version = 3")
    await room.advance()
    assert (await room.state()).live == 2


async def test_rejudging_mends_a_hide_that_a_late_article_left_standing_and_not_one_of_replaced_text(room):
    bad = Model("bad", {"toxicity": Threshold(0, 0)})
    await room.desk.send(comment("late", "fine", article_id="a1"), comment("replaced", "abuse"), model=bad)
    await room.desk.send(article(), comment("replaced", "fine"))
    assert [each.reasons for each in await room.desk.sweep()] == [["held"]]
    assert await room.rejudge(True, "bad") == {("hide", "allow"): 1}
    assert [(await room.desk.shown())[name] for name in ("late", "replaced")] == ["allow", "hide"]


async def test_the_brake_leaves_alone_a_change_that_hides_as_usual_and_a_flood_without_a_change(room):
    await room.desk.send(*(comment(f"f{n}", "abuse") for n in range(30)))
    await room.publish("version = 2")
    await room.send(1000)
    assert await room.alerts() == []


async def test_one_retraining_runs_at_a_time_and_an_abandoned_one_is_taken_up(room):
    database = room.database
    await room.send(1, "other")
    for site in ("news", "news", "other"):
        await runs.ask(database, site, "asked", "lead")
    (first,) = filter(None, await asyncio.gather(*(runs.claim(database) for _ in range(4))))
    with pytest.raises(Rebuff, match="Another retraining"):
        await runs.begin(database, "other", "operator")
    expiring = update(tables.trainings).filter_by(state="running").values(leased_until=datetime.now(UTC) - timedelta(1))
    taken = []
    for _ in range(3):
        await database.write(expiring)
        taken.append((await runs.claim(database)).site)
    assert (first.site, taken) == ("news", ["news", "news", "other"])
    assert [run.state for run in await runs.latest(database, "news", 9)] == ["failed"]


@pytest.mark.parametrize(("wish", "expected"), [("new_verdicts = 3", ["too_few"]), ("new_verdicts = 4", [])])
async def test_enough_verdicts_start_one_retraining(room, wish, expected):
    await room.publish(f"version = 2\nlearning.{wish}")
    await room.desk.rule(staff("r1"), "hide", "c0", "c50", "c100")
    loop = Loop(room.database, Settings(drift_window=1e-6))
    for _ in range(2):
        await loop.plan()
        await loop.train()
    assert [run.state for run in await runs.latest(room.database, "news", 9)] == expected


async def test_the_api_the_console_and_the_commands_follow_a_sites_bundle(console, api, bundle):
    strict = replace(bundle.manifest, thresholds={"toxicity": Threshold(review=0)})
    files = msgspec.json.encode(strict), bundle.files()[1]
    await rollouts.put_live(console.database, "news", await registry.add(console.database, files, "news"), "lead")
    answer = (await api.post("/v1/events", json=comment(text=FINE))).json()
    assert (await api.post("/v1/check", json={"text": FINE})).json()["action"] == "review", answer
    assert (await (await console.caller("other")).post("/v1/check", json={"text": FINE})).json()["action"] == "allow"
    lead, url = await console.member("lead", "lead"), {"MIMAWARI_DATABASE_URL": console.station.settings.database()}
    assert version_of(*files) in (await lead.get("/learning")).text
    assert (await lead.submit("/learning/move", to="rollback", live=2, candidate="", stage="")).status_code == 303
    assert json.loads(mimawari("learn", "status", "--site", "news", **url).stdout)["live"] == "configured"
    repair = mimawari(
        "rejudge", "--site", "news", "--model", version_of(*files), "--since", "2020-01-01", "--apply", **url
    )
    assert json_lines(repair.stdout) == [{"from": "review", "to": "allow", "comments": 1, "examples": ["c1"]}]


def test_the_loop_learns_a_new_insult_on_the_real_services():
    done = mimawari("drill", "learning")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("ok ") == 11


async def test_a_kept_repository_follows_the_registry_and_an_upgrade(desk, bundle, tmp_path, monkeypatch):
    def served():
        return {(each.parts[-3], each.parts[-2], Bundle.open(each).version) for each in models.glob("*/*/bundle")}

    files, models = (bundle.files()[0] + b"\n", bundle.files()[1]), tmp_path / "triton" / "models"
    await rollouts.put_live(desk.database, "news", await registry.add(desk.database, files, "news"), "lead")
    await repository.Repository(models.parent, bundle).catch_up(desk.database)
    names = "bert", "moderate", "relevance", "toxicity"
    assert served() == {(name, *each) for name in names for each in (("1", bundle.version), ("2", version_of(*files)))}
    assert {each.stat().st_nlink for each in models.parent.glob("bundles/*/*")} == {1}, "or Triton reloads for others"
    (models / "bert" / "config.pbtxt").write_text("old")
    await rollouts.roll_back(desk.database, "news", await rollouts.state(desk.database, "news"), "lead")
    monkeypatch.setattr(repository, "_LINGER", 0)
    restarted = repository.Repository(models.parent, bundle)
    for _ in range(2):
        await restarted.catch_up(desk.database)
    assert served() == {(name, "1", bundle.version) for name in names}
    assert "version_policy" in (models / "bert" / "config.pbtxt").read_text()
    assert [each.name for each in (models.parent / "bundles").iterdir()] == [bundle.version]
