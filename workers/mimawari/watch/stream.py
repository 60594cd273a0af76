"""Flame watch as a Faust application. Its threads are in the database, so a restart misses nothing."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import faust
import msgspec

from mimawari.errors import MimawariError
from mimawari.events.signals import Signals
from mimawari.logs import logger
from mimawari.settings import Settings
from mimawari.store.database import Database
from mimawari.stream import metrics
from mimawari.stream.liveness import Liveness
from mimawari.stream.patience import Patience
from mimawari.stream.relay import Relay
from mimawari.stream.topics import Publisher, brokers, connection, stop_client
from mimawari.watch import threads
from mimawari.watch.risk import IDLE

log = logger(__name__)

_AT_ONCE, _WITHIN = 4000, 0.5
"""Messages in a batch, and the seconds to wait for them. An article costs much the same for one signal as for many."""
_EXPIRE_EVERY = 60
_decode = msgspec.json.Decoder(Signals).decode


class Watch:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._database = settings, Database(settings.database())
        self._publisher, self._patiently = Publisher(settings), Patience()
        self._relay = Relay(self._database, self._publisher, self._patiently)
        self._liveness = Liveness(settings, f"{settings.topic_prefix}watch", self._patiently)
        self._joined = False

    def obstacles(self) -> list[str]:
        return sorted(set(self._patiently.paused)) or ([] if self._joined else ["join"])

    def is_stuck(self) -> bool:
        return self._liveness.is_stuck()

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set. What is not acknowledged by then is read again, and changes nothing twice."""
        watching = asyncio.create_task(self._liveness.run())
        working, stopped = asyncio.create_task(self._work()), asyncio.create_task(stop.wait())
        await asyncio.wait([working, stopped], return_when=asyncio.FIRST_COMPLETED)
        for task in (working, stopped, watching):
            task.cancel()
        (outcome,) = await asyncio.gather(working, return_exceptions=True)
        await self._publisher.close()
        await self._database.close()
        if isinstance(outcome, Exception):
            raise outcome

    async def _work(self) -> None:
        await self._patiently("migrate", self._database.migrate)
        await self._relay.prepare()
        with TemporaryDirectory() as scratch:
            failure = asyncio.get_running_loop().create_future()
            app = self._application(scratch, failure)
            try:
                await app.start()
                self._joined = True
                log.info("watch_started")
                async with asyncio.TaskGroup() as tasks:
                    for chore in (self._relay.run(), self._expire(), _outlive(app)):
                        tasks.create_task(chore)
                    await failure
            finally:
                await stop_client(app)

    def _application(self, scratch: str, failure: asyncio.Future[None]) -> Any:
        settings = self._settings
        app: Any = faust.App(
            f"{settings.topic_prefix}watch",
            broker=[f"kafka://{address}" for address in brokers(settings)],
            broker_credentials=_credentials(connection(settings)),
            broker_client_id=self._liveness.client_id,
            value_serializer="raw",
            web_enabled=False,
            topic_disable_leader=True,
            datadir=scratch,
            broker_session_timeout=settings.session_timeout,
            broker_heartbeat_interval=settings.session_timeout / 10,
            broker_rebalance_timeout=settings.session_timeout + 5,
            broker_request_timeout=settings.session_timeout + 30,
            broker_commit_interval=1,
            stream_buffer_maxsize=_AT_ONCE,
            stream_wait_empty=False,
        )

        async def watch(stream: Any) -> None:
            # Faust acknowledges a batch whose agent raises, so this one acknowledges by hand and raises nothing.
            try:
                async for events in stream.noack().noack_take(_AT_ONCE, within=_WITHIN):
                    await self._observe([event.message for event in events])
                    for event in events:
                        await stream.ack(event)
                    self._liveness.progress()
            except Exception as error:
                failure.set_exception(error)
                await asyncio.Event().wait()

        app.agent(app.topic(f"{settings.topic_prefix}signals"), concurrency=1)(watch)
        app.finalize()
        return app

    async def _observe(self, messages: Sequence[Any]) -> None:
        """A signal older than its thread's expiry is dropped, or a replay of the topic would bring the thread back."""
        fresh, oldest = [], time.time() - IDLE
        for message in (each for each in messages if each.timestamp > oldest):
            try:
                fresh.append(_decode(message.value or b""))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                log.warning("signal_unreadable", partition=message.partition, offset=message.offset)
        alerts = await self._patiently("observe", partial(threads.observe, self._database, fresh))
        metrics.SIGNALS.inc(sum(len(each.comments) for each in fresh))
        for alert in alerts:
            self._relay.wake()
            metrics.ALERTS.labels(alert.state).inc()

    async def _expire(self) -> None:
        while True:
            if not await self._patiently("expire", partial(threads.expire, self._database)):
                await asyncio.sleep(_EXPIRE_EVERY)


def _credentials(options: dict[str, Any]) -> Any:
    """Faust's own spelling of aiokafka's options."""
    if "sasl_mechanism" not in options:
        return options.get("ssl_context")
    return faust.SASLCredentials(
        username=options["sasl_plain_username"],
        password=options["sasl_plain_password"],
        ssl_context=options.get("ssl_context"),
        mechanism=options["sasl_mechanism"],
    )


async def _outlive(app: Any) -> None:
    await app.wait_until_stopped()
    raise MimawariError("Faust has stopped, for a cause that is logged above. Start `mimawari watch` again.")
