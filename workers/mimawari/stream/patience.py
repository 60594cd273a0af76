"""An outage pauses work. This is the one place that waits one out."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiokafka.errors import KafkaError

from mimawari.errors import Outage
from mimawari.logs import logger
from mimawari.stream import metrics

T = TypeVar("T")
log = logger(__name__)

_LONGEST_WAIT = 2.0
_FAILURES_A_LOG = 20


class Patience:
    def __init__(self) -> None:
        self.paused: list[str] = []
        """The step of each task that is waiting now."""
        self.failing: list[str] = []
        """Of those, the ones whose service has failed, where the rest are only overdue."""

    async def __call__(self, step: str, attempt: Callable[[], Awaitable[T]], overdue: float = 90) -> T:
        """Try until it works, however long that takes. `attempt` must be safe to repeat.

        An attempt that takes over `overdue` seconds goes on, and counts as a pause.
        """
        failures, has_failed = 0, False

        def pause(cause: str) -> None:
            nonlocal failures
            if not failures:
                self.paused.append(step)
                metrics.PAUSED.labels(step).inc()
            if failures % _FAILURES_A_LOG == 0:
                log.warning("work_paused", step=step, cause=cause)
            failures += 1
            metrics.OUTAGES.labels(step).inc()

        alarm = asyncio.get_running_loop().call_later(overdue, pause, f"no answer in {overdue} s")
        try:
            while True:
                started = time.monotonic()
                try:
                    result = await attempt()
                    break
                except (Outage, KafkaError) as error:
                    pause(str(error))
                if not has_failed:
                    has_failed = True
                    self.failing.append(step)
                await asyncio.sleep(min(_LONGEST_WAIT, 0.05 * 2 ** min(failures, 8)) * random.uniform(0.5, 1))
        finally:
            alarm.cancel()
            if has_failed:
                self.failing.remove(step)
            if failures:
                self.paused.remove(step)
                metrics.PAUSED.labels(step).dec()
        metrics.STEP_SECONDS.labels(step).observe(time.monotonic() - started)
        if failures:
            log.info("work_resumed", step=step, failures=failures)
        return result
