"""Liveness, lost offsets, the monitor and the operator's commands, on the real services."""

import asyncio
import math
import sys
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from prometheus_client import REGISTRY
from sqlalchemy import text

from mimawari.errors import Outage
from mimawari.local.service import LOOPBACK, answers, free_port, run
from mimawari.operations import monitor, workload
from mimawari.operations.doctor import examine, topic_faults
from mimawari.operations.load import Run
from mimawari.operations.status import lines, status
from mimawari.store import tables
from mimawari.stream import losses
from mimawari.stream.backlog import waiting
from mimawari.stream.cluster import administer
from mimawari.stream.intake import consumer_group
from mimawari.stream.service import configured_scorer, serve_role
from mimawari.stream.topics import connection
from mimawari.stream.worker import Worker
from mimawari.watch import threads
from mimawari.watch.stream import Watch
from tests.newsroom import ABUSE, Site, as_bytes, comment, eventually, json_lines, mimawari, variables

gauge = REGISTRY.get_sample_value


@pytest.fixture
def settings(new_settings):
    return new_settings(partitions=1, batch_size=5, batches_in_flight=1, session_timeout=4, stuck_after=1)


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def working(settings, scorer=None):
    """A worker in this process, which starts sooner than one in its own."""
    worker, stop = Worker(settings, scorer or configured_scorer(settings)), asyncio.Event()
    task = asyncio.create_task(worker.run(stop))
    try:
        await eventually(lambda: task.done() or not worker.obstacles())
        yield worker
    finally:
        stop.set()
        await task


def comments(first, end):
    return [comment(f"c{number}") for number in range(first, end)]


async def drop(settings, before):
    async with administer(connection(settings)) as admin:
        await admin.delete_records({TopicPartition(f"{settings.topic_prefix}comments", 0): RecordsToDelete(before)})


async def lost(site):
    return [(each.where.rpartition(":")[2], each.events) for each in await losses.recorded(site.database)]


async def command(settings, *arguments, **more):
    done = await asyncio.to_thread(mimawari, *arguments, **variables(settings) | more)
    return done.returncode, json_lines(done.stdout) if done.stdout.startswith("{") else done.stdout + done.stderr


async def test_events_dropped_unread_are_reported_whether_a_worker_runs_or_not(site, flawed_triton):
    settings, counted = (
        site.settings.model_copy(update={"triton": flawed_triton.address}),
        gauge("mimawari_lost_events_total"),
    )
    await site.send(*comments(0, 3))
    await drop(settings, 3)
    async with working(settings):  # A new group on an old topic.
        await eventually(lambda: site.rows("audit_log"))
        await asyncio.sleep(0.5)
    assert await lost(site) == []

    await site.send(*comments(3, 10))
    await drop(settings, 7)
    assert (await waiting(settings))[::2] == (3, 4)
    async with working(settings) as worker:
        await site.settle()
        assert await lost(site) == [("3-7", 4)]

        flawed_triton.broken.touch()
        await site.send(*comments(10, 20))
        await eventually(lambda: worker.obstacles() == ["score"])
        await site.send(*comments(20, 30))  # It fetches no more while it holds some.
        await drop(settings, 26)
        await asyncio.sleep(1.5)
        assert not worker.is_stuck()
        flawed_triton.broken.unlink()
        await site.settle()
    assert set(await site.current()) == {f"c{number}" for number in (*range(7, 20), *range(26, 30))}
    assert await lost(site) == [("20-26", 6), ("3-7", 4)]
    assert gauge("mimawari_lost_events_total") == counted + 10
    shown = await status(settings)
    assert shown["database"]["lost_events"] == 10
    assert [label for label, _ in lines(shown)].count("LOST") == 2


async def test_offsets_that_expired_or_lie_past_the_end_are_reported_without_a_count(site):
    async def decided(name):
        return name in await site.current()

    entry = {"site": "", "actor": losses.WORKER, "act": "reading_began", "subject": consumer_group(site.settings)}
    await site.database.write(tables.audit_log.insert().values(**entry, at=datetime.now(UTC) - timedelta(8), detail=""))
    await site.send(*comments(0, 3))
    await drop(site.settings, 2)
    async with working(site.settings):
        await site.settle()
    assert await lost(site) == [("?-2", None)]

    async with AIOKafkaConsumer(
        **connection(site.settings), group_id=entry["subject"], enable_auto_commit=False
    ) as operator:
        operator.assign([TopicPartition(f"{site.settings.topic_prefix}comments", 0)])
        await operator.commit(dict.fromkeys(operator.assignment(), 50))
    await site.send(comment("after"))
    async with working(site.settings):
        await eventually(lambda: decided("after"))
    assert await lost(site) == [("?-50", None), ("?-2", None)]


