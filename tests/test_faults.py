"""Each point of failure in docs/delivery.md, on the real services."""

import asyncio
import json
from contextlib import asynccontextmanager

import asyncpg
import psutil
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CorruptRecordException

from mimawari.local.roles import metric
from mimawari.local.service import get
from mimawari.stream.backlog import lag
from mimawari.stream.intake import Intake, consumer_group
from mimawari.stream.patience import Patience
from tests.newsroom import ABUSE, FINE, article, as_bytes, comment, eventually

COUNT = 900


def traffic(start=0, end=COUNT):
    return [comment(f"c{n}", f"{FINE if n % 10 else ABUSE} {n}", article_id="a1") for n in range(start, end)]


async def assert_one_current_decision_each(site, count=COUNT):
    """In the database and on the topic alike, and the right one: no outage allowed, hid or refused anything."""
    await site.settle()
    stored = await site.rows("decisions")
    assert sorted((row.comment_id, row.seq, row.action) for row in stored) == sorted(
        (f"c{n}", 1, "allow" if n % 10 else "hide") for n in range(count)
    )
    published = {json.dumps(each, sort_keys=True) for each in await site.read()}
    assert published == {json.dumps(json.loads(row.body), sort_keys=True) for row in stored}
    assert await site.rows("dead_letters") == []


@pytest.fixture
async def worker(site, start_worker):
    worker = start_worker(site.settings.model_copy(update={"stuck_after": 2}))
    await site.send(article())
    await site.settle()
    return worker


@asynccontextmanager
async def writes_held_up(site):
    """Stops a worker inside its transaction, with the comments written and the decisions not."""
    connection = await asyncpg.connect(site.settings.database())
    await connection.execute("BEGIN; LOCK decisions IN EXCLUSIVE MODE")
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'decisions'::regclass"
    yield lambda: eventually(lambda: connection.fetchval(waiting))
    connection.terminate()


def process_of(service):
    return psutil.Process(service.tether.pid).children()[0]


async def test_a_worker_killed_mid_batch_loses_nothing(site, worker, start_worker):
    async with writes_held_up(site) as stuck:
        await site.send(*traffic())
        await stuck()
        await asyncio.sleep(1)  # Long enough for a premature commit to happen.
        worker.kill()
        assert await lag(site.settings) == COUNT
    assert len(await site.rows("comments")) == 0
    start_worker(site.settings)
    await assert_one_current_decision_each(site)


async def test_a_worker_killed_between_storing_and_publishing_loses_nothing(site, worker, start_worker, kafka):
    async with writes_held_up(site) as stuck:
        await site.send(*traffic())
        await stuck()
        process_of(kafka).suspend()
    try:
        await eventually(lambda: site.rows("outbox"))
        await asyncio.sleep(0.5)
        worker.kill()
    finally:
        process_of(kafka).resume()
    assert await site.rows("outbox")
    start_worker(site.settings)
    await assert_one_current_decision_each(site)


async def test_rebalances_under_load_lose_nothing(site, worker, start_worker):
    second, sent = start_worker(site.settings, wait=False), 0
    while not (second.is_ready() and metric(second.url, "mimawari_decisions_total")):
        await site.send(*traffic(sent, sent := sent + 60))
        await asyncio.sleep(0.1)
    await site.send(*traffic(sent, sent := sent + COUNT))
    worker.stop()
    await assert_one_current_decision_each(site, sent)


async def test_a_worker_frozen_past_its_session_does_no_harm_when_it_wakes(site, worker, start_worker):
    frozen = process_of(worker)
    async with writes_held_up(site) as stuck:
        await site.send(*traffic())
        await stuck()
        frozen.suspend()
        other = start_worker(site.settings)
    await eventually(lambda: metric(other.url, "mimawari_batches_in_flight"))
    frozen.resume()
    await assert_one_current_decision_each(site)
    await eventually(worker.is_ready)


