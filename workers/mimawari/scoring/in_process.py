"""The engine, hosted by this process."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from mimawari.errors import MimawariError, Outage
from mimawari.events.scores import Assessment
from mimawari.scoring.build import unpacked
from mimawari.scoring.bundle import Bundle
from mimawari.scoring.engine import Engine
from mimawari.scoring.scorer import Fetch, Scorer, ScoringFailed, assessments, portions


class InProcessScorer:
    def __init__(self, bundle: Bundle) -> None:
        self._engine, self._model = Engine.in_process(bundle), bundle.model
        self._bundle = bundle
        self._threads = ThreadPoolExecutor(2, "engine")  # One scores n-grams while the other waits for the encoder.

    async def score(self, texts: Sequence[str], leads: Sequence[str]) -> list[Assessment]:
        assessed = []
        for rows in portions(texts):
            try:
                arrays = await asyncio.wrap_future(self._threads.submit(self._engine, texts[rows], leads[rows]))
            except Exception as error:
                raise ScoringFailed(type(error).__name__) from None  # Its message could quote a comment.
            assessed += assessments(*arrays, leads[rows], self._model)
        return assessed

    async def at(self, number: int, fetch: Fetch) -> Scorer:
        files = await fetch(number)
        try:
            return await asyncio.to_thread(lambda: InProcessScorer(unpacked(*files, self._bundle)))
        except MimawariError as error:
            raise Outage(f"bundle {number}: {error}") from None

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
