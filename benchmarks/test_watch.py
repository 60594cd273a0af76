"""Flame watch's targets, beside the worker that feeds it."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from itertools import groupby, islice

import msgspec
import numpy as np
import pytest

from benchmarks import workload
from benchmarks.rig import Rig, cpu_seconds, peak_megabytes, processes
from mimawari.events.outbound import message_key
from mimawari.events.scores import OPINION_SIZE
from mimawari.events.signals import Signal, Signals
from mimawari.local.roles import WATCH, metric
from tests.newsroom import Site, eventually, mimawari

ROUNDS, SIZE = 15, 8000
UNWATCHED = ("-m", "benchmarks.unwatched_worker")


def backlog(count, articles, batch):
    """Signals as workers send them, in batches of this size: one message for each article of a batch."""
    draw, start = np.random.default_rng(0), time.time() - count / 100
    opinions = draw.normal([2.3, 2.5] + [0] * (OPINION_SIZE - 2), 0.3, (count, OPINION_SIZE)).astype("<f2")
    under = draw.integers(articles, size=count).tolist()
    for first in range(0, count, batch):
        for article, some in groupby(sorted(range(first, first + batch), key=under.__getitem__), under.__getitem__):
            its = [
                Signal(f"c{n}", f"c{n - 100}" if n % 2 else None, n, start + n / 100, 0.02, opinions[n].tobytes())
                for n in some
            ]
            yield message_key(("news", f"a{article}")), msgspec.json.encode(Signals("news", f"a{article}", its))


def watch_rate(settings, start_worker, count, articles, batch):
    """Comments a second from the moment that a suspended watch is resumed, and its peak memory."""

    async def run():
        async with Site(settings) as site:
            watch, messages = start_worker(settings, WATCH), backlog(count, articles, batch)
            process = processes(watch)[0]  # The others are the learning loop.
            await site.publisher.publish("signals", list(backlog(1, 1, 1)))
            await eventually(lambda: metric(watch.url, "mimawari_signals_total"))
            process.suspend()
            while chunk := list(islice(messages, 5000)):
                await site.publisher.publish("signals", chunk)
            started = time.perf_counter()
            process.resume()
            while metric(watch.url, "mimawari_signals_total") <= count:
                await asyncio.sleep(0.1)
            rate, memory = count / (time.perf_counter() - started), peak_megabytes(process)
            watch.kill()
            return round(rate), memory

    return asyncio.run(run())


def test_watch_beside_a_worker(benchmark, report, new_settings, start_worker):
    spent, seconds = {True: [], False: []}, []
    with Rig(new_settings(), start_worker) as feeding, Rig(new_settings(), start_worker, UNWATCHED) as plain:

        def in_turns():
            for number in range(ROUNDS):
                for rig in (feeding, plain):
                    rig.load(workload.comments(SIZE, name=f"r{number}-"))
                    before, started = cpu_seconds(rig.worker), time.perf_counter()
                    rig.wait()
                    seconds.append(time.perf_counter() - started)
                    spent[rig is feeding].append((cpu_seconds(rig.worker) - before) / SIZE * 1e6)

        benchmark.pedantic(in_turns, rounds=1)
    worker, (fed, unfed) = SIZE / np.median(seconds), (float(np.median(spent[each])) for each in (True, False))
    report(worker_per_second=round(worker), worker_cpu_us={"with signals": round(fed, 1), "without": round(unfed, 1)})
    shapes = {
        "100 articles": (200_000, 100, 500),
        "100 articles, one comment a message": (60_000, 100, 1),
        "5,000 articles": (60_000, 5000, 500),
        "one thread of 5,000": (5000, 1, 500),
        "one thread of 50,000": (50_000, 1, 500),
    }
    rates = {name: watch_rate(new_settings(), start_worker, *shape) for name, shape in shapes.items()}
    report(watch_per_second_and_mb=rates)
    assert rates["100 articles"][0] >= 5 * worker
    assert fed / unfed < 1.1


@pytest.mark.parametrize("size", [5000, 50_000])
def test_the_file_command_beside_moderate(benchmark, report, tmp_path, bundle, size):
    start = datetime.now(UTC) - timedelta(days=1)
    events = (each | {"created_at": start + timedelta(seconds=n)} for n, each in enumerate(workload.comments(size)))
    (tmp_path / "events.jsonl").write_bytes(msgspec.json.Encoder().encode_lines([*workload.ARTICLES, *events]))
    started = time.perf_counter()
    assert mimawari("moderate", tmp_path / "events.jsonl").returncode == 0
    moderate = time.perf_counter() - started
    done = benchmark.pedantic(mimawari, ["flame", tmp_path / "events.jsonl"], rounds=1)
    alerts = done.stdout.count('"first_alert_at":"')
    report(
        flame_per_second=round(size / benchmark.stats["median"]),
        moderate_per_second=round(size / moderate),
        alerts=alerts,
    )
