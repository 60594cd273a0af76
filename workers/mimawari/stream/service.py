"""A worker or a watch as a process: signals, and the endpoints for probes and Prometheus."""

import asyncio
import gc
import signal
from typing import Protocol

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from mimawari.errors import MimawariError
from mimawari.scoring.scorer import Scorer
from mimawari.settings import Settings


class Role(Protocol):
    def obstacles(self) -> list[str]:
        """Why it is not ready, if it is not."""

    def is_stuck(self) -> bool:
        """Whether a restart would help."""

    async def run(self, stop: asyncio.Event) -> None: ...


def configured_scorer(settings: Settings) -> Scorer:
    """Imports only what it uses, so a worker that calls Triton does not carry the engine."""
    if settings.triton:
        from mimawari.scoring.triton_client import TritonScorer

        return TritonScorer(
            settings.triton,
            settings.triton_deadline,
            settings.batches_in_flight,
            settings.triton_tls,
            settings.triton_ca,
        )
    from mimawari.scoring.build import serving_bundle
    from mimawari.scoring.in_process import InProcessScorer

    return InProcessScorer(serving_bundle(settings.model))


async def serve_role(settings: Settings, role: Role, port: int) -> None:
    """Run until SIGTERM or SIGINT, then drain."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="stuck\n", status=503) if role.is_stuck() else web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        obstacles = ["drain"] if stop.is_set() else role.obstacles()
        return web.Response(text=f"waiting to: {', '.join(obstacles)}\n", status=503) if obstacles else await healthy(_)

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", healthy), web.get("/readyz", ready), web.get("/metrics", make_aiohttp_handler())]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, port).start()
        except OSError as error:
            raise MimawariError(
                f"Cannot listen on {settings.host}:{port} ({error.strerror}). Choose another --port."
            ) from error
        # A batch makes thousands of short-lived objects and no cycles; scanning them is a tenth of the work.
        gc.freeze()
        gc.set_threshold(50_000)
        await role.run(stop)
    finally:
        await runner.cleanup()
