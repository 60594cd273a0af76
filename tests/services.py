"""Fixtures for the real services, shared by the tests and the benchmarks."""

import os
import secrets
from contextlib import ExitStack

import pytest

from mimawari.local.kafka import Kafka
from mimawari.local.postgres import Postgres
from mimawari.local.roles import LocalRole
from mimawari.local.triton import RUNS_HERE, Triton
from mimawari.scoring.build import serving_bundle
from mimawari.settings import Settings


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MIMAWARI_") and name != "MIMAWARI_CACHE"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MIMAWARI_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def bundle():
    return serving_bundle()


def running(service):
    with service:
        service.wait()
        yield service


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    yield from running(Kafka(tmp_path_factory.mktemp("kafka"), {"log.cleaner.backoff.ms": 500}))


@pytest.fixture(scope="session")
def triton(tmp_path_factory, bundle):
    if not RUNS_HERE:
        pytest.skip("Triton runs only on Linux")
    yield from running(Triton(tmp_path_factory.mktemp("triton"), bundle))


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    yield from running(Postgres(tmp_path_factory.mktemp("postgres")))


@pytest.fixture
def new_settings(request, home, kafka, postgres):
    """Each call gives new topics and a new database. Where Triton cannot run, workers score by themselves."""
    triton = request.getfixturevalue("triton").address if RUNS_HERE else None

    def make(**changes):
        usual = {
            "home": home,
            "kafka": kafka.address,
            "triton": triton,
            "database_url": postgres.create_database(),
            "probe_every": 0,
            "topic_prefix": f"t{secrets.token_hex(4)}.",
        }
        return Settings(**usual | changes)

    return make


@pytest.fixture
def start_worker(tmp_path):
    with ExitStack() as stack:

        def start(settings, *program, wait=True):
            worker = LocalRole(tmp_path, settings, *program)
            stack.callback(worker.kill)
            worker.start()
            if wait:
                worker.wait()
            return worker

        yield start
