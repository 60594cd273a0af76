"""A worker process on real Kafka, Triton and PostgreSQL."""

import asyncio
import base64
import json

import faust
import pytest
from aiokafka import AIOKafkaProducer

from mimawari.local.roles import metric
from mimawari.local.service import get
from tests.desk import Desk, staff
from tests.newsroom import ABUSE, FINE, about, article, as_bytes, comment, json_lines, mimawari


async def test_all_five_events_in_any_order(site, start_worker):
    worker = start_worker(site.settings.model_copy(update={"log_level": "debug"}))
    await site.send(
        *(about("report", "fine", reason="secret"), about("delete", "gone"), about("appeal", "bad", note="secret")),
        *(comment("fine", article_id="a1"), comment("gone"), comment("bad", f"secret {ABUSE}")),
        *(comment("edited", revision=2), comment("edited", ABUSE), comment("english", "You are a stupid idiot")),
    )
    await site.settle()
    assert (await site.current())["fine"]["scores"]["off_topic"] is None

    await site.send(article())
    await site.settle()
    current = await site.current()
    assert {name: (each["action"], each["revision"], each["seq"]) for name, each in current.items()} == {
        "fine": ("allow", 1, 2),
        "edited": ("allow", 2, 1),
        "bad": ("hide", 1, 1),
        "english": ("hide", 1, 1),
    }
    assert current["fine"]["scores"]["off_topic"] < 0.5
    queues = {row.comment_id: row.queue for row in await site.rows("review_items")}
    assert queues == {"fine": "reported", "bad": "appeal", "english": "hidden"}

    await Desk(site.database).rule(staff("r"), "allow", "bad")
    await site.settle()
    assert (await site.current())["bad"]["source"] == "patrol"

    assert get(f"{worker.url}/healthz") == "ok\n"
    assert metric(worker.url, "mimawari_events_total") == 10
    assert metric(worker.url, "mimawari_decisions_total", action="hide") == 2
    logs = worker.log.read_text()
    assert "batch_stored" in {line["event"] for line in json_lines(logs)}
    assert "secret" not in logs + get(f"{worker.url}/metrics") + json.dumps(await site.read())


async def test_dead_letters_keep_their_cause_and_bytes_and_can_be_replayed(site, start_worker, flawed_triton):
    worker = start_worker(site.settings.model_copy(update={"triton": flawed_triton.address}))
    poison, huge = comment("poison", "this raises questions"), comment("huge", padding="x" * 2_000_000)
    await site.send(comment("before"), b"\xffjunk", poison, huge, comment("after"))
    await site.settle()
    actions = {name: each["action"] for name, each in (await site.current()).items()}
    assert actions == {"before": "allow", "poison": "review", "huge": "review", "after": "allow"}
    published = {each["cause"]: each["original"] for each in await site.read("dead-letters")}
    assert (base64.b64decode(published["malformed"]), published["too_large"]) == (b"\xffjunk", None)

    def letters(*arguments):
        done = mimawari("dead-letters", *arguments, MIMAWARI_DATABASE_URL=site.settings.database())
        assert done.returncode == 0, done.stderr
        return {each["cause"]: each.get("original") for each in json_lines(done.stdout)}

    listed = {cause: base64.b64decode(original) for cause, original in letters("list", "--originals").items()}
    assert listed == {"malformed": b"\xffjunk", "unscorable": as_bytes(poison), "too_large": as_bytes(huge)}

    flawed_triton.mended.touch()
    letters("replay", "--all")
    await site.settle()
    await site.settle()  # The first may end as the relay hands the letters to the topic.
    assert (await site.current())["poison"]["action"] == "allow"
    assert letters("list") == {"malformed": None, "too_large": None}
    assert "questions" not in worker.log.read_text()


async def test_any_producers_compression_and_null_values_are_read(site, start_worker):
    start_worker(site.settings.model_copy(update={"triton": None}))
    topic = f"{site.settings.topic_prefix}comments"
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        async with AIOKafkaProducer(bootstrap_servers=site.settings.kafka, compression_type=codec) as producer:
            await producer.send_and_wait(topic, as_bytes(comment(codec, FINE * 3)))
            await producer.send_and_wait(topic, None, key=b"tombstone")
    await site.settle()
    assert set(await site.current()) == {"gzip", "snappy", "lz4", "zstd"}
    assert [each["cause"] for each in await site.read("dead-letters")] == ["malformed"]


@pytest.mark.filterwarnings("ignore")
async def test_faust_reads_the_decision_topic(site, start_worker, tmp_path):
    start_worker(site.settings)
    await site.send(comment(text=ABUSE))
    app = faust.App(tmp_path.name, broker=f"kafka://{site.settings.kafka}", web_enabled=False, datadir=tmp_path)
    seen = asyncio.Queue()

    @app.agent(app.topic(f"{site.settings.topic_prefix}decisions"))
    async def decisions(stream):
        async for decision in stream:
            seen.put_nowait(decision)

    app.finalize()
    await app.start()
    try:
        assert (await asyncio.wait_for(seen.get(), 60))["action"] == "hide"
    finally:
        await app.stop()
