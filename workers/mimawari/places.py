"""Where the package's own files and its downloads are."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def resource(name: str) -> Path:
    """A top-level folder of the repository, which a wheel carries inside the package."""
    packaged = PACKAGE / "_resources"
    return (packaged if packaged.is_dir() else PACKAGE.parents[1]) / name


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """The cache folder `name`, filled by `build` unless a finished one is there.

    Safe between processes, and an interrupted build is started afresh.
    """
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("MIMAWARI_CACHE") or user_cache_path("mimawari")).absolute() / name
    finished = folder / ".finished"
    if not finished.exists():
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not finished.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                finished.touch()
    return folder
