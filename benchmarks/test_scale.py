"""A soak, a burst on one article, writes into large tables, and the time to retrain."""

import asyncio
import json
import resource
import time
from itertools import count, islice

import msgspec
import numpy as np
import pytest
from sqlalchemy import text

from benchmarks import archive, workload
from benchmarks.rig import Rig, processes
from benchmarks.test_stream import CONSTANT, seconds
from mimawari.events.inbound import Comment
from mimawari.local.postgres import Postgres
from mimawari.local.roles import SERVER, WATCH, metric
from mimawari.policy.case import Scored
from mimawari.store import tables
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from tests.newsroom import mimawari

SOAK_MINUTES, SOAK_RATE = 10, 300
USUAL_RATE, BURST_SECONDS = 10, 30
LARGE, ROUND = 5_000_000, 80_000
TUNED = {"shared_buffers": "2GB", "max_wal_size": "16GB", "checkpoint_timeout": "15min"}
"""As in the Compose file."""


def megabytes(service):
    return sum(each.memory_full_info().pss for each in processes(service)) // 10**6


@pytest.mark.timeout(1200)
def test_a_soak_leaves_memory_flat(benchmark, report, new_settings, start_worker, triton):
    """Every role, with a drift window each ten seconds, so that the loop does days' worth of them."""
    settings, readings, delays = new_settings(drift_window=10, probe_every=0), [], []
    with Rig(settings, start_worker) as rig:
        services = {"worker": rig.worker, "triton": triton}
        services |= {"watch": start_worker(settings, WATCH), "serve": start_worker(settings, SERVER)}

        def soak():
            for minute in range(SOAK_MINUTES):
                figures = rig.open_loop(workload.comments(60 * SOAK_RATE, name=f"m{minute}-"), SOAK_RATE)
                assert figures.lost == 0
                readings.append({name: megabytes(each) for name, each in services.items()})
                delays.append(figures.p99_ms)

        benchmark.pedantic(soak, rounds=1)
    by_minute = {name: [each[name] for each in readings] for name in services}
    report(p99_ms=delays, **by_minute)
    for its in by_minute.values():
        assert np.median(its[-3:]) < 1.1 * np.median(its[2:5])


def test_a_burst_on_one_article_is_shared_by_all_workers(benchmark, report, new_settings, start_worker):
    settings, rate = new_settings(), 100 * USUAL_RATE
    with Rig(settings, start_worker) as rig:
        workers = [rig.worker, start_worker(settings), start_worker(settings)]
        usual = rig.open_loop(workload.comments(20 * USUAL_RATE, name="before"), USUAL_RATE)
        before = [metric(each.url, "mimawari_events_total") for each in workers]
        events = workload.comments(BURST_SECONDS * rate, name="burst", one_article=True)
        burst = benchmark.pedantic(rig.open_loop, (events, rate), rounds=1)
        shares = [
            (metric(e.url, "mimawari_events_total") - n) / burst.sent for e, n in zip(workers, before, strict=True)
        ]
        after = rig.open_loop(workload.comments(20 * USUAL_RATE, name="after"), USUAL_RATE)
    report(usual=usual, burst=burst, after=after, shares=np.round(shares, 3).tolist())
    assert burst.lost == 0
    assert min(shares) > 0.25


@pytest.mark.timeout(1800)
def test_writes_into_tables_of_five_million_comments(benchmark, report, new_settings, start_worker, tmp_path):
    """A worker with constant scoring on a large database and on an empty one, in turns."""
    names, ratios = count(), {}
    with Postgres(tmp_path) as postgres:
        postgres.wait()
        small, large = (new_settings(database_url=postgres.create_database()) for _ in range(2))
        report(bytes_a_comment=asyncio.run(_fill(Database(large.database()))))
        with Rig(small, start_worker, CONSTANT) as empty, Rig(large, start_worker, CONSTANT) as full:

            def rate(rig, ids):
                rig.load(ids(workload.comments(ROUND, name=f"r{next(names):03}-")))
                return round(ROUND / seconds(rig.wait))

            def compare(case, ids):
                rates = np.array([[rate(rig, ids) for rig in (empty, full)] for _ in range(5)])
                theirs, ours = np.median(rates, axis=0).tolist()
                ratios[case] = ours / theirs
                report(**{case: {"empty": theirs, "large": ours, "rounds": rates.tolist()}})

            def rounds():
                compare("ids that count up", iter)
                compare("random ids", _scattered)
                asyncio.run(_tune(Database(large.database())))
                postgres.stop()
                postgres.start()
                postgres.wait()
                compare("random ids, tuned", _scattered)

            benchmark.pedantic(rounds, rounds=1)
    assert min(ratios["ids that count up"], ratios["random ids, tuned"]) > 0.85


def test_training_on_2000_and_20000_labels(benchmark, report, tmp_path):
    """News-length comments."""
    taken = {}

    def train():
        for size in (2000, 20_000):
            rows = ({"text": e["text"], "level": 2 * (n % 10 == 0)} for n, e in enumerate(workload.comments(size)))
            (file := tmp_path / f"{size}.jsonl").write_text("\n".join(map(json.dumps, rows)))
            started = time.perf_counter()
            assert mimawari("train", file, "--out", tmp_path / str(size)).returncode == 0
            taken[size] = round(time.perf_counter() - started)

    benchmark.pedantic(train, rounds=1)
    report(seconds=taken, peak_mb=resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6)
    assert taken[2000] < 300


def _scattered(events):
    return (each | {"comment_id": f"{hash(each['comment_id']) % 2**64:016x}"} for each in events)


async def _tune(database):
    async with database, database.reading() as connection:
        for name, value in TUNED.items():
            await connection.execute(text(f"ALTER SYSTEM SET {name} = '{value}'"))


async def _fill(database):
    """The first 100,000 through the store, and the rest as copies of them under other ids and authors."""
    await database.migrate()
    clerk, events = Clerk(database), _scattered(workload.comments(100_000, name="old"))
    while batch := list(islice(events, 5000)):
        await clerk.apply([Scored(msgspec.convert(each, Comment), archive.FINE) for each in batch])
    await database.write(tables.outbox.delete())
    await database.write(tables.chores.delete())
    changed = {"comment_id": "left(md5(comment_id || :copy), 16)", "author_id": "author_id || :copy"}
    for table in (tables.comments, tables.decisions):
        await database.write(text(f"CREATE UNLOGGED TABLE first_{table.name} AS TABLE {table.name}"))
        names = [each.name for each in table.c]
        values = ", ".join(changed.get(name, name) for name in names)
        copying = text(f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {values} FROM first_{table.name}")
        for copy in range(1, LARGE // 100_000):
            await database.write(copying.bindparams(copy=f"-{copy}"))
    await archive.settle(database)
    sizes = {
        name: (await database.read(text(f"SELECT pg_total_relation_size('{name}')")))[0][0] // LARGE
        for name in ("comments", "decisions")
    }
    await database.close()
    return sizes
