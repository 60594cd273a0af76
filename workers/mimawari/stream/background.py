"""A role's slow work, in a process of its own at low priority, so that it never holds up the rest.

All its progress is in the database, so any replica may do it, and a kill loses nothing.
"""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Awaitable, Callable
from multiprocessing.process import BaseProcess

import uvloop

from mimawari.logs import configure_logs, logger
from mimawari.settings import Settings
from mimawari.store.database import Database
from mimawari.stream.patience import Patience

log = logger(__name__)

_RESTART_AFTER = 5

Chore = Callable[[], Awaitable[bool | None]]
"""Does a bounded amount of work, and says whether there may be more."""
Chores = dict[str, tuple[Chore, float]]
"""Each with the seconds that it rests when it has nothing to do."""
_Plan = Callable[[Database, Settings], Chores]


async def keep_running(settings: Settings, chores: _Plan) -> None:
    """Until cancelled."""
    while True:
        process = multiprocessing.get_context("spawn").Process(target=_main, args=[settings, chores], daemon=True)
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


def _main(settings: Settings, chores: _Plan) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the role, which then ends this.
    os.nice(10)
    configure_logs(settings.log_level)
    uvloop.run(_work(settings, chores))


async def _work(settings: Settings, chores: _Plan) -> None:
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
