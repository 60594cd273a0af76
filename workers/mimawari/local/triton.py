"""NVIDIA's Triton server, from the nvidia-pytriton wheel, serving one bundle."""

import asyncio
import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from threading import Thread

from mimawari.local import conda
from mimawari.local.repository import Repository
from mimawari.local.service import LOOPBACK, Service, answers, free_port, run
from mimawari.places import PACKAGE, cached
from mimawari.progress import step
from mimawari.scoring.bundle import Bundle
from mimawari.scoring.encoder import has_gpu

RUNS_HERE = sys.platform == "linux"
_IMPORT_FROM = "TRITON_IMPORTS_MIMAWARI_FROM"
_REQUIREMENTS = Path(__file__).with_name("triton-requirements.txt")


class Triton(Service):
    def __init__(self, folder: Path, bundle: Bundle, port: int | None = None, options: Sequence[str] = ()) -> None:
        self.address, self._http = f"{LOOPBACK}:{port or free_port()}", free_port()
        self.metrics_port = free_port()
        self.repository = Repository(folder.absolute() / "triton", bundle)
        self.repository.serve({})
        self._shared_memory = f"mimawari_{os.getpid()}_{self._http}_"
        for_gpu = [f"torch=={metadata.version('torch').partition('+')[0]}"] if has_gpu() else []
        key = sha256(
            _REQUIREMENTS.read_bytes() + "".join([sys.base_prefix, sys.version, _IMPORT_FROM, *for_gpu]).encode()
        )
        home = cached(f"triton-{key.hexdigest()[:8]}", partial(_install, for_gpu))
        # The backend ignores PYTHONPATH, and its environment is shared by every installation of Mimawari.
        (importable := folder.absolute() / "triton" / "import").mkdir()
        (importable / "mimawari").symlink_to(PACKAGE)
        command = [
            str(_server(home) / "bin" / "tritonserver"),
            f"--model-repository={self.repository.models}",
            # Not explicit control, whose API would let any client load code.
            "--model-control-mode=poll",
            "--repository-poll-secs=1",
            f"--backend-directory={_server(home) / 'backends'}",
            f"--backend-config=python,shm-region-prefix-name={self._shared_memory}",
            *(f"--{endpoint}-address={LOOPBACK}" for endpoint in ("grpc", "http", "metrics")),
            f"--grpc-port={self.address.partition(':')[2]}",
            f"--http-port={self._http}",
            f"--metrics-port={self.metrics_port}",
            "--allow-gpu-metrics=false",
            "--exit-timeout-secs=5",
            *options,
        ]
        environment = {
            "PATH": f"{home / 'env' / 'bin'}:{os.environ.get('PATH', '')}",
            "LD_LIBRARY_PATH": str((home / "libpython").resolve()),
            "PYTHONNOUSERSITE": "1",
            _IMPORT_FROM: str(importable),
        }
        super().__init__("triton", folder, command, environment)

    def follow(self, database_url: str) -> None:
        """Serve the registry's bundles too, as long as this process lives. Call it before `start`."""
        asyncio.run(self.repository.follow(database_url, once=True))
        Thread(target=asyncio.run, args=[self.repository.follow(database_url)], daemon=True).start()

    def is_ready(self) -> bool:
        return answers(f"http://{LOOPBACK}:{self._http}/v2/health/ready")

    def stop(self) -> None:
        super().stop()
        for left_by_a_crash in Path("/dev/shm").glob(f"{self._shared_memory}*"):
            left_by_a_crash.unlink(missing_ok=True)


def _server(home: Path) -> Path:
    return next(home.glob("env/lib/python3*/site-packages/pytriton/tritonserver"))


def _install(more: list[str], home: Path) -> None:
    """The backend embeds Python, so it needs a shared libpython, of a version that NumPy 1 supports."""
    from uv import find_uv_bin

    python, version = Path(sys.executable), sysconfig.get_python_version()
    libraries = Path(sysconfig.get_config_var("LIBDIR") or "/")
    if sys.version_info >= (3, 13) or not (libraries / f"libpython{version}.so.1.0").exists():
        python, version, libraries = home / "python/bin/python3", "3.12", home / "python/lib"
        conda.install("python 3.12.*", home / "python")
    (home / "libpython").symlink_to(libraries)
    with step("Fetching NVIDIA Triton"):
        uv = [find_uv_bin(), "--no-config"]
        run("make Triton's environment", [*uv, "venv", "--python", python, home / "env"])
        install: list[str | Path] = [*uv, "pip", "install", "--python", home / "env", "--compile-bytecode"]
        run("install Triton", [*install, "--no-deps", "-r", _REQUIREMENTS])
        if more:
            run("install PyTorch", [*install, "-c", _REQUIREMENTS, *more])
    server = _server(home)
    (server.parents[1] / "mimawari.pth").write_text(f"import os, sys; sys.path.append(os.getenv('{_IMPORT_FROM}', ''))")
    shutil.copy(server / "python_backend_stubs" / version / "triton_python_backend_stub", server / "backends/python")
