"""Programs from conda-forge, for a machine that lacks them."""

import asyncio
import sys
from pathlib import Path

from mimawari.local.service import run
from mimawari.progress import step


def install(package: str, prefix: Path) -> None:
    """In a process of its own, which Ctrl-C stops at once, and whose event loop is not the caller's."""
    with step(f"Fetching {package} from conda-forge"):
        run(f"install {package} from conda-forge", [sys.executable, "-m", __name__, package, prefix])


async def _install(package: str, prefix: str) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
