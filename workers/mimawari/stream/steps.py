"""From events to stored decisions: the steps that a worker and the HTTP API share."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import TypeVar

from mimawari.events.inbound import Comment
from mimawari.events.scores import Assessment
from mimawari.logs import logger
from mimawari.scoring.scorer import Scorer
from mimawari.store import articles, comments
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.stream import metrics
from mimawari.stream.batch import Batch, article_keys, scoring_inputs, swept
from mimawari.stream.lineup import Lineup
from mimawari.stream.patience import Patience

T = TypeVar("T")
log = logger(__name__)

_SWEEP_EVERY = 1.0
_FULL_SWEEP_EVERY = 60
"""In sweeps. Those between look only under recent articles, which stays cheap however many comments wait."""


class Steps:
    """With `patiently`, each waits out an outage. Without, it raises `Outage`."""

    def __init__(
        self, database: Database, scorer: Scorer | Lineup, stored: Callable[[], None], patiently: Patience | None = None
    ) -> None:
        self._database, self._stored, self._patiently = database, stored, patiently
        self.lineup = scorer if isinstance(scorer, Lineup) else Lineup(database, scorer)
        self._clerk = Clerk(database)

    async def save_articles(self, batch: Batch) -> None:
        if batch.articles:
            await self._do("articles", partial(articles.save, self._database, batch.articles))

    async def score(self, some: Sequence[Comment]) -> Sequence[Assessment | None]:
        leads = await self._do("leads", partial(articles.leads, self._database, article_keys(some)))
        keys = [each.key for each in some]
        return await self._do("score", partial(self.lineup.assess, keys, *scoring_inputs(some, leads)))

    async def decide(self, entries: Sequence[comments.Entry]) -> None:
        outcome = await self._do("store", partial(self._clerk.apply, entries))
        self._stored()
        for labels, number in Counter((each.action, each.source) for each in outcome.decisions).items():
            metrics.DECISIONS.labels(*labels).inc(number)
        for letter in outcome.letters:
            metrics.DEAD_LETTERS.labels(letter.cause).inc()
            log.warning("dead_letter", id=letter.id, cause=letter.cause, detail=letter.detail)
        log.debug("batch_stored", entries=len(entries), decisions=len(outcome.decisions))

    async def sweep(self, at_once: int, is_ours: Callable[[], bool] = lambda: True) -> None:
        """Decide anew on comments that came before their article, once it has come. Runs until cancelled."""
        for number in count():
            since = datetime.now(UTC) - timedelta(minutes=2) if number % _FULL_SWEEP_EVERY else None
            find = partial(comments.awaiting, self._database, at_once, since)
            while is_ours() and (waiting := await self._do("sweep", find)):
                await self.decide(list(map(swept, waiting, await self.score(waiting))))
            await asyncio.sleep(_SWEEP_EVERY)

    async def _do(self, step: str, attempt: Callable[[], Awaitable[T]]) -> T:
        return await (self._patiently(step, attempt) if self._patiently else attempt())
