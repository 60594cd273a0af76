"""A throwaway PostgreSQL server: the machine's own, or conda-forge's."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from mimawari.local import conda
from mimawari.local.service import LOOPBACK, Service, free_port, run


class Postgres(Service):
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    def __init__(self, folder: Path, tls: tuple[Path, Path] | None = None) -> None:
        """With `tls`, a certificate and its key, it offers TLS too."""
        # It refuses to run as root, and then needs a folder that another user can reach.
        uid = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        self._home = Path(tempfile.mkdtemp(prefix="mimawari-postgres-"))
        self.programs, self._port, password = _programs(self._home), free_port(), secrets.token_hex(12)
        (self._home / "password").write_text(password)
        if uid:
            os.chown(self._home, uid, -1)
        data = self._home / "data"
        options = [
            "-U",
            "mimawari",
            f"--pwfile={self._home}/password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--locale=C",
        ]
        run("create PostgreSQL's data", [self.programs / "initdb", "-D", data, "--no-sync", *options], uid)
        for file, name in zip(tls or (), ("server.crt", "server.key"), strict=False):
            (data / name).touch(0o600)
            (data / name).write_bytes(file.read_bytes())
            os.chown(data / name, uid or -1, -1)
        self._server = f"postgresql://mimawari:{password}@{LOOPBACK}:{self._port}"
        self._address = ["-h", LOOPBACK, "-p", str(self._port)]
        super().__init__(
            "postgres",
            folder,
            [self.programs / "postgres", "-D", data, "-k", "", *self._address, *["-l"] * bool(tls)],
            uid=uid,
        )

    def is_ready(self) -> bool:
        asking = [str(self.programs / "pg_isready"), "-q", "-U", "mimawari", "-d", "postgres", *self._address]
        return subprocess.run(asking, check=False).returncode == 0

    def create_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"mimawari_{secrets.token_hex(4)}"
        run(
            "create a database",
            [self.programs / "psql", "-X", "-c", f"CREATE DATABASE {name}", f"{self._server}/postgres"],
        )
        return f"{self._server}/{name}"

    def start(self) -> None:
        # A crash leaves this behind, naming a process that may linger as a zombie.
        (self._home / "data" / "postmaster.pid").unlink(missing_ok=True)
        super().start()

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._home, ignore_errors=True)


def _programs(home: Path) -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if found := debian[-1] if debian else shutil.which("initdb"):
        return Path(found).resolve().parent
    conda.install("postgresql 17.*", home / "programs")
    return home / "programs" / "bin"