async def test_compaction_and_transactions_are_no_loss_no_lag_and_no_sign_of_being_stuck(settings):
    topic = f"{settings.topic_prefix}comments"
    compacted = {"cleanup.policy": "compact,delete", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}

    async def kept():
        async with AIOKafkaConsumer(topic, **connection(settings), auto_offset_reset="earliest") as reader:
            return (await reader.getone()).offset

    async def is_compacted():
        return await kept() > 0

    async with administer(connection(settings)) as admin:
        await admin.create_topics([NewTopic(topic, 1, 1, topic_configs=compacted)])
    async with Site(settings) as site, AIOKafkaProducer(**connection(settings), transactional_id=topic) as producer:
        async with working(settings):
            await asyncio.sleep(0.5)
        for revision in (1, 2, 3):
            await site.send(comment("edited", revision=revision))
            await asyncio.sleep(0.01)
        await eventually(is_compacted)
        async with working(settings) as worker:
            for name, end in (("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)):
                await producer.begin_transaction()
                await producer.send_and_wait(topic, as_bytes(comment(name)), key=name.encode())
                await end()
            await eventually(lambda: site.rows("comments"))
            await asyncio.sleep(1.5)
            await site.settle()
            assert not worker.is_stuck()
        await drop(settings, -1)
        await site.send(comment("last"))
        async with working(settings):
            await site.settle()
        assert (set(await site.current()), await lost(site)) == ({"edited", "kept", "last"}, [])


async def test_healthz_fails_while_a_consumer_is_stuck_but_not_while_kafka_is_away(site, kafka, monkeypatch):
    async def fetches_nothing(*_, **__):
        await asyncio.sleep(0.05)
        return {}

    def is_healthy():
        return asyncio.to_thread(answers, f"http://{LOOPBACK}:{port}/healthz")

    worker, port = Worker(site.settings, configured_scorer(site.settings)), free_port()
    monkeypatch.setattr("mimawari.stream.service.gc", type("Unchanged", (), {"freeze": int, "set_threshold": int}))
    async with running(serve_role(site.settings, worker, port)):
        await eventually(lambda: not worker.obstacles())
        with monkeypatch.context() as broken:
            broken.setattr(AIOKafkaConsumer, "getmany", fetches_nothing)
            await asyncio.sleep(0.3)
            await site.send(comment())
            broker = psutil.Process(kafka.tether.pid).children()[0]
            broker.suspend()
            try:
                await asyncio.sleep(2)
                assert await is_healthy()
            finally:
                broker.resume()
            await eventually(worker.is_stuck)
            assert not await is_healthy()
        await eventually(is_healthy)
        await site.settle()


@pytest.mark.filterwarnings("ignore")
async def test_a_watch_is_stuck_when_its_loop_is_and_not_when_it_is_idle(site, monkeypatch):
    signals = [(b"a1", b'{"site":"news","article_id":"a1","comments":[]}')]
    watch = Watch(site.settings.model_copy(update={"stuck_after": 3}))
    stop = asyncio.Event()
    task = asyncio.create_task(watch.run(stop))
    try:
        await eventually(lambda: not watch.obstacles())
        await site.publisher.publish("signals", signals)
        await asyncio.sleep(5)
        assert not watch.is_stuck()
        monkeypatch.setattr(threads, "observe", lambda *_: asyncio.Event().wait())
        await site.publisher.publish("signals", signals)
        await eventually(watch.is_stuck)
    finally:
        stop.set()
        await task


async def test_the_monitor_sees_the_workers_from_outside_and_its_probe_leaves_no_text(site, monkeypatch):
    monkeypatch.setattr(monitor, "EVERY", 0.3)
    await site.send(comment(text=ABUSE))
    async with running(monitor.run(site.settings.model_copy(update={"probe_every": 600}))):
        await eventually(lambda: gauge("mimawari_group_lag") == 3)  # With the probe and its delete.
        assert gauge("mimawari_oldest_event_seconds") > 0
        assert gauge("mimawari_probe_last_success_timestamp_seconds") == 0
        async with working(site.settings):
            await eventually(lambda: gauge("mimawari_probe_last_success_timestamp_seconds"))
            await eventually(lambda: gauge("mimawari_oldest_severe_item_seconds", {"site": "news"}))
            await eventually(lambda: gauge("mimawari_group_lag") == gauge("mimawari_outbox_rows") == 0)
        assert gauge("mimawari_probe_seconds") > 0

        await site.database.write(text("ALTER TABLE outbox RENAME TO away"))
        await eventually(lambda: math.isnan(gauge("mimawari_outbox_rows")))
        await site.database.write(text("ALTER TABLE away RENAME TO outbox"))
        await eventually(lambda: gauge("mimawari_outbox_rows") == 0)
    assert gauge("mimawari_group_lag") is None
    assert [(row.site, row.text) for row in await site.rows("comments") if row.deleted] == [("(probe)", None)]
    assert [row.site for row in await site.rows("review_items")] == ["news"]


async def test_the_probe_names_no_topic_that_is_missing_since_a_broker_may_then_create_it(settings):
    with pytest.raises(Outage, match="no topic"):
        await asyncio.wait_for(monitor.probe(settings), 20)


def test_dead_letters_count_from_zero_so_that_a_first_burst_is_a_rise():
    script = "import mimawari.stream.metrics, prometheus_client as p; print(p.generate_latest())"
    assert 'mimawari_dead_letters_total{cause="malformed"} 0' in run("read", [sys.executable, "-c", script])


async def test_doctor_misses_no_live_bundle_and_lets_signals_expire_early(site, triton, monkeypatch):
    for name, value in variables(site.settings).items():
        monkeypatch.setenv(name, value)
    await site.database.write(tables.rollouts.insert().values(site="news", body='{"live": 7}'))
    names = [site.settings.topic_prefix + topic for topic in ("signals", "alerts")]
    async with administer(connection(site.settings)) as admin:
        six_hours = {"retention.ms": str(6 * 3600_000)}
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, six_hours) for name in names])

    async def once_altered():
        return "kept for 6 h" in str(findings := await examine()) and findings

    findings = await eventually(once_altered)
    (failed,) = (each.detail for each in findings if each.state == "failed")
    assert "live bundle of news" in failed and "model repository" in failed
    assert [each.detail.partition(":")[0] for each in findings if "kept for" in each.detail] == names[1:]


