"""A worker in a process of its own."""

import sys
from collections.abc import Sequence
from pathlib import Path

from mimawari.local.service import LOOPBACK, Service, answers, free_port
from mimawari.settings import Settings


class LocalWorker(Service):
    def __init__(self, folder: Path, settings: Settings, program: Sequence[str] = ("-m", "mimawari", "worker")) -> None:
        port = free_port()
        self.url = f"http://{LOOPBACK}:{port}"
        values = settings.model_dump() | {"database_url": settings.database(), "host": LOOPBACK}
        environment = {
            f"MIMAWARI_{name.upper()}": "" if value is None else str(value) for name, value in values.items()
        }
        self.grace = settings.drain_timeout + 5
        super().__init__(f"worker-{port}", folder, [sys.executable, *program, "--port", str(port)], environment)

    def is_ready(self) -> bool:
        return answers(f"{self.url}/readyz")
