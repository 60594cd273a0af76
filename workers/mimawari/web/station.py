"""What every request to one server shares."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from fastapi import Request

from mimawari.access import keys
from mimawari.access.oidc import Provider
from mimawari.access.sessions import Sessions
from mimawari.events.outbound import Decision
from mimawari.policy.site import Policy
from mimawari.scoring.scorer import Scorer
from mimawari.settings import Settings
from mimawari.store import history
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.stream.batch import Batch
from mimawari.stream.lineup import Lineup
from mimawari.stream.patience import Patience
from mimawari.stream.relay import Relay
from mimawari.stream.steps import Steps
from mimawari.stream.topics import Publisher
from mimawari.web.batcher import Assessor, Batcher, Courteous

_EVENTS_AT_ONCE = 100


class Station:
    def __init__(self, settings: Settings, scorer: Scorer) -> None:
        self.settings, self.database = settings, Database(settings.database())
        self.clerk, self.sessions = Clerk(self.database), Sessions(self.database, settings)
        self.provider = Provider(settings) if settings.oidc_issuer else None
        self.publisher, self.patiently = Publisher(settings), Patience()
        self.relay = Relay(self.database, self.publisher, self.patiently)
        self._lineup = Lineup(self.database, Courteous(scorer))
        self.steps = Steps(self.database, self._lineup, self.relay.wake)
        self.assess = Assessor(self._lineup)
        self.key_of = Batcher(partial(keys.look_up, self.database))
        self.policy_of = Batcher(self._policies)
        self.rates = keys.Rates()
        self.take_events = Batcher(
            self._take_events, weigh=lambda batch: len(batch.events), full=_EVENTS_AT_ONCE, lanes=2
        )

    async def run_sweep(self) -> None:
        """Where there is Kafka, the workers do this."""
        if not self.settings.kafka:
            await Steps(self.database, self._lineup, self.relay.wake, self.patiently).sweep(_EVENTS_AT_ONCE)

    async def run_relay(self) -> None:
        if self.settings.kafka:
            await self.relay.prepare()
            await self.relay.run()

    async def _policies(self, sites: Sequence[str]) -> list[Policy]:
        return list(map((await self.clerk.policies(set(sites))).of, sites))

    async def _take_events(self, batches: Sequence[Batch]) -> list[list[Decision]]:
        """As a worker does, in one transaction for all. Gives the current decision of each undeleted comment."""
        for batch in batches:
            await self.steps.save_articles(batch)
        scores = iter(await self.steps.score([comment for batch in batches for comment in batch.comments]))
        await self.steps.decide(
            [e for batch in batches for e in batch.entries(list(islice(scores, len(batch.comments))))]
        )
        named = [dict.fromkeys(comment.key for comment in batch.comments) for batch in batches]
        async with self.database.reading() as connection:
            found = await history.current(connection, {key for its in named for key in its})
        return [[found[key].decision for key in its if key in found and not found[key].case.deleted] for its in named]


def station_of(request: Request) -> Station:
    station: Station = request.app.state.station
    return station
