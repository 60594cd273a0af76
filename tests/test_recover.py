"""`mimawari recover`, on real Kafka, against the database that was lost. The restore drill adds real workers."""

import asyncio
import random
import secrets
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta
from zlib import crc32

import pytest
from aiokafka import AIOKafkaConsumer
from msgspec.structs import replace
from sqlalchemy import delete

from mimawari.errors import MimawariError, Outage
from mimawari.operations import recover_cases, recover_topics
from mimawari.operations.recover import recover
from mimawari.patrol import verdicts
from mimawari.policy.verdict import Conflict
from mimawari.settings import Settings
from mimawari.store import sections, tables
from mimawari.store.database import Database
from mimawari.stream.backlog import lag
from mimawari.stream.intake import consumer_group
from mimawari.stream.patience import Patience
from mimawari.stream.relay import Relay
from mimawari.stream.topics import connection
from tests.desk import POLICY, Desk, staff
from tests.newsroom import MODEL, Site, about, article, as_bytes, assessment, comment, mimawari


class Fine(Desk):
    async def score(self, some, model=MODEL):
        """As a real model does, it gives each text a score of its own."""
        return [
            found and replace(found, scores=replace(found.scores, hate=crc32(each.text.encode()) / 2**36))
            for each, found in zip(some, await super().score(some, model), strict=True)
        ]


class Paper:
    """A site whose worker is a `Desk`."""

    def __init__(self, site, stack):
        self.site, self.stack, self.settings, self.desk = site, stack, site.settings, Fine(site.database)

    async def send(self, *events):
        await self.site.send(*events)
        await asyncio.sleep(0.002)  # Kafka's times are in whole milliseconds.
        await self.desk.send(*events)

    async def judge(self, name, action, **fields):
        deed = await self.desk.rule(staff(secrets.token_hex(4), "lead"), action, name, **fields)
        await asyncio.sleep(0.002)
        return deed

    async def publish(self):
        relay = Relay(self.desk.database, self.site.publisher, Patience())
        while await relay.send_some():
            pass

    async def back_up(self):
        self.backup = self.settings.home / f"{secrets.token_hex(4)}.db"
        async with self.desk.database.reading() as reading:
            await reading.exec_driver_sql(f"VACUUM INTO '{self.backup}'")

    async def restore(self):
        """Gives the desk that is lost, whose every event is committed."""
        await self.publish()
        async with recover_topics.opened(self.settings) as topics:
            spans = await topics.spans("comments") | await topics.spans("articles")
            await topics.rewind({partition: span.stop for partition, span in spans.items()})
        lost, self.desk = self.desk, Fine(Database(f"sqlite:///{self.backup}"))
        self.stack.push_async_callback(self.desk.database.close)
        await self.desk.go_live()
        return lost

    async def recover(self, since=None):
        return await recover(self.settings, self.desk.database, since)

    async def replay(self):
        """All of the topic, which is more than workers would read again."""
        async with recover_topics.opened(self.settings) as topics:
            spans = (await topics.spans("comments")).items()
            values = [each.value for span in spans async for some in topics.read(*span) for each in some]
        return await self.desk.send(*values)

    def command(self, *arguments, **changes):
        named = {"kafka": self.settings.kafka, "topic_prefix": self.settings.topic_prefix}
        named |= {"database_url": f"sqlite:///{self.backup}"} | changes
        return mimawari("recover", *arguments, **{f"MIMAWARI_{name.upper()}": value for name, value in named.items()})


@pytest.fixture
async def paper(home, kafka):
    settings = Settings(home=home, kafka=kafka.address, topic_prefix=f"t{secrets.token_hex(4)}.", partitions=2)
    async with Site(settings) as site, AsyncExitStack() as stack:
        paper = Paper(site, stack)
        await paper.desk.go_live()
        yield paper


async def busy_day(paper, draw, revisions, steps):
    for _ in range(steps):
        name, words = f"c{draw.randrange(40)}", f"{draw.choice(['fine', 'rude', 'abuse'])} {draw.random()}"
        kind = draw.choices(["edit", "rewrite", "verdict", "ask", "bad", "delete"], [8, 2, 7, 5, 1, 0.4])[0]
        story = "a1" if name.endswith("0") else None
        kind = "edit" if story and kind in ("rewrite", "bad") else kind  # Or a new text may pass for the sweep.
        if kind in ("edit", "rewrite") or name not in revisions:
            revisions[name] = revisions.get(name, 1) + (kind == "edit")
            await paper.send(comment(name, words, revision=revisions[name], author_id="u1", article_id=story))
        elif kind == "verdict":
            with suppress(Conflict):
                is_first = {row.comment_id: row.source for row in await paper.desk.rows(tables.comments)}[
                    name
                ] != "patrol"
                deed = await paper.judge(name, draw.choice(["allow", "hide"]), method="group")
                if is_first and draw.random() < 0.3:
                    await verdicts.undo(paper.desk.database, staff("lead", "lead"), "news", deed.id)
        elif kind == "ask":
            asked = [about("appeal", name, note=words), about("report", name, reason=words, reporter_id=words)]
            await paper.send(draw.choice([*asked, asked[1] | {"rights_holder": True}]))
        elif kind == "bad":
            flawed = comment(name, words, revision=revisions[name], created_at="soon")
            await paper.send(draw.choice([flawed, flawed, as_bytes(flawed)[:-1]]))
        else:
            await paper.send(about("delete", name))


