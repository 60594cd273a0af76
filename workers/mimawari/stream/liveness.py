"""Whether a restart would help: a role makes no progress, though it has work and its services answer."""

import asyncio
import secrets
import time

from mimawari.errors import Outage
from mimawari.logs import logger
from mimawari.settings import Settings
from mimawari.store.database import Database
from mimawari.stream.backlog import look_at
from mimawari.stream.patience import Patience

log = logger(__name__)

_LOOKS = 10
_CONSUMERS_STEPS = {"join", "fetch", "reach_kafka"}
"""Their failures are no excuse, since a broken consumer fails as if Kafka were away."""
_USUAL_BATCH = 1_000_000


class Liveness:
    def __init__(self, settings: Settings, group: str, patiently: Patience) -> None:
        self._settings, self._group, self._patiently = settings, group, patiently
        self.client_id = f"mimawari-{secrets.token_hex(6)}"
        """For the role's consumer, by which it is found in its group."""
        self._progressed = self._excused = self._accused = 0.0
        self._batch_bytes = 0

    def begin(self, batch_bytes: int) -> None:
        """A batch of unusually long comments gets time in proportion, or it would be restarted for ever."""
        self._batch_bytes = batch_bytes

    def progress(self) -> None:
        self._progressed, self._batch_bytes = time.monotonic(), 0

    def is_stuck(self) -> bool:
        allowed = self._settings.stuck_after * max(1, self._batch_bytes / _USUAL_BATCH)
        return self._accused - max(self._progressed, self._excused) > allowed

    async def run(self) -> None:
        """Until cancelled. A busy role asks no service anything."""
        self.progress()
        pause = self._settings.stuck_after / _LOOKS
        while True:
            await asyncio.sleep(pause)
            if (now := time.monotonic()) - self._progressed < pause:
                continue
            if cause := await self._accusation():
                was_stuck, self._accused = self.is_stuck(), now
                if self.is_stuck() and not was_stuck:
                    log.error("stuck", cause=cause, outcome="/healthz fails until there is progress")
            else:
                self._excused = time.monotonic()

    async def _accusation(self) -> str | None:
        if set(self._patiently.failing) - _CONSUMERS_STEPS:
            return None
        try:
            async with look_at(self._settings, self._group) as group:
                ours = dict(await group.members()).get(self.client_id)
                if ours is not None and not (ours and await group.lag(ours)):
                    return None
            async with Database(self._settings.database()) as database:  # A frozen one raises nothing for long.
                await database.ping()
        except Exception as error:  # In doubt, no restart.
            if not isinstance(error, Outage):
                log.warning("liveness_unknown", cause=type(error).__name__)
            return None
        return "events wait on its partitions" if ours else "it is not in its consumer group"
