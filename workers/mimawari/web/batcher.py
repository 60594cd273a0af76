"""Concurrent requests share their calls. A lone request waits for no one: a batch is whatever came meanwhile."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from mimawari.errors import Outage
from mimawari.events.scores import Assessment
from mimawari.scoring.scorer import Fetch, Scorer, portions
from mimawari.stream.lineup import Lineup

In = TypeVar("In")
Out = TypeVar("Out")

_MOST_WAITING = 1000
_DEADLINE = 10.0
_CHARACTERS = 4000
"""In a batch for scoring. More gains little, and is longer to wait for."""


class Batcher(Generic[In, Out]):
    """Calls `work` on up to `full` weight of items at a time, in `lanes` calls at once. Its failure is each item's."""

    def __init__(
        self,
        work: Callable[[Sequence[In]], Awaitable[Sequence[Out]]],
        weigh: Callable[[In], int] = lambda _: 1,
        full: int = 500,
        lanes: int = 1,
    ) -> None:
        self._work, self._weigh, self._full, self._lanes = work, weigh, full, lanes
        self._waiting: deque[tuple[In, asyncio.Future[Out]]] = deque()
        self._running: set[asyncio.Task[None]] = set()

    async def __call__(self, item: In) -> Out:
        if len(self._waiting) >= _MOST_WAITING:
            raise Outage("too many requests are waiting")
        future: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if len(self._running) < self._lanes:
            self._running.add(asyncio.create_task(self._run()))
        return await future

    async def _run(self) -> None:
        try:
            while batch := self._take():
                try:
                    results: Sequence[Out | Exception] = await self._work([item for item, _ in batch])
                except Exception as error:
                    results = [error] * len(batch)
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_exception(result) if isinstance(result, Exception) else future.set_result(result)
        finally:
            self._running.discard(asyncio.current_task())

    def _take(self) -> list[tuple[In, asyncio.Future[Out]]]:
        batch: list[tuple[In, asyncio.Future[Out]]] = []
        weight = 0
        while self._waiting and (not batch or weight + self._weigh(self._waiting[0][0]) <= self._full):
            item, future = self._waiting.popleft()
            if not future.done():  # Or its caller has given up.
                batch.append((item, future))
                weight += self._weigh(item)
        return batch


class Courteous:
    """A scorer that takes long work in short calls, so that a check never waits long for the engine."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    async def score(self, texts: Sequence[str], leads: Sequence[str]) -> list[Assessment]:
        calls = portions(texts, 2 * _CHARACTERS)
        return [each for rows in calls for each in await self._scorer.score(texts[rows], leads[rows])]

    async def at(self, number: int, fetch: Fetch) -> Scorer:
        return Courteous(await self._scorer.at(number, fetch))

    async def close(self) -> None:
        await self._scorer.close()


class _Request(NamedTuple):
    site: str
    texts: Sequence[str]
    lead: str


class Assessor:
    """Scores texts against one lead. Long requests have a lane of their own, so that they hold up no short one."""

    def __init__(self, lineup: Lineup) -> None:
        self._lineup = lineup
        self._short = Batcher(self._assess, _characters, _CHARACTERS, lanes=2)
        self._long = Batcher(self._assess, _characters, _CHARACTERS)

    async def __call__(self, site: str, texts: Sequence[str], lead: str = "") -> Sequence[Assessment | None]:
        is_long = _characters(request := _Request(site, texts, lead)) > _CHARACTERS
        try:
            async with asyncio.timeout(_DEADLINE * (1 + 5 * is_long)):
                return await (self._long if is_long else self._short)(request)
        except TimeoutError:
            raise Outage("scoring does not answer in time") from None

    async def _assess(self, requests: Sequence[_Request]) -> list[Sequence[Assessment | None]]:
        rows = [((site, ""), text, lead) for site, some, lead in requests for text in some]
        assessed = iter(await self._lineup.assess(*zip(*rows, strict=True)))
        return [[next(assessed) for _ in each.texts] for each in requests]


def _characters(request: _Request) -> int:
    return sum(map(len, request.texts))
