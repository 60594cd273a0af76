"""The fault drill: break each part in turn while events flow."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

import asyncpg

from mimawari.drill.evidence import Ended
from mimawari.drill.exercise import Exercise, Outcome
from mimawari.drill.rig import Rig
from mimawari.drill.swap import swap_model
from mimawari.local.service import Service
from mimawari.progress import say

_DOWN = 1.5
"""Seconds that a service stays away. A frozen one stays so for the session time-out too."""
_WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'decisions'::regclass"


class Fault(NamedTuple):
    how: Literal["kill", "freeze", "restart", "swap"]
    what: Literal["worker", "workers", "triton", "tritons", "postgres", "kafka", "model"]

    def __str__(self) -> str:
        return f"{self.how}-{self.what}"


FAULTS = (
    Fault("kill", "worker"),
    Fault("kill", "workers"),
    Fault("freeze", "worker"),
    Fault("restart", "worker"),
    Fault("kill", "triton"),
    Fault("kill", "tritons"),
    Fault("freeze", "triton"),
    Fault("restart", "triton"),
    Fault("kill", "postgres"),
    Fault("restart", "postgres"),
    Fault("kill", "kafka"),
    Fault("freeze", "kafka"),
    Fault("restart", "kafka"),
    Fault("swap", "model"),
)


async def drill(rig: Rig, seed: int, events: int, count: int, kinds: Sequence[Fault] = FAULTS) -> Outcome:
    """Each fault gets an equal share of the events: some just before it, some during it, and the rest after."""
    draw = random.Random(seed)
    async with Exercise(rig, seed) as exercise:
        await exercise.start_workers()
        async with exercise.patrol.on_duty(exercise.database):
            for number, fault in enumerate(islice(_rounds(kinds, draw), count)):
                share = events * (number + 1) // count - events * number // count
                started = time.monotonic()
                # In every other round it strikes inside a transaction, and else wherever the work has got to.
                delay = draw.random() if number // len(kinds) % 2 else None
                ended = await _suffer(exercise, fault, _targets(rig, fault, draw), share // 3, delay)
                exercise.ends.append(Ended(f"{number + 1} {fault}", ended))
                await exercise.send(share - share // 3 * 2)
                resumed = await exercise.catch_up()
                say(f"· Fault {number + 1} of {count}: {fault}, {time.monotonic() - started:.0f} s")
                for worker in rig.workers:  # The others would hide one that has crashed, or stays paused.
                    await asyncio.to_thread(worker.wait)
                if not resumed:
                    break
        return await exercise.check()


def _rounds(kinds: Sequence[Fault], draw: random.Random) -> Iterator[Fault]:
    while True:
        yield from draw.sample(kinds, len(kinds))


def _targets(rig: Rig, fault: Fault, draw: random.Random) -> Sequence[Service]:
    services: dict[str, Sequence[Service]] = {
        "worker": [draw.choice(rig.workers)],
        "workers": rig.workers,
        "triton": [draw.choice(rig.tritons)],
        "tritons": rig.tritons,
        "postgres": [rig.postgres],
        "kafka": [rig.kafka],
    }
    return services.get(fault.what, [])


async def _suffer(
    exercise: Exercise, fault: Fault, targets: Sequence[Service], part: int, delay: float | None
) -> float:
    """Gives when the fault ended: when a worker is started or woken, or a service answers again."""
    rig = exercise.rig
    async with _moment(rig, delay) as come:
        await exercise.send(part)
        await come()
        if fault.how == "swap":
            await swap_model(rig, exercise.database)
        for each in targets:
            {"kill": each.kill, "freeze": each.freeze, "restart": each.let_go}[fault.how]()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(exercise.send(part))
        await asyncio.sleep(_DOWN + rig.settings.session_timeout * (fault.how == "freeze"))
        for each in targets:
            if fault.how == "freeze":
                each.thaw()
            else:
                await asyncio.to_thread(each.stop)
                each.start()
        ended = time.time()
        for each in targets:
            await asyncio.to_thread(each.wait)
        return ended if fault.what.startswith("worker") else time.time()


@asynccontextmanager
async def _moment(rig: Rig, delay: float | None) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """A wait for the moment to strike. With no `delay`, workers are held with comments written and decisions not."""
    if delay is not None:
        yield partial(asyncio.sleep, delay)
        return
    connection = await asyncpg.connect(rig.settings.database())

    async def held_up() -> None:
        await asyncio.sleep(1)  # Long enough for a premature commit to happen.
        with suppress(TimeoutError):
            async with asyncio.timeout(10):
                while not await connection.fetchval(_WAITING):
                    await asyncio.sleep(0.1)

    try:
        await connection.execute("BEGIN; LOCK decisions IN EXCLUSIVE MODE")
        yield held_up
    finally:
        connection.terminate()
