"""One contract, on SQLite and on PostgreSQL."""

import asyncio
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import text

from mimawari.errors import MimawariError, Outage
from mimawari.events.inbound import Comment
from mimawari.events.outbound import DeadLetter
from mimawari.events.scores import Model, Threshold
from mimawari.patrol.search import Query, search
from mimawari.places import resource
from mimawari.policy.case import Case
from mimawari.policy.decide import decide
from mimawari.policy.site import DEFAULT_POLICY
from mimawari.policy.verdict import Conflict
from mimawari.store import articles, comments, dead_letters, outbox, tables
from mimawari.store.database import Database
from mimawari.store.docket import Docket
from tests.desk import POLICY, TOXICITY, Desk, staff
from tests.newsroom import about, article, as_bytes, assessment, comment


async def test_the_parts_of_one_role_may_migrate_at_once(url):
    async with Database(url) as first, Database(url) as second:
        await asyncio.gather(first.migrate(), second.migrate(), first.migrate())
        current, known = await second.schema()
    assert current == known[-1]


async def test_the_migrations_give_the_declared_schema(desk):
    await desk.database.migrate()
    differences = await desk.database.transact(
        lambda connection: connection.run_sync(
            lambda sync: compare_metadata(MigrationContext.configure(sync), tables.metadata)
        )
    )
    gin = ["search_index_by_gram"] * (desk.database.engine.name == "sqlite")  # It is declared for PostgreSQL alone.
    assert [(change, index.name) for change, index in differences] == [("add_index", name) for name in gin]
    assert tuple(tables.comments.columns.keys()) == Case.__struct_fields__


