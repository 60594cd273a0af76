"""The console's targets, over HTTP, on a small site and on one of a million comments."""

import asyncio
import time
from datetime import date, timedelta
from urllib.parse import urlencode

import numpy as np
import pytest
from aiokafka import AIOKafkaConsumer
from sqlalchemy import func, select, text

from benchmarks import archive
from mimawari.local.roles import SERVER
from mimawari.patrol.search import PAGE
from mimawari.store import tables
from tests.console import Client, signed_in
from tests.newsroom import Site, eventually

VERDICTS = 300
SEARCHES = {
    "common": {"q": "です"},
    "one kanji": {"q": "税"},
    "two words": {"q": "子ども 学校"},
    "a rare word": {"q": "4242"},
    "absent": {"q": "存在しない言い回し"},
    "absent, of common pairs": {"q": "ですがです"},
    "one kana": {"q": "ゑ"},
    "hidden only": {"q": "です", "state": "hidden"},
    "an author": {"author": "u42"},
}
PAGES = [
    *("/", "/review", "/review?queue=audit", "/review?reason=hate", "/review?article=a7", "/comment?id=c4242"),
    *(
        "/bulk?id=c4242&by=author",
        "/bulk?id=c4242&by=likeness",
        "/dashboard?days=1",
        "/dashboard",
        "/dashboard?days=30",
    ),
    *(
        "/threads",
        "/policy",
        "/surge",
        "/audit",
        "/audit?actor=r3",
        "/audit?subject=c4240",
        "/staff",
        "/account",
        "/privacy",
    ),
]
PLAIN_SCAN = text(
    "SELECT comment_id FROM comments WHERE text LIKE '%存在しない言い回し%' ORDER BY created_at DESC LIMIT 30"
)


async def milliseconds(work):
    started = time.perf_counter()
    await work
    return round((time.perf_counter() - started) * 1000, 1)


async def slowest(client, path):
    """Of five, the first included."""

    async def load():
        assert (await client.get(path)).status_code == 200

    return max([await milliseconds(load()) for _ in range(5)])


async def verdict_times(client, count=VERDICTS, pause=0.02, **wish):
    async def act(number):
        assert (await client.act(("hide", "allow")[number % 2], seconds=3))[1].status_code == 200

    await client.open_desk(**wish)
    times = []
    for number in range(count):
        times.append(await milliseconds(act(number)))
        await asyncio.sleep(pause)
    return times


def p50_p95(times):
    return np.percentile(times, [50, 95]).round(1).tolist()


async def to_topic(client, settings):
    async with AIOKafkaConsumer(f"{settings.topic_prefix}decisions", bootstrap_servers=settings.kafka) as reader:
        await reader.seek_to_end()
        await client.open_desk(queue="hidden")
        return max([await milliseconds(asyncio.gather(client.act("allow"), reader.getone())) for _ in range(50)])


async def measure(site, url, report):
    admin = await signed_in(Client(url), site.database, "admin", "admin")
    pages = {path: await slowest(admin, path) for path in PAGES}
    searches = {name: await slowest(admin, f"/search?{urlencode(query)}") for name, query in SEARCHES.items()}
    answers = {name: (await admin.get("/search", params=query)).text for name, query in SEARCHES.items()}
    report(cut_short=[name for name, page in answers.items() if "before=" in page and page.count('"glimpse"') < PAGE])
    report(page_ms=pages, search_ms=searches, plain_scan_ms=await milliseconds(site.database.read(PLAIN_SCAN)))

    week = {"from": date.today() - timedelta(days=7), "to": date.today() + timedelta(days=1)}
    report(transparency_report_ms=await slowest(admin, f"/report/document?{urlencode(week)}"))
    verdict = {"all queues": p50_p95(await verdict_times(admin))}
    verdict["filtered"] = p50_p95(await verdict_times(admin, 100, queue="review", reason="off_topic"))
    published = await to_topic(admin, site.settings)
    await admin.submit("/surge/mode", hours=1)
    verdict["in a surge"] = p50_p95(await verdict_times(admin, 100))
    await admin.submit("/surge/mode", hours=0)
    team = [await signed_in(Client(url), site.database, f"member{n}") for n in range(20)]

    async def paced(number):
        await asyncio.sleep(number / 10)
        return await verdict_times(team[number], 10, pause=2)

    verdict["20 reviewers"] = p50_p95(await asyncio.gather(*map(paced, range(20))))

    async def rows(query):
        return bool(await site.database.read(query))

    form = {"base": "default", "max_links": 2, "audit_rate": 1, "second_review_rate": 2, "hide_toxicity": 0.8}
    drafted = await admin.submit("/policy/draft", **form, new_verdicts=1000, daily_questions=0)
    assert drafted.status_code == 303
    testing = asyncio.create_task(
        milliseconds(eventually(lambda: rows(select(tables.drafts).filter_by(finished=True)), 300))
    )
    verdict["during a back-test"] = p50_p95(await verdict_times(admin, 100))
    report(verdict_to_next_ms=verdict, slowest_to_topic_ms=published, back_test_s=round(await testing / 1000, 1))
    await admin.submit("/surge/terms", phrases="4244", action="review", hours=1)
    caught = (
        select(tables.review_items).filter_by(comment_id="c4244").where(tables.review_items.c.reasons.contains("watch"))
    )
    report(watch_term_first_ms=await milliseconds(eventually(lambda: rows(caught), 300)))
    swept = select(tables.watch_terms).where(
        ~tables.watch_terms.c.swept_to.startswith("[false") | tables.watch_terms.c.swept_to.is_(None)
    )
    report(watch_term_s=round(await milliseconds(eventually(lambda: rows(swept), 300)) / 1000, 1))
    assert max(p95 for _, p95 in verdict.values()) < 50
    assert max(*pages.values(), *searches.values()) < 300
    assert published < 1000


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("size", [20_000, 1_000_000])
def test_console(benchmark, report, new_settings, start_worker, size):
    settings = new_settings()
    with asyncio.Runner() as runner:
        site = runner.run(Site(settings).__aenter__())
        runner.run(archive.fill(site.database, size))
        benchmark.pedantic(lambda: runner.run(archive.index(site.database)), rounds=1)
        runner.run(archive.settle(site.database))
        ((waiting,),) = runner.run(site.database.read(select(func.count()).select_from(tables.review_items)))
        report(open_items=waiting, indexed_per_second=round(size / benchmark.stats["median"]))
        runner.run(measure(site, start_worker(settings, SERVER).url, report))
        runner.run(site.__aexit__())