async def test_sigterm_drains_so_that_all_that_is_stored_is_committed_and_published(site, worker, start_worker):
    async with writes_held_up(site) as stuck:
        await site.send(*traffic())
        await stuck()
        process_of(worker).terminate()
        await eventually(lambda: not worker.is_ready())
    await asyncio.to_thread(worker.tether.wait)
    assert worker.log.read_text().endswith("exit status 0\n")
    stored = len(await site.rows("decisions"))
    assert 0 < stored < COUNT
    assert (len(await site.read()), await lag(site.settings)) == (stored, COUNT - stored)
    start_worker(site.settings)
    await assert_one_current_decision_each(site)


@pytest.mark.parametrize("name", ["triton", "postgres", "kafka"])
async def test_a_crash_and_restart_of_a_service_only_pauses_work(site, worker, name, triton, postgres, kafka):
    service = {"triton": triton, "postgres": postgres, "kafka": kafka}[name]
    async with writes_held_up(site) as stuck:
        await site.send(*traffic(0, 800))
        await stuck()
        service.kill()
    try:
        await eventually(lambda: metric(worker.url, "mimawari_paused"))
        assert not worker.is_ready()
        await asyncio.sleep(3)
        assert get(f"{worker.url}/healthz") == "ok\n"
    finally:
        service.start()
        await asyncio.to_thread(service.wait)
    await site.database.close()
    await site.send(*traffic(800))
    await assert_one_current_decision_each(site)
    await eventually(worker.is_ready)


async def test_an_idle_worker_notices_that_kafka_is_gone(worker, kafka):
    process_of(kafka).suspend()
    try:
        await eventually(lambda: not worker.is_ready())
        assert metric(worker.url, "mimawari_paused", step="reach_kafka") == 1
    finally:
        process_of(kafka).resume()
    await eventually(worker.is_ready)


async def test_a_fetch_that_fails_part_way_skips_nothing(site, monkeypatch):
    getmany, failures = AIOKafkaConsumer.getmany, iter([True, False, True])

    async def drops_what_it_took(*arguments, **options):
        if (polled := await getmany(*arguments, **options)) and next(failures, False):
            raise CorruptRecordException
        return polled

    await site.send(*traffic(0, 200))
    monkeypatch.setattr(AIOKafkaConsumer, "getmany", drops_what_it_took)
    intake, patiently, values = Intake(site.settings, site.database), Patience(), []
    await intake.start()
    async with asyncio.timeout(60):
        while len(values) < 200:
            values += [record.value for record in await patiently("fetch", intake.fetch)]
    await intake.stop()
    assert sorted(values) == sorted(map(as_bytes, traffic(0, 200)))


async def test_a_broken_model_only_pauses_work(site, start_worker, flawed_triton):
    worker = start_worker(site.settings.model_copy(update={"triton": flawed_triton.address}))
    flawed_triton.broken.touch()
    await site.send(*traffic(0, 400))
    await eventually(lambda: metric(worker.url, "mimawari_outages_total", step="score") > 3)
    await eventually(lambda: 250 <= metric(worker.url, "mimawari_lag") < 400)
    assert await site.read() == []
    flawed_triton.broken.unlink()
    await assert_one_current_decision_each(site, 400)


async def test_a_replay_from_offset_zero_changes_nothing(site, worker, start_worker, tmp_path):
    await site.send(*traffic())
    await site.settle()
    worker.stop()
    settings, before = site.settings, await site.read()
    # With automatic commits, it would put back on closing any offset that it had read by then.
    async with AIOKafkaConsumer(
        bootstrap_servers=settings.kafka, group_id=consumer_group(settings), enable_auto_commit=False
    ) as operator:
        topics = [settings.topic_prefix + topic for topic in ("articles", "comments")]
        operator.assign([TopicPartition(topic, number) for topic in topics for number in range(settings.partitions)])
        await operator.commit(dict.fromkeys(operator.assignment(), 0))
    assert await lag(settings) == COUNT + 1

    (tmp_path / "harsher.toml").write_text('[sites.news]\nversion = 2\nblock_phrases = ["試合"]')
    replaying = start_worker(settings.model_copy(update={"policy": tmp_path / "harsher.toml"}))
    await assert_one_current_decision_each(site)
    assert metric(replaying.url, "mimawari_events_total") == COUNT + 1
    assert len(await site.read()) == len(before)
