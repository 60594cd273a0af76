"""The server as a process."""

import asyncio
import gc
import signal
import socket
from functools import partial

import uvicorn

from mimawari.errors import MimawariError
from mimawari.logs import logger
from mimawari.loop import service as loop
from mimawari.settings import Settings
from mimawari.store import outbox, policies
from mimawari.stream import background
from mimawari.stream.service import configured_scorer
from mimawari.web.app import create_app
from mimawari.web.background import chores
from mimawari.web.station import Station

log = logger(__name__)


async def serve(settings: Settings, port: int) -> None:
    """Run until SIGTERM or SIGINT, then finish the requests in hand."""
    policy_file, scorer = settings.policies(), configured_scorer(settings)
    station = Station(settings, scorer)
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, port), family=family)
    except OSError as error:
        raise MimawariError(
            f"Cannot listen on {settings.host}:{port} ({error.strerror}). Choose another --port."
        ) from error
    config = uvicorn.Config(
        create_app(station),
        log_config=None,
        access_log=False,  # A URL can hold a search or a key.
        server_header=False,
        forwarded_allow_ips=settings.trusted_proxies,
        timeout_graceful_shutdown=round(settings.drain_timeout),
        timeout_keep_alive=75,
    )
    try:
        await station.patiently("migrate", station.database.migrate)
        await station.patiently("import_policy", partial(policies.adopt, station.database, policy_file))
        if not settings.kafka and await outbox.has_had_relay(station.database):
            log.warning("kafka_unset", outcome="decisions and signals wait for a role that has Kafka")
        log.info("serving", host=settings.host, port=listener.getsockname()[1])
        for number in (signal.SIGTERM, signal.SIGINT):  # Uvicorn raises the signal again once it has drained.
            signal.signal(number, lambda *_: None)
        gc.freeze()
        async with asyncio.TaskGroup() as tasks:
            lasting = [tasks.create_task(background.keep_running(settings, chores))]
            lasting += [] if settings.kafka else [tasks.create_task(loop.run(settings))]
            await uvicorn.Server(config).serve([listener])
            for task in lasting:
                task.cancel()
    finally:
        await scorer.close()
        await station.database.close()
