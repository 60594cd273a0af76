"""The services of a drill: all local, and all thrown away."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import SecretStr

from mimawari.errors import MimawariError
from mimawari.local.kafka import Kafka
from mimawari.local.postgres import Postgres
from mimawari.local.roles import WORKER, LocalRole
from mimawari.local.triton import RUNS_HERE, Triton
from mimawari.progress import step
from mimawari.scoring.build import serving_bundle
from mimawari.settings import Settings

WORKERS, TRITONS = 3, 2


@dataclass
class Rig:
    folder: Path
    settings: Settings
    kafka: Kafka
    postgres: Postgres
    tritons: list[Triton]
    size: int = WORKERS
    program: Sequence[str] = WORKER
    workers: list[LocalRole] = field(default_factory=list)

    def start_workers(self) -> None:
        self.workers = [LocalRole(self.folder, self.settings, self.program) for _ in range(self.size)]
        for worker in self.workers:
            worker.start()
        for worker in self.workers:
            worker.wait()

    def kill_workers(self) -> None:
        for worker in self.workers:
            worker.kill()

    def use_database(self, url: str) -> None:
        self.settings = self.settings.model_copy(update={"database_url": SecretStr(url)})


@contextmanager
def throwaway(folder: Path) -> Iterator[Rig]:
    """Only logs stay in `folder`. This process forgets its settings, so that no child can reach a real service."""
    if not RUNS_HERE:
        raise MimawariError("A drill needs Triton, which runs only on Linux.")
    for name in [name for name in os.environ if name.startswith(("MIMAWARI_", "PG")) and name != "MIMAWARI_CACHE"]:
        del os.environ[name]
    bundle = serving_bundle()
    with ExitStack() as stack:
        with step("Starting Kafka, PostgreSQL and two Triton servers"):
            stack.callback(shutil.rmtree, folder / "kafka", ignore_errors=True)
            kafka, postgres, tritons = stack.enter_context(Kafka(folder)), stack.enter_context(Postgres(folder)), []
            for number in range(1, TRITONS + 1):
                (its := folder / f"triton-{number}").mkdir()
                tritons.append(stack.enter_context(Triton(its, bundle)))
            for service in (kafka, postgres, *tritons):
                service.wait()
        stack.callback(kafka.kill)  # Its data is thrown away.
        settings = Settings(
            home=folder,
            kafka=kafka.address,
            triton=",".join(each.address for each in tritons),
            database_url=SecretStr(postgres.create_database()),
            session_timeout=6,
        )
        yield Rig(folder, settings, kafka, postgres, tritons)
