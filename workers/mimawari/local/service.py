"""A local service: a process that logs to a file, can be restarted, and does not outlive us."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.request import ProxyHandler, build_opener

from mimawari.errors import MimawariError

LOOPBACK = "127.0.0.1"
_START_TIMEOUT = 180
_handed_out: set[int] = set()


def free_port() -> int:
    while True:
        with socket.create_server((LOOPBACK, 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def get(url: str, timeout: float = 10) -> str:
    """From a local service, so through no proxy."""
    with build_opener(ProxyHandler({})).open(url, timeout=timeout) as answer:
        return str(answer.read().decode())


def answers(url: str) -> bool:
    try:
        get(url, timeout=2)
    except OSError:
        return False
    return True


def run(doing: str, command: Sequence[str | Path], uid: int | None = None) -> str:
    """Run a set-up command, and give its output."""
    done = subprocess.run(command, capture_output=True, text=True, user=uid, cwd="/", check=False)
    if done.returncode:
        raise MimawariError(f"Cannot {doing}:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


class Service:
    """As a context manager it starts the process; `wait` then blocks until it serves."""

    stop_signal = signal.SIGTERM
    grace = 10.0

    def __init__(
        self,
        name: str,
        folder: Path,
        command: Sequence[str | Path],
        environment: Mapping[str, str] | None = None,
        uid: int | None = None,
    ) -> None:
        self.name, self.log = name, folder / f"{name}.log"
        self._command, self._environment, self._uid = command, environment or {}, uid
        self.tether: subprocess.Popen[bytes] | None = None

    def is_ready(self) -> bool:
        raise NotImplementedError

    def start(self) -> None:
        tether = [sys.executable, "-I", "-S", str(Path(__file__).with_name("tether.py"))]
        tether += map(str, (int(self.stop_signal), self.grace, self._uid or os.geteuid()))
        with self.log.open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches us alone and services stop in order.
            self.tether = subprocess.Popen(
                [*tether, *self._command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={**os.environ, **self._environment},
                start_new_session=True,
            )

    def wait(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not self.is_ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready in {_START_TIMEOUT} s")
            time.sleep(0.1)

    def check(self) -> None:
        if self.tether is None or self.tether.poll() is not None:
            raise self._failure("has stopped")

    def let_go(self) -> None:
        """Ask it to stop, without waiting."""
        if self.tether and self.tether.stdin:
            self.tether.stdin.close()

    def stop(self) -> None:
        self.let_go()
        if self.tether:
            self.tether.wait()
        self.tether = None

    def kill(self) -> None:
        """End it as a crash would."""
        self._signal(signal.SIGKILL)
        self.stop()

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)
        if self.tether:  # It stays awake, or the service could outlive us.
            self.tether.send_signal(signal.SIGCONT)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _signal(self, number: signal.Signals) -> None:
        if self.tether:
            with suppress(ProcessLookupError):
                os.killpg(self.tether.pid, number)

    def _failure(self, what: str) -> MimawariError:
        lines = self.log.read_text(errors="replace").splitlines()
        telling = [line for line in lines if re.search("error|fatal|failed", line, re.IGNORECASE)] or lines
        ending = "\n".join(line[:400] for line in telling[-6:])
        return MimawariError(f"{self.name} {what}. From {self.log}:\n{ending}")