async def test_doctor_names_each_fix_and_changes_nothing(settings):
    def details(findings, state):
        return " ".join(each["detail"] for each in findings if each["state"] == state)

    strays = {"MIMAWARI_KAFKA_PASWORD": "hunter2", "MIMAWARI_TRITON_PORT": "tcp://127.0.0.1:1"}
    code, findings = await command(settings, "doctor", **strays)
    assert (code, [each["check"] for each in findings if each["state"] == "failed"]) == (
        1,
        ["settings", "kafka", "database"],
    )
    for fix in ("Did you mean `MIMAWARI_KAFKA_PASSWORD`", "`mimawari topics`", "`mimawari migrate`"):
        assert fix in details(findings, "failed")
    assert "hunter2" not in str(findings)

    (code, made), migrated = await asyncio.gather(command(settings, "topics"), command(settings, "migrate"))
    assert (code, made.count(settings.topic_prefix), migrated[0]) == (0, 6, 0)
    code, findings = await command(settings, "doctor", MIMAWARI_PARTITIONS="2")
    assert (code, details(findings, "failed")) == (0, "")
    assert "1 partitions, not 2" in details(findings, "warning")
    assert "replication factor is 1" in details(findings, "warning")


@pytest.mark.parametrize(
    ("in_sync", "config", "fault"),
    [
        (3, {}, None),
        (2, {}, "only 2 of 3"),
        (1, {}, "too few replicas"),
        (3, {"min.insync.replicas": "1"}, "Set it to 2"),
        (3, {"retention.ms": "3600000"}, "kept for 1 h"),
        (3, {"retention.bytes": "1000"}, "1,000 bytes"),
        (3, {"cleanup.policy": "compact"}, "compacted"),
        (3, {"max.message.bytes": "100000"}, "stop the outbox"),
    ],
)
def test_what_doctor_says_of_a_topic_on_three_brokers(in_sync, config, fault):
    sound = {"min.insync.replicas": "2", "cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
    sound["max.message.bytes"] = "1048588"
    faults = topic_faults([{"leader": 1, "replicas": [1, 2, 3], "isr": [1, 2, 3][:in_sync]}], sound | config, 1)
    assert [fault in detail for _, detail in faults] == [True] * bool(fault)


async def test_load_pollutes_no_queue_and_status_outlives_a_service(site, bundle):
    async with working(site.settings.model_copy(update={"batch_size": 100})):
        code, (figures,) = await command(site.settings, "load", "--rate", 100, "--seconds", 1, "--one-article")
        assert (code, figures["sent"], figures["decided"], figures["lost"]) == (0, 100, 100, 0)
        assert figures["sent_per_second"] <= 102
        assert 0 < figures["p50_ms"] <= figures["p99_ms"]
        await site.send(comment(text=ABUSE))
        await site.settle()
    made_up = [row for row in await site.rows("comments") if row.site != "news"]
    assert {(row.site, row.article_id, row.text) for row in made_up} == {("(load)", "a0", None)}
    assert [row.site for row in await site.rows("review_items")] == ["news"]

    unread = await Run(site.settings, site.publisher, patience=0.5).measure(workload.comments("(load)", 7), None)
    assert (unread.sent, unread.lost, unread.p99_ms) == (7, 7, None)

    await site.database.write(tables.rollouts.insert().values(site="news", body="{}"))
    shown = await status(site.settings)
    assert (shown["kafka"]["lag"], shown["model"]["configured"]) == (7, bundle.version)
    assert ("live model news", "the configured one") in lines(shown)
    assert shown["kafka"]["oldest_event_seconds"] >= 0.5
    assert [(each["site"], each["queue"], each["items"]) for each in shown["database"]["queues"]] == [
        ("news", "hidden", 1)
    ]
    code, (shown,) = await command(site.settings, "status", MIMAWARI_KAFKA=f"{LOOPBACK}:{free_port()}")
    assert (code, len(shown["database"]["queues"])) == (1, 1)
    assert "cannot be reached" in shown["kafka"]["error"]
