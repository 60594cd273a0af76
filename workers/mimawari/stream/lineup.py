"""Score each comment with the bundle that its site has live, or as a canary."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf

from mimawari.errors import Outage
from mimawari.events.inbound import Key
from mimawari.events.scores import CONFIGURED, Assessment
from mimawari.policy.decide import is_drawn
from mimawari.scoring.scorer import Scorer, assess
from mimawari.store import registry, rollouts
from mimawari.store.database import Database
from mimawari.store.rollouts import State

CANARY_SHARE = 0.1
_STALE = 1.0
"""The seconds within which a promotion or a rollback takes effect."""
_USUAL = State()


class Lineup:
    """One call scores a comment whole and names its thresholds, so no decision mixes two bundles."""

    def __init__(self, database: Database, configured: Scorer) -> None:
        self._database, self._scorers = database, {CONFIGURED: configured}
        self._states: dict[str, State] = {}
        self._read_at, self._loading = -inf, asyncio.Lock()

    async def assess(
        self, keys: Sequence[Key], texts: Sequence[str], leads: Sequence[str]
    ) -> Sequence[Assessment | None]:
        """As `scorer.assess` does. A key with no comment id is a check, and never meets a canary."""
        await self._refresh()
        if not (states := self._states):
            return await self.assess_with(CONFIGURED, texts, leads)
        found: list[Assessment | None] = [None] * len(keys)

        async def fill(numbers: Sequence[int | None], number: int) -> None:
            rows = [row for row, its in enumerate(numbers) if its == number and not found[row]]
            assessed = await self.assess_with(number, [texts[row] for row in rows], [leads[row] for row in rows])
            for row, assessment in zip(rows, assessed, strict=True):
                found[row] = assessment

        canaries = [_canary(states.get(key[0], _USUAL), key) for key in keys]
        for number in filter(None, set(canaries)):
            with suppress(Outage):  # What a canary cannot score goes to the live bundle.
                await fill(canaries, number)
        live = [states.get(site, _USUAL).live for site, _ in keys]
        for number in set(live):
            await fill(live, number)
        return found

    async def assess_with(self, number: int, texts: Sequence[str], leads: Sequence[str]) -> Sequence[Assessment | None]:
        if not (scorer := self._scorers.get(number)):
            async with self._loading:
                fetch = partial(registry.files, self._database)
                scorer = self._scorers.get(number) or await self._scorers[CONFIGURED].at(number, fetch)
                self._scorers[number] = scorer
        return await assess(scorer, texts, leads)

    async def _refresh(self) -> None:
        if (now := time.monotonic()) - self._read_at > _STALE:
            self._states, self._read_at = await rollouts.states(self._database), now
            wanted = {CONFIGURED, *(n for each in self._states.values() for n in (each.live, each.candidate))}
            self._scorers = {number: each for number, each in self._scorers.items() if number in wanted}


def _canary(state: State, key: Key) -> int | None:
    return state.candidate if state.stage == "canary" and key[1] and is_drawn(key, CANARY_SHARE, b"canary") else None