async def state(desk):
    async def columns(table, names):
        return sorted((tuple(getattr(row, name) for name in names.split()) for row in await desk.rows(table)), key=str)

    cases = "comment_id revision text author_id seq action source flag reported appealed rights_holder patrol_hid"
    return {
        "cases": [row for row in await columns(tables.comments, f"{cases} awaits_article deleted") if not row[-1]],
        "deleted": await columns(tables.comments, "comment_id deleted text seq"),
        "decisions": await columns(tables.decisions, "body"),
        "earlier": await desk.rows(tables.earlier_texts),
        "queues": await desk.queues(),
        "verdicts": await columns(tables.verdicts, "comment_id seq action undone"),
        "notes": [row for row in await columns(tables.requests, "comment_id kind note") if row[-1]],
        "pleas": [
            r for r in await columns(tables.requests, "comment_id outcome kind note") if r[-1] and r[2] != "report"
        ],
        "letters": await columns(tables.dead_letters, "id original"),
        "articles": await columns(tables.articles, "article_id title"),
    }


async def test_an_interrupted_recovery_run_again_gives_back_what_was_lost_and_a_replay_changes_nothing(
    paper, monkeypatch
):
    monkeypatch.setattr(recover_cases, "_SECOND_THOUGHTS", timedelta(0))  # A day passes here in seconds.
    draw, revisions = random.Random(1), {}
    await busy_day(paper, draw, revisions, 90)
    await paper.back_up()
    await busy_day(paper, draw, revisions, 60)
    await paper.send(article())
    await paper.desk.sweep()
    await busy_day(paper, draw, revisions, 120)
    lost = await state(await paper.restore())
    assert await state(paper.desk) != lost

    monkeypatch.setattr(recover_topics, "_AT_ONCE", 20)
    transact = paper.desk.database.transact
    for lasts in (4, 18):
        left = iter(range(lasts))

        async def failing(work, left=left):
            if next(left, None) is None:
                raise Outage("cut short")
            return await transact(work)

        with monkeypatch.context() as patch, pytest.raises(Outage):
            patch.setattr(paper.desk.database, "transact", failing)
            await paper.recover()
    assert list((await paper.recover()).warnings()) == []
    assert await paper.replay() == []
    assert await state(paper.desk) == lost

    before = await paper.desk.everything()
    again = await paper.recover()
    assert (again.decisions, again.events.total(), again.undecided, again.rewound) == (0, 0, 0, 0)
    assert await paper.desk.everything() == before


async def test_an_undo_since_the_backup_opens_its_appeal_again(paper):
    await paper.send(comment("c1", "abuse"))
    await paper.judge("c1", "hide")
    await paper.send(about("appeal"))
    slip = await paper.judge("c1", "allow")
    await paper.back_up()
    await verdicts.undo(paper.desk.database, staff("lead", "lead"), "news", slip.id)
    lost = await paper.restore()
    await paper.recover()
    assert await paper.desk.queues() == {"c1": "appeal"}
    assert await paper.desk.rows(tables.verdicts) == await lost.rows(tables.verdicts)


async def test_offsets_go_back_to_what_was_never_published_and_no_further(paper):
    await paper.back_up()
    await paper.send(comment("c1", "fine"), comment("c1", "rude", revision=2))
    await paper.publish()
    await paper.send(comment("c1", "abuse", revision=2), comment("c1", "abuse", revision=2))
    await paper.desk.database.write(delete(tables.outbox))
    await paper.restore()
    done = await paper.recover()
    assert (done.decisions, done.events["texts"], done.rewound, await lag(paper.settings)) == (2, 2, 2, 2)
    assert await paper.replay() == [(2, 3, "hide")]


async def test_a_verdict_whose_earlier_decision_was_lost_stands_and_patrol_can_go_on(paper):
    await paper.back_up()
    await paper.send(comment("c1", "abuse"))
    await paper.desk.database.write(delete(tables.outbox))
    await paper.judge("c1", "allow")
    await paper.restore()
    await paper.recover()
    assert await paper.replay() == []
    deed = await paper.judge("c1", "hide")
    (back,) = (await verdicts.undo(paper.desk.database, staff("lead", "lead"), "news", deed.id)).decisions
    assert (back.seq, back.action) == (4, "allow")


