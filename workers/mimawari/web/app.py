"""The application: its routes, its life, and how each kind of failure is answered."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import literal, select

from mimawari.errors import Outage
from mimawari.web.api import errors, reference
from mimawari.web.console import (
    account,
    audit,
    dashboard,
    failures,
    find,
    learning,
    policy,
    privacy,
    report,
    review,
    sign_in,
    staff,
    surge,
    threads,
)
from mimawari.web.guard import Guard
from mimawari.web.station import Station, station_of

_LARGEST_FORM = 1_000_000
_PAGES = (sign_in, review, find, threads, dashboard, learning, policy, surge, audit, report, privacy, staff, account)

probes = APIRouter()


def create_app(station: Station) -> FastAPI:
    """The database must be migrated already."""

    @asynccontextmanager
    async def life(_: FastAPI) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks, station.publisher:
            relaying = tasks.create_task(station.run_relay())
            sweeping = tasks.create_task(station.run_sweep())
            yield
            sweeping.cancel()
            station.relay.finish()
            with suppress(TimeoutError):  # What is unsent stays in the outbox.
                await asyncio.wait_for(relaying, 3)

    # Telemetry would record URLs and errors, which can hold text and keys.
    quiet = dict.fromkeys(["tracing", "metrics", "logs", "auto_configure"], False)
    app = FastAPI(openapi_url=None, lifespan=life, redirect_slashes=False, telemetry=quiet)  # type: ignore[arg-type]
    app.state.station = station
    console = APIRouter(max_body_size=_LARGEST_FORM)
    for module in _PAGES:
        console.include_router(module.router)
    for router in (*reference.ROUTERS, reference.router, console, probes):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(Guard)
    for kind in {*failures.ANSWERED, *errors.ANSWERED}:
        app.add_exception_handler(kind, _answer)
    return app


async def _answer(request: Request, error: Exception) -> Response:
    return await (errors.answer if errors.is_api(request) else failures.answer)(request, error)


@probes.get("/healthz")
async def healthy() -> Response:
    return PlainTextResponse("ok\n")


@probes.get("/readyz")
async def ready(request: Request) -> Response:
    """Kafka is no obstacle: a verdict is safe in the outbox meanwhile."""
    try:
        await station_of(request).database.read(select(literal(1)))
    except Outage:
        return PlainTextResponse("waiting for: the database\n", 503)
    return await healthy()


@probes.get("/metrics")
async def exported() -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
