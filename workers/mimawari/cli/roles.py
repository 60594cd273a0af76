"""The commands that run until they are stopped."""

import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mimawari.errors import MimawariError
from mimawari.progress import say

if TYPE_CHECKING:
    from mimawari.settings import Settings
    from mimawari.stream.service import Role


ProbePort = Annotated[int, typer.Option(min=0, max=65535, help="For /healthz, /readyz and /metrics.")]


def worker(port: ProbePort = 9410) -> None:
    """Moderate the comments on Kafka. Run as many as you need; SIGTERM drains one."""
    from mimawari.stream.service import configured_scorer
    from mimawari.stream.worker import Worker

    _on_kafka(lambda settings: Worker(settings, configured_scorer(settings)), port)


def watch(port: ProbePort = 9411) -> None:
    """Watch for flame wars and drift, and retrain. Run as many as you need."""
    from mimawari.loop import service as loop
    from mimawari.operations import monitor
    from mimawari.watch.stream import Watch

    _on_kafka(Watch, port, loop.run, monitor.run)


def _on_kafka(
    make: Callable[["Settings"], "Role"], port: int, *beside: Callable[["Settings"], Coroutine[Any, Any, None]]
) -> None:
    import asyncio

    import uvloop

    from mimawari.logs import configure_logs
    from mimawari.settings import load_settings
    from mimawari.stream.service import serve_role
    from mimawari.stream.topics import brokers

    settings = load_settings()
    brokers(settings)
    configure_logs(settings.log_level)

    async def work() -> None:
        tasks = [asyncio.create_task(each(settings)) for each in beside]
        tasks.append(asyncio.create_task(serve_role(settings, make(settings), port)))
        (ended, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.result()

    uvloop.run(work())


def serve(port: Annotated[int, typer.Option(min=0, max=65535)] = 8080) -> None:
    """Serve the patrol console and the HTTP API. Run as many as you need; SIGTERM drains one."""
    import uvloop

    from mimawari.logs import configure_logs
    from mimawari.settings import load_settings
    from mimawari.web import service

    settings = load_settings()
    configure_logs(settings.log_level)
    uvloop.run(service.serve(settings, port))


def triton(port: Annotated[int, typer.Option(min=1, max=65535, help="For gRPC, on loopback.")] = 8001) -> None:
    """Serve the configured model and the registry's on a local Triton, for the workers on this machine."""
    from mimawari.local.triton import RUNS_HERE, Triton
    from mimawari.logs import configure_logs
    from mimawari.scoring.build import serving_bundle
    from mimawari.settings import load_settings

    if not RUNS_HERE:
        raise MimawariError("Triton runs only on Linux. Leave `triton` unset, and workers score by themselves.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings = load_settings()
    bundle = serving_bundle(settings.model)
    configure_logs(settings.log_level)
    with suppress(KeyboardInterrupt), TemporaryDirectory() as folder, ExitStack() as stack:
        server = Triton(Path(folder), bundle, port)
        server.follow(settings.database())
        stack.enter_context(server).wait()
        say(f"Serving {bundle.version} at {server.address}; metrics on port {server.metrics_port}.")
        while True:
            time.sleep(1)
            server.check()
