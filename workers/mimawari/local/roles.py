"""A worker, a watch or a server, in a process of its own."""

import sys
from collections.abc import Sequence
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from pydantic import SecretStr

from mimawari.local.service import LOOPBACK, Service, answers, free_port, get
from mimawari.settings import Settings

WORKER, WATCH, SERVER = (("-m", "mimawari", name) for name in ("worker", "watch", "serve"))


class LocalRole(Service):
    def __init__(self, folder: Path, settings: Settings, program: Sequence[str] = WORKER, port: int = 0) -> None:
        port = port or free_port()
        self.url = f"http://{LOOPBACK}:{port}"
        values = dict(settings) | {"database_url": settings.database(), "host": LOOPBACK}
        environment = {f"MIMAWARI_{name.upper()}": spelt(value) for name, value in values.items()}
        self.grace = settings.drain_timeout + 5
        command = [sys.executable, *program, "--port", str(port)]
        super().__init__(f"{program[-1]}-{port}", folder, command, environment)

    def is_ready(self) -> bool:
        return answers(f"{self.url}/readyz")


def metric(url: str, name: str, **labels: str) -> float:
    """The sum of a role's samples that have these labels."""
    samples = (sample for family in text_string_to_metric_families(get(f"{url}/metrics")) for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def spelt(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else "" if value is None else str(value)
