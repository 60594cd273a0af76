"""Start Kafka, Triton and our roles together, for the demo."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from mimawari.errors import MimawariError
from mimawari.local.kafka import Kafka
from mimawari.local.roles import SERVER, WATCH, WORKER, LocalRole
from mimawari.local.service import Service
from mimawari.local.triton import RUNS_HERE, Triton
from mimawari.progress import say, step
from mimawari.scoring.build import serving_bundle
from mimawari.settings import Settings

_SECURITY = (
    "kafka_tls",
    "kafka_ca",
    "kafka_certificate",
    "kafka_key",
    "kafka_user",
    "kafka_password",
    "triton_tls",
    "triton_ca",
)
"""They are for other servers than the demo's."""


@contextmanager
def local_stack(settings: Settings, console: bool) -> Iterator[tuple[Settings, list[Service]]]:
    """The settings that reach the services, and the services. Only the database outlasts them.

    With a `console`, the settings' `public_url` is its address.
    """
    if settings.kafka or settings.database_url:
        # Its relay would carry real decisions off to a broker that is thrown away.
        raise MimawariError(
            "The demo starts its own Kafka and database, but `kafka` or `database_url` is set. "
            "Run it without them, and with a MIMAWARI_HOME of its own."
        )
    settings.policies()  # A mistake in them should show now, not in a worker's log.
    settings.home.mkdir(parents=True, exist_ok=True)
    folder = settings.home.absolute() / "mimawari-demo-services"  # It is emptied, so no folder of the user's may match.
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(f"{folder}.lock", timeout=0))
        except Timeout:
            raise MimawariError(
                f"A demo is running in {settings.home}. Stop it, or set another MIMAWARI_HOME."
            ) from None
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(0o700)
        stack.callback(shutil.rmtree, folder / "kafka", ignore_errors=True)

        bundle, kafka = serving_bundle(settings.model), Kafka(folder)
        kafka.grace = 0  # Its data is thrown away.
        triton = Triton(folder, bundle) if RUNS_HERE else None
        if triton:
            triton.follow(settings.database())
        else:
            say("Triton runs only on Linux, so the worker scores in its own process.")
        services: list[Service] = [stack.enter_context(each) for each in (kafka, triton) if each]
        with step("Starting Kafka and Triton" if triton else "Starting Kafka"):
            for service in services:
                service.wait()
        addresses = {"kafka": kafka.address, "triton": triton and triton.address}
        local = {"partitions": 4, "drain_timeout": 5, "public_url": None, "oidc_issuer": None, "probe_every": 0}
        local |= dict.fromkeys(_SECURITY)
        settings = settings.model_copy(update=addresses | local)
        roles = [
            stack.enter_context(LocalRole(folder, settings, each))
            for each in (WORKER, WATCH, SERVER)[: 3 if console else 1]
        ]
        with step("Starting a worker, flame watch and the console" if console else "Starting a worker"):
            for role in roles:
                role.wait()
        yield settings.model_copy(update={"public_url": roles[-1].url if console else None}), [*services, *roles]