async def test_a_database_from_a_newer_release_is_refused(desk):
    await desk.database.transact(lambda c: c.execute(text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(MimawariError, match="newer Mimawari"):
        await desk.database.migrate()


@pytest.mark.parametrize("change", ["UPDATE decisions SET action = 'hide'", "DELETE FROM decisions"])
async def test_the_history_is_append_only(desk, change):
    await desk.send(comment(text="fine"))
    with pytest.raises(Outage, match="append-only"):
        await desk.database.transact(lambda connection: connection.execute(text(change)))


async def test_a_batch_is_stored_whole_or_not_at_all(desk):
    await desk.database.transact(lambda connection: connection.execute(text("DROP TABLE outbox")))
    with pytest.raises(Outage):
        await desk.send(comment(text="abuse"))
    assert await desk.rows(tables.comments) == await desk.rows(tables.decisions) == []


async def test_seq_rises_across_revisions_and_an_older_revision_never_decides(desk):
    assert await desk.send(comment(text="abuse"), comment(text="fine", revision=3)) == [(1, 1, "hide"), (3, 2, "allow")]
    assert await desk.send(comment(text="rude", revision=2)) == []
    assert [(row.revision, row.text) for row in await desk.rows(tables.earlier_texts)] == [(1, "abuse"), (2, "rude")]
    assert await desk.queues() == {}


async def test_new_text_under_the_same_revision_can_only_tighten(desk):
    texts = ["fine", "rude", "fine again", "abuse", "fine at last"]
    made = await desk.send(*(comment(text=each) for each in texts))
    assert [action for _, _, action in made] == ["allow", "review", "review", "hide", "hide"]


async def test_sites_with_the_same_ids_are_kept_apart(desk):
    await desk.send(article(), comment(text="abuse", article_id="a1"))
    await desk.send(comment(text="fine", site="other", article_id="a1"), about("delete"))
    rows = await desk.rows(tables.comments)
    assert [(row.site, row.text, row.awaits_article) for row in rows] == [
        ("news", None, False),
        ("other", "fine", True),
    ]


async def test_a_replay_changes_nothing_whatever_the_model_or_policy(desk):
    events = [
        *(article(), article(revision=2, title="new"), comment(text="fine"), comment(text="rude")),
        *(comment("c2", "abuse"), comment("c2", "fine", revision=2), comment("c3", "fine"), about("delete", "c3")),
        *(about("report", reporter_id="u1"), about("appeal", note="why"), b"junk", comment("c4", "x" * 20_001)),
    ]
    await desk.send(*events)
    await desk.judge(2, "allow")
    before = await desk.everything()
    harsh = Model("m2", {"toxicity": Threshold(0.0, 0.0)})
    assert await desk.send(*events, policy=POLICY + 'block_phrases = ["fine"]', model=harsh) == []
    assert await desk.send(*reversed(events), model=None) == []
    assert await desk.everything() == before


async def test_an_event_is_known_by_its_id_or_else_its_content(desk):
    await desk.send(comment(text="fine", event_id="e1"), about("report", event_id="e2", reason="a"))
    assert await desk.send(comment(text="abuse", event_id="e1"), comment(text="fine", event_id="e3")) == []
    await desk.send(about("report", event_id="e2", reason="b"), about("report", event_id="e4", reason="a"))
    assert len(await desk.rows(tables.requests)) == 2


async def test_a_delete_erases_every_text_and_stops_what_comes_later(desk, tmp_path):
    events = [
        *(comment(text="abuse secret"), comment(text="rude secret", revision=2), comment(text=["secret"], revision=3)),
        *(about("report", reason="secret"), about("appeal", note="secret"), about("appeal", note=["secret"])),
    ]
    await desk.send(*events)
    await desk.send(about("delete"))
    assert await desk.send(*events, comment(text="fine secret", revision=9), comment(text=["secret"])) == []
    assert "secret" not in repr(await desk.everything())
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.glob("*/test.db*"))
    assert await desk.queues() == {}
    with pytest.raises(Conflict):
        await desk.judge(3, "allow")


async def test_what_opens_a_review_item(desk):
    await desk.send(about("report", "early"), about("appeal", "never comes"))
    assert await desk.queues() == {}
    await desk.send(*(comment(name, name) for name in TOXICITY), comment("early", "fine"))
    assert await desk.queues() == {"rude": "review", "abuse": "hidden", "early": "reported"}
    assert await desk.send(about("appeal", "abuse"), about("report", "rude"), about("report", "fine")) == []
    await desk.send(comment("drawn", "fine"), policy=POLICY.replace("= 0", "= 1"))
    await desk.send(comment("watched", "abuse"), policy=POLICY + "watch_only = true")
    assert await desk.queues() == {
        "rude": "review",
        "abuse": "appeal",
        "early": "reported",
        "fine": "reported",
        "drawn": "audit",
        "watched": "hidden",
    }


async def test_a_verdict_names_the_seq_it_saw(desk):
    await desk.send(comment(text="abuse"))
    made = await desk.judge(1, "allow")
    assert (made.seq, made.action, made.source, made.reasons) == (2, "allow", "patrol", [])
    assert await desk.queues() == {}
    with pytest.raises(Conflict, match="2 is current"):
        await desk.judge(1, "hide")


async def test_an_edit_of_what_patrol_hid_stays_hidden_until_reviewed(desk):
    await desk.send(comment(text="rude"))
    await desk.judge(1, "hide")
    assert await desk.send(comment(text="fine", revision=2), comment(text="fine too", revision=3)) == [
        (2, 3, "hide"),
        (3, 4, "hide"),
    ]
    assert await desk.queues() == {"c1": "hidden"}
    await desk.judge(4, "allow")
    assert await desk.send(comment(text="fine", revision=4)) == [(4, 6, "allow")]


async def test_the_sweep_settles_a_comment_that_came_before_its_article(desk):
    await desk.send(comment("c1", "abuse", article_id="a1"), comment("c2", "abuse", article_id="a1"))
    await desk.judge(1, "allow")
    assert await desk.sweep() == []
    await desk.send(article())
    (made,) = await desk.sweep(Model("lenient", {}))
    assert (made.comment_id, made.seq, made.action, made.scores.off_topic) == ("c2", 2, "hide", 0.1)
    assert await comments.awaiting(desk.database, 100) == []


async def test_the_highest_revision_of_an_article_is_kept(desk):
    await desk.send(article(revision=2, title="two", body="x" * 5000), article(title="one"))
    await desk.send(article(revision=2, title="two again"))
    assert await articles.leads(desk.database, [("news", "a1")]) == {("news", "a1"): "two\n" + "x" * 996}


async def test_times_are_clamped_to_receipt(desk):
    await desk.send(comment("a", "fine", created_at="9999-12-31T23:59:59-12:00"), comment("b", "fine", created_at=0))
    future, past = await desk.rows(tables.comments)
    assert abs(future.created_at - datetime.now(UTC)) < timedelta(minutes=5)
    assert past.created_at == datetime(1970, 1, 1, tzinfo=UTC)


async def test_padding_evades_nothing(desk):
    padded = comment(text="fine " + "x" * 20_000)
    assert await desk.send(comment(text=padded["text"][:20_000]), padded) == [(1, 1, "allow"), (1, 2, "review")]
    assert [(letter.cause, letter.original) for letter in await desk.letters()] == [("too_large", as_bytes(padded))]


async def test_a_refused_comment_can_be_sent_again_mended(desk):
    assert await desk.send(comment(text="fine", created_at="soon", event_id="e1")) == [(1, 1, "review")]
    assert await desk.send(comment(text="fine", event_id="e1")) == [(1, 2, "allow")]
    assert await desk.send(comment("c2", None), comment("c2", "fine")) == [(1, 1, "review"), (1, 2, "allow")]


async def test_a_dead_letter_is_scored_only_when_it_is_replayed_on_purpose(desk):
    assert await desk.send(comment(text="fine"), model=None) == [(1, 1, "review")]
    (letter,) = await desk.letters()
    assert await desk.send(comment(text="fine")) == []

    await dead_letters.replay(desk.database, letter.id)
    assert await desk.letters() == []
    assert await desk.send(letter.original, model=None, replayed=True) == []
    assert await desk.send(letter.original, replayed=True) == [], "the topic is read again"
    assert await desk.letters() == [letter]

    await dead_letters.replay(desk.database, letter.id)
    assert await desk.send(letter.original, letter.original, replayed=True) == [(1, 2, "allow")]
    await desk.send(letter.original, model=None, replayed=True)
    assert (await desk.letters(), await desk.queues()) == ([], {})


async def test_a_huge_dead_letter_is_stored_whole_and_published_small(desk):
    await desk.send(b"x" * 2_000_000)
    (letter,) = await desk.letters()
    ((_, value),) = await dead_letters.messages(desk.database, "dead-letters", [letter.id])
    assert msgspec.json.decode(value, type=DeadLetter).original is None
    assert len(letter.original) == 2_000_000
    with pytest.raises(MimawariError, match="size limit"):
        await dead_letters.replay(desk.database, letter.id)
    await dead_letters.discard(desk.database, letter.id)
    await desk.send(b"x" * 2_000_000)
    assert [(row.state, row.original) for row in await desk.rows(tables.dead_letters)] == [("closed", None)]


async def test_a_malformed_repeat_changes_neither_the_verdict_nor_the_text(desk):
    await desk.send(comment(text="rude"))
    await desk.judge(1, "allow")
    assert await desk.send(comment(text="rude", created_at="soon"), about("comment")) == []
    assert [(row.text, row.source) for row in await desk.rows(tables.comments)] == [("rude", "patrol")]
    assert len(await desk.letters()) == 2


async def test_an_edit_with_an_unreadable_revision_is_reviewed_once(desk):
    edit = comment(text="abuse", revision="v3")
    assert await desk.send(comment(text="fine", revision=2), edit) == [(2, 1, "allow"), (2, 2, "review")]
    assert await desk.send(comment(text="fine", revision=4), edit) == [(4, 3, "allow")]


async def test_a_comment_that_the_sweep_cannot_score_waits_as_a_dead_letter(desk):
    await desk.send(comment(text="fine", article_id="a1"))
    await desk.send(article())
    assert await desk.sweep(model=None) == await comments.awaiting(desk.database, 100) == []
    (letter,) = await desk.letters()
    await dead_letters.replay(desk.database, letter.id)
    assert await desk.send(letter.original, replayed=True) == [(1, 2, "allow")]


async def test_watch_only_tightens_as_the_real_thing_would(desk):
    await desk.send(comment(text="abuse"), comment(text="fine"), policy=POLICY + "watch_only = true")
    assert [json.loads(row.body)["would_be"] for row in await desk.rows(tables.decisions)] == ["hide", "hide"]
    assert await desk.queues() == {"c1": "hidden"}


async def test_concurrent_writers_give_each_comment_one_unbroken_history(desk):
    events = [comment(f"c{number}", "rude", revision=revision) for number in range(30) for revision in (1, 2, 3)]

    async def writer(seed):
        order = random.Random(seed).sample(events, len(events))
        for start in range(0, len(order), 15):
            await desk.send(*order[start : start + 15])

    await asyncio.gather(*map(writer, range(4)))
    histories = {}
    for row in await desk.rows(tables.decisions):
        histories.setdefault(row.comment_id, []).append((row.seq, row.revision))
    assert len(histories) == 30
    for history in histories.values():
        seqs, revisions = zip(*history, strict=True)
        assert (list(seqs), list(revisions)) == (list(range(1, len(seqs) + 1)), sorted(set(revisions)))
        assert revisions[-1] == 3


async def test_the_order_of_events_does_not_change_where_a_comment_ends(desk):
    for number in range(40):
        name, shuffle = f"c{number}", random.Random(number)
        events = [
            *(comment(name, "abuse"), comment(name, "fine", revision=2), comment(name, "rude", revision=2)),
            *(about("report", name), *[about("delete", name)] * (number % 2)),
        ] * 2
        shuffle.shuffle(events)
        cut = shuffle.randrange(len(events))
        await desk.send(*events[:cut])
        await desk.send(*events[cut:])
    for row in await desk.rows(tables.comments):
        deleted = int(row.comment_id[1:]) % 2
        assert (row.deleted, row.text) == (True, None) if deleted else (row.revision, row.action) == (2, "review")
    assert await desk.queues() == {f"c{number}": "review" for number in range(0, 40, 2)}


async def test_relays_never_share_a_row_until_a_lease_runs_out(desk):
    await desk.database.transact(lambda connection: connection.execute(text("ANALYZE")))  # As an empty table.
    for number in range(40):
        await desk.send(comment(f"c{number}", "fine"))
    claims = await asyncio.gather(*(outbox.claim(desk.database) for _ in range(5)))
    claims.append(await outbox.claim(desk.database))
    assert max(map(len, claims)) == outbox.ROWS_A_CLAIM
    assert sorted(parcel.id for claim in claims for parcel in claim) == list(range(1, 41))

    abandoned, *others = sorted((parcel for claim in claims for parcel in claim), reverse=True)
    await outbox.mark_sent(desk.database, others)
    expired = tables.outbox.update().values(claimed_until=datetime.now(UTC) - timedelta(seconds=1))
    await desk.database.transact(lambda connection: connection.execute(expired))
    assert await outbox.claim(desk.database) == [abandoned]

    await outbox.mark_sent(desk.database, [abandoned])
    await desk.send(comment("later", "fine"))
    await outbox.mark_sent(desk.database, [abandoned, *others])
    assert not await outbox.is_empty(desk.database)


async def test_postgresql_reads_only_the_comments_it_asks_for_before_it_has_statistics(postgres):
    desk = Desk(Database(postgres.create_database()))
    await desk.database.migrate()
    for batch in range(20):
        await desk.send(*(comment(f"{batch}-{number}", "fine") for number in range(50)))

    async def entries_read(connection):
        counter = text("SELECT pg_stat_get_xact_tuples_returned('comments_pkey'::regclass)")
        before = await connection.scalar(counter)
        await Docket.lock(connection, [("news", f"7-{number}") for number in range(40)])
        return await connection.scalar(counter) - before

    assert await desk.database.transact(entries_read) == 40
    await desk.database.close()


async def test_a_database_from_before_the_console_opens_whole(url):
    def migrate_to_first(connection):
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(resource("migrations")))
        command.upgrade(config, "0001")

    desk, then = Desk(Database(url)), "'2026-06-01 00:00:00.000000'"
    if url.startswith("sqlite"):
        Path(url.removeprefix("sqlite:///")).parent.mkdir()
    await desk.database.transact(lambda connection: connection.run_sync(migrate_to_first))
    made = decide(
        Comment(site="news", comment_id="c1", text="abuse"), assessment(hate=0.99), DEFAULT_POLICY, datetime.now(UTC)
    )
    for statement in (
        "INSERT INTO comments (site, comment_id, revision, seq, action, source, flag, text, seen, created_at, reported,"
        f" appealed, patrol_hid, awaits_article, deleted) VALUES ('news', 'c1', 1, 1, 'hide', 'model', 'hidden',"
        f" 'abuse', :seen, {then}, true, false, false, false, false)",
        f"INSERT INTO decisions VALUES ('news', 'c1', 1, 1, 'hide', 'model', {then}, :body, NULL)",
        f"INSERT INTO requests VALUES ('news', 'c1', :seen, 'report', {then}, 'u1', NULL)",
        f"INSERT INTO review_items VALUES ('news', 'c1', 'hidden', {then})",
    ):
        values = {"seen": b"", "body": msgspec.json.encode(made).decode()}
        await desk.database.write(
            text(statement).bindparams(**{k: v for k, v in values.items() if f":{k}" in statement})
        )

    await desk.database.migrate()
    await desk.catch_up()
    assert [(row.reporters, row.opened_at.year) for row in await desk.rows(tables.review_items)] == [(1, 2026)]
    assert len((await search(desk.database, "news", Query("abuse"))).hits) == 1
    assert [(row.place, row.seq) for row in await desk.rows(tables.feed)] == [(1, 1)]
    assert [row.settled_at for row in await desk.rows(tables.requests)] == [None]
    assert await desk.hold(staff("r1"), reason="hate") == ["c1"]
    assert (await desk.judge(1, "allow")).seq == 2
    await desk.database.close()
