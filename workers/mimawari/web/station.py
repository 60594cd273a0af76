"""What every request to one server shares."""

from functools import partial

from fastapi import Request

from mimawari.access.oidc import Provider
from mimawari.access.sessions import Sessions
from mimawari.settings import Settings
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.stream.patience import Patience
from mimawari.stream.relay import Relay
from mimawari.stream.topics import Publisher, create_topics


class Station:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.database = settings, Database(settings.database())
        self.clerk, self.sessions = Clerk(self.database), Sessions(self.database, settings)
        self.provider = Provider(settings) if settings.oidc_issuer else None
        self.publisher, self.patiently = Publisher(settings), Patience()
        self.relay = Relay(self.database, self.publisher, self.patiently)

    async def run_relay(self) -> None:
        """Without Kafka, decisions wait in the outbox until there is one."""
        if self.settings.kafka:
            await self.patiently("create_topics", partial(create_topics, self.settings))
            await self.relay.run()


def station_of(request: Request) -> Station:
    station: Station = request.app.state.station
    return station
