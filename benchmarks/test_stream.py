"""The stream's targets. Each test measures ours and what it is compared with, in turns, in one run."""

import statistics
import time
from itertools import count

import pytest

from benchmarks import workload
from benchmarks.rig import STAGES, Rig, cpu_seconds, peak_megabytes, processes
from mimawari.local.roles import metric
from mimawari.scoring.engine import Engine

CONSTANT, FAUST = ("-m", "benchmarks.constant_worker"), ("-m", "benchmarks.faust_peer")
ROUNDS = 3


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(benchmark, rig, services, make_events, other):
    """Median rates of the rig and of `other` on the same events, and each service's CPU microseconds an event."""
    names, sizes, other_seconds, cpu = count(), [], [], dict.fromkeys(services, 0.0)

    def load():
        events = list(make_events(f"r{next(names)}-"))
        sizes.append(len(events))
        other_seconds.append(other(events))
        rig.load(events)
        for name, service in services.items():
            cpu[name] -= cpu_seconds(service, name)

    def count_cpu():
        for name, service in services.items():
            cpu[name] += cpu_seconds(service, name)

    benchmark.pedantic(rig.wait, setup=load, teardown=count_cpu, rounds=ROUNDS)
    ours, theirs = sizes[0] / benchmark.stats["median"], sizes[0] / statistics.median(other_seconds)
    return ours, theirs, {name: round(spent / sum(sizes) * 1e6) for name, spent in cpu.items()}


@pytest.mark.parametrize(("length", "size"), [("news", 8000), ("short", 30_000)])
def test_stream_beside_the_engine_and_delay_at_half_capacity(
    benchmark, report, new_settings, start_worker, bundle, kafka, triton, postgres, length, size
):
    settings, engine = new_settings(), Engine.in_process(bundle)
    engine(["warm"] * len(workload.LEADS), list(workload.LEADS.values()))

    def in_process(events):
        batches = [events[start : start + settings.batch_size] for start in range(0, len(events), settings.batch_size)]
        inputs = [([e["text"] for e in some], [workload.LEADS[e["article_id"]] for e in some]) for some in batches]
        return seconds(lambda: [engine(*each) for each in inputs])

    with Rig(settings, start_worker) as rig:
        services = {"worker": rig.worker, "triton": triton, "kafka": kafka, "postgres": postgres}
        services |= dict.fromkeys(STAGES, triton)
        stream, alone, cpu = in_turns(
            benchmark, rig, services, lambda n: workload.comments(size, length, n), in_process
        )
        paced = rig.open_loop(workload.comments(int(stream / 2 * 30), length, "paced"), stream / 2)
    report(stream_per_second=round(stream), engine_per_second=round(alone), share=round(stream / alone, 3))
    report(cpu_us_an_event=cpu, p50_ms=paced.p50_ms, p99_ms=paced.p99_ms)
    assert stream / alone >= 0.8
    assert paced.lost == 0
    assert paced.p99_ms < 250


@pytest.mark.parametrize("length", ["news", "short"])
def test_plumbing_beside_faust(benchmark, report, new_settings, start_worker, kafka, postgres, length):
    with Rig(new_settings(), start_worker, CONSTANT) as rig, Rig(new_settings(), start_worker, FAUST) as peer:

        def through_faust(events):
            peer.load(events)
            before, taken = cpu_seconds(peer.worker), seconds(peer.wait)
            report(faust_cpu_us_an_event=round((cpu_seconds(peer.worker) - before) / len(events) * 1e6))
            return taken

        services = {"worker": rig.worker, "kafka": kafka, "postgres": postgres}
        ours, theirs, cpu = in_turns(
            benchmark, rig, services, lambda n: workload.comments(50_000, length, n), through_faust
        )
        report(mean_batch={"ours": rig.mean_batch(), "faust": peer.mean_batch()})
    report(
        ours_per_second=round(ours), faust_per_second=round(theirs), ratio=round(ours / theirs, 2), cpu_us_an_event=cpu
    )
    assert ours / theirs >= 2


def test_memory_under_a_backlog_of_500_000(benchmark, report, new_settings, start_worker):
    """First with the real model, which the backlog outruns, then to the end with constant scoring."""
    settings = new_settings()
    with Rig(settings, start_worker) as rig:
        rig.worker.stop()
        rig.load(workload.comments(500_000))
        scoring = start_worker(settings)
        time.sleep(20)
        waiting, with_triton = metric(scoring.url, "mimawari_lag"), peak_megabytes(*processes(scoring))
        scoring.stop()
        rig.worker = start_worker(settings, CONSTANT)
        benchmark.pedantic(rig.wait, rounds=1)
        draining = peak_megabytes(*processes(rig.worker))
    report(peak_mb_with_triton=with_triton, lag_then=waiting, peak_mb_draining=draining)
    assert waiting > 400_000
    assert max(with_triton, draining) < 300
