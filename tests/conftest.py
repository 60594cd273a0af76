import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from mimawari.local.roles import SERVER
from mimawari.local.triton import RUNS_HERE, Triton
from mimawari.scoring.engine import Engine
from mimawari.scoring.in_process import InProcessScorer
from mimawari.settings import Settings
from mimawari.store.database import Database
from tests.console import Console
from tests.desk import Desk
from tests.newsroom import Site
from tests.services import running

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")

FLAWED_ENGINE = """
import time
from pathlib import Path

from mimawari.scoring.triton_host import Moderate


class TritonPythonModel(Moderate):
    def stage(self, bundle):
        engine, switches = super().stage(bundle), Path({folder!r})

        def flawed(texts, leads):
            scores, *rest = engine(texts, leads)
            time.sleep(3 * (list(texts).count("slow") > 2))
            if not (switches / "mended").exists():
                if (switches / "broken").exists() or any("raises" in text for text in texts):
                    raise ValueError(f"cannot score {{texts}}")
                scores[["not a number" in text for text in texts]] = float("nan")
            return scores, *rest

        return flawed
"""


@pytest.fixture(scope="session")
def engine(bundle):
    return Engine.in_process(bundle)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/new folder/test.db"
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
async def desk(url):
    database = Database(url)
    await database.migrate()
    yield Desk(database)
    await database.close()


@pytest.fixture
def settings(new_settings):
    return new_settings(partitions=4, batch_size=50, session_timeout=4)


@pytest.fixture
async def site(settings):
    async with Site(settings) as site:
        yield site


@pytest.fixture(scope="session")
def _flawed_server(tmp_path_factory, bundle):
    if not RUNS_HERE:
        pytest.skip("Triton runs only on Linux")
    folder = tmp_path_factory.mktemp("flawed")
    server = Triton(folder, bundle)
    (server.repository.models / "moderate/1/model.py").write_text(FLAWED_ENGINE.format(folder=str(folder)))
    server.mended, server.broken = folder / "mended", folder / "broken"
    yield from running(server)


@pytest.fixture
def flawed_triton(_flawed_server):
    """A real Triton whose model fails on "raises" and "not a number", on everything once `broken`, or is `mended`.

    It takes three seconds over more than two comments that say "slow".
    """
    yield _flawed_server
    _flawed_server.mended.unlink(missing_ok=True)
    _flawed_server.broken.unlink(missing_ok=True)


@pytest.fixture(scope="session")
def scorer(bundle):
    return InProcessScorer(bundle)


@pytest.fixture
async def api(console):
    """A client with a key to the site `news`."""
    return await console.caller("news")


@pytest.fixture
async def console(tmp_path, scorer):
    async with Console(Settings(database_url=f"sqlite:///{tmp_path}/console.db"), scorer) as console:
        yield console


@pytest.fixture
def start_server(start_worker):
    return lambda settings: start_worker(settings, SERVER)