async def test_a_verdict_prevails_where_a_worker_ran_on_the_restored_database(paper):
    await paper.send(comment("c1", "abuse", article_id="a1"))
    await paper.back_up()
    await paper.judge("c1", "allow")
    await paper.restore()
    await paper.send(article())
    await paper.desk.sweep()
    await paper.publish()
    done = await paper.recover()
    await paper.publish()
    shown = (await paper.site.current())["c1"]
    assert (done.clashes, shown["seq"], shown["action"], shown["source"]) == (1, 3, "allow", "patrol")
    assert (await paper.desk.queues(), (await paper.recover()).reissued) == ({}, 0)


async def test_a_jump_in_hides_since_the_backup_does_not_become_what_the_brake_takes_for_usual(paper):
    async def flood(name, count):
        await paper.desk.go_live(POLICY.replace("version = 1", "version = 2"))
        await paper.desk.send(*(comment(f"{name}{n}", "abuse") for n in range(count)))
        return await paper.desk.send(comment(name, "abuse"))

    await paper.desk.send(*(comment(f"c{n}", "fine") for n in range(200)))
    await paper.back_up()
    assert await flood("before", 600) == [(1, 1, "review")]
    await paper.restore()
    await paper.recover()
    assert await flood("after", 30) == [(1, 1, "review")]


async def test_sections_and_their_seq_come_back(paper):
    await paper.back_up()
    for state in ("held", "closed"):
        await paper.desk.database.transact(lambda c, state=state: sections.change(c, "news", "a1", state, "lead"))
    await paper.restore()
    await paper.recover()
    await paper.desk.database.transact(lambda c: sections.change(c, "news", "a1", "open", "lead"))
    assert [(row.seq, row.state) for row in await paper.desk.rows(tables.sections)] == [(3, "open")]


async def test_the_command_says_what_it_did_and_what_it_could_not_find(paper):
    await paper.back_up()
    over_http = comment("c1", "abuse secret")
    await paper.desk.send(over_http)
    await paper.judge("c1", "allow")
    await paper.restore()
    ran = paper.command()
    assert (ran.returncode, "secret" in ran.stdout + ran.stderr) == (1, False)
    assert "Decisions taken back: 2, of them by patrol: 1" in ran.stdout
    assert "text is not on the topic: 1" in ran.stderr

    await paper.site.send(over_http)
    assert (await paper.recover()).textless == 0
    assert await paper.replay() == []
    assert [(row.text, row.action) for row in await paper.desk.rows(tables.comments)] == [("abuse secret", "allow")]


async def test_texts_that_are_missing_are_counted_and_empty_ones_are_not(paper, monkeypatch):
    monkeypatch.setattr("mimawari.operations.recover._STRETCH", 2)
    monkeypatch.setattr(Fine, "score", lambda self, some, model: asyncio.sleep(0, [assessment()] * len(some)))
    await paper.back_up()
    await paper.desk.send(*(comment(f"c{n}") for n in range(7)))
    await paper.send(comment("empty", ""))
    await paper.restore()
    assert (await paper.recover()).textless == 7


async def test_a_start_after_the_backup_is_noticed(paper, capsys):
    await paper.send(comment("c1", "fine"))
    await paper.publish()
    await paper.back_up()
    await asyncio.sleep(0.01)
    in_time = datetime.now(UTC)
    for revision in (2, 3):
        await paper.send(comment("c1", f"fine {revision}", revision=revision))
    await paper.restore()
    await asyncio.sleep(0.01)
    assert len((await paper.recover(datetime.now(UTC))).too_short) == 2
    assert capsys.readouterr().err.count("starts after the backup") == 2, "said at once, in case it is cut short"
    assert not (await paper.recover(in_time)).too_short
    assert len(await paper.desk.rows(tables.decisions)) == 3


async def test_it_refuses_a_database_that_no_backup_was_restored_to(paper, tmp_path):
    async with Database(f"sqlite:///{tmp_path}/wrong.db") as database:
        with pytest.raises(MimawariError, match="restore the backup first"):
            await recover(paper.settings, database)
    assert not (tmp_path / "wrong.db").exists()


async def test_it_refuses_while_a_worker_runs_or_the_topics_are_others(paper):
    await paper.back_up()
    await paper.send(comment("c1", "fine"))
    await paper.restore()
    topic, group = f"{paper.settings.topic_prefix}comments", consumer_group(paper.settings)
    async with AIOKafkaConsumer(topic, **connection(paper.settings), group_id=group, enable_auto_commit=False):
        with pytest.raises(MimawariError, match="Workers are running"):
            await paper.recover()
    with pytest.raises(MimawariError, match="topic_prefix"):
        await recover(paper.settings.model_copy(update={"topic_prefix": "other."}), paper.desk.database)
    assert await paper.desk.rows(tables.comments) == []
