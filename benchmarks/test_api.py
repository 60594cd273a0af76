"""The HTTP API's targets. The load generator shares the cores."""

import asyncio
import time
from itertools import count

import msgspec
import numpy as np
import pytest
import uvloop
from aiohttp import ClientSession

from benchmarks import workload
from mimawari.local.roles import SERVER
from mimawari.settings import Settings
from tests.newsroom import mimawari

CLIENTS, SECONDS = 32, 12
STORIES = {each["article_id"]: {"title": each["title"], "body": each["body"]} for each in workload.ARTICLES}
BODIES = {
    "/v1/check": lambda event: {"text": event["text"], "article": STORIES[event["article_id"]]},
    "/v1alpha1/comments:analyze": lambda e: {"comment": {"text": e["text"]}, "requestedAttributes": {"TOXICITY": {}}},
    "/v1/moderations": lambda event: {"input": event["text"]},
    "/v1/events": lambda event: event,
}
NAMES = count()


class Caller:
    def __init__(self, url, key=""):
        self._url, self._headers = url, {"authorization": f"Bearer {key}", "content-type": "application/json"}

    def rate(self, path, language="ja", length="news", shape=None, bulk=1):
        """Comments a second, from clients that each send the next request on the last one's answer."""
        events = list(workload.comments(40_000, length, f"r{next(NAMES)}-", language=language))
        bodies = (
            map(BODIES[shape or path], events) if bulk == 1 else (events[n : n + bulk] for n in range(0, 40_000, bulk))
        )
        return round(uvloop.run(self._closed_loop(path, iter(list(map(msgspec.json.encode, bodies))))) * bulk, 1)

    def delays(self, path, per_second=50, seconds=30):
        """p50 and p99 in ms, with arrivals at random, each timed from when it was due."""
        events = workload.comments(per_second * seconds, name=f"r{next(NAMES)}-")
        bodies = [msgspec.json.encode(BODIES[path](each)) for each in events]
        due = np.random.default_rng(0).exponential(1 / per_second, len(bodies)).cumsum()
        return (np.percentile(uvloop.run(self._open_loop(path, bodies, due)), [50, 99]) * 1000).round(1).tolist()

    async def _post(self, session, path, body):
        async with session.post(self._url + path, data=body) as response:
            assert response.status == 200, await response.text()
            await response.read()

    async def _closed_loop(self, path, bodies):
        async def client():
            done = 0
            while time.monotonic() - start < SECONDS and (body := next(bodies, None)):
                await self._post(session, path, body)
                done += 1
            return done

        async with ClientSession(headers=self._headers) as session:
            await self._post(session, path, next(bodies))
            start = time.monotonic()
            return sum(await asyncio.gather(*(client() for _ in range(CLIENTS)))) / (time.monotonic() - start)

    async def _open_loop(self, path, bodies, due):
        async def one(body, at):
            await asyncio.sleep(at - time.monotonic())
            await self._post(session, path, body)
            return time.monotonic() - at

        async with ClientSession(headers=self._headers) as session:
            return await asyncio.gather(*map(one, bodies, time.monotonic() + 0.2 + due))


def ours(start_worker, settings):
    key = mimawari("keys", "create", "--site", "news", "--rate", 10**6, MIMAWARI_DATABASE_URL=settings.database())
    return Caller(start_worker(settings, SERVER).url, key.stdout.strip())


def test_checks_beside_toxic_bert(benchmark, report, home, start_worker):
    """With nothing configured. The peer's rate is that of the better of its two endpoints."""
    caller, peer = (
        ours(start_worker, Settings(home=home)),
        Caller(start_worker(Settings(), ("-m", "benchmarks.plain_server")).url),
    )
    p50, p99 = benchmark.pedantic(caller.delays, ["/v1/check"], rounds=1)
    report(p50_ms=p50, p99_ms=p99)
    ratios = []
    for language in ("ja", "en"):
        rate = caller.rate("/v1/check", language)
        theirs = max(peer.rate(path, language, shape="/v1/check") for path in ("/v1/check", "/threaded"))
        ratios.append(round(rate / theirs, 1))
        report(**{language: {"ours": rate, "toxic-bert": theirs, "ratio": ratios[-1]}})
    assert p99 < 200
    assert min(ratios) >= 20


@pytest.mark.parametrize("services", ["none", "Triton, PostgreSQL and Kafka"])
def test_each_route(benchmark, report, home, new_settings, start_worker, services):
    caller = ours(start_worker, Settings(home=home) if services == "none" else new_settings())
    report(check_p50_p99_ms=benchmark.pedantic(caller.delays, ["/v1/check", 50, 15], rounds=1))
    report(**{path: caller.rate(path) for path in BODIES})
    report(
        short_checks=caller.rate("/v1/check", length="short"), events_in_hundreds=caller.rate("/v1/events", bulk=100)
    )
