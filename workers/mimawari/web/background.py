"""A server's slow work, in a process of its own at low priority, so that it never holds up a verdict.

All its progress is in the database, so any server may do it, and a kill loses nothing.
"""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from multiprocessing.process import BaseProcess

import structlog
import uvloop

from mimawari.access.sessions import Sessions
from mimawari.logs import configure_logs
from mimawari.patrol import backlog, backtest, claims, surge
from mimawari.privacy import erasure, retention
from mimawari.settings import Settings
from mimawari.store import feed, search_index
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.stream.patience import Patience
from mimawari.watch import threads

log = structlog.get_logger()

_POLL = 0.25
_RESTART_AFTER = 5

Chore = Callable[[], Awaitable[bool | None]]
"""Does a bounded amount of work, and says whether there may be more."""


def chores(database: Database, settings: Settings) -> dict[str, tuple[Chore, float]]:
    """Each with the seconds that it rests when it has nothing to do."""
    alone: dict[str, tuple[Chore, float]] = {
        "stand_in_for_kafka": (partial(threads.observe_outbox, database), 4 * _POLL),
        "expire_threads": (partial(threads.expire, database), 60),
    }
    return ({} if settings.kafka else alone) | {
        "watch_terms": (partial(surge.sweep, database, Clerk(database)), _POLL),
        "feed": (partial(feed.catch_up, database), _POLL),
        "finish_erasures": (partial(erasure.finish, database), 10),
        "purge": (partial(retention.purge, database), 60),
        "index": (partial(search_index.catch_up, database), _POLL),
        "back_test": (partial(backtest.advance, database), _POLL),
        "sample_backlog": (partial(backlog.sample, database), backlog.SAMPLE_EVERY / 5),
        "forget_sessions": (Sessions(database, settings).forget_expired, 600),
        "forget_skips": (partial(claims.forget_skips, database), 600),
        "forget_drafts": (partial(backtest.forget_old, database), 600),
    }


async def keep_running(settings: Settings) -> None:
    """Until cancelled."""
    while True:
        process = multiprocessing.get_context("spawn").Process(target=_main, args=[settings], daemon=True)
        process.start()
        try:
            await _ending(process)
        finally:
            process.kill()
            process.join()
        log.error("background_stopped", status=process.exitcode, outcome="it is started again")
        await asyncio.sleep(_RESTART_AFTER)


async def _ending(process: BaseProcess) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(process.sentinel, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(process.sentinel)


def _main(settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends this.
    os.nice(10)
    configure_logs(settings.log_level)
    uvloop.run(_work(settings))


async def _work(settings: Settings) -> None:
    patiently, server = Patience(), multiprocessing.parent_process()

    async def repeat(name: str, chore: Chore, rest: float) -> None:
        while True:
            if not await patiently(name, chore):
                await asyncio.sleep(rest)

    async with asyncio.TaskGroup() as tasks:
        for name, (chore, rest) in chores(Database(settings.database()), settings).items():
            tasks.create_task(repeat(name, chore, rest))
        assert server
        await _ending(server)
        os._exit(0)
