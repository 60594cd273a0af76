"""Programs from conda-forge, for a machine that lacks them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mimawari.errors import MimawariError
from mimawari.progress import step


def install(package: str, prefix: Path) -> None:
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    # On a thread, since the caller may be inside an event loop.
    with step(f"Fetching {package} from conda-forge"), ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(asyncio.run, solve_and_install()).result()
        except Exception as error:  # Its errors share no base class.
            raise MimawariError(f"Cannot install {package} from conda-forge: {error}") from error
