"""A Triton model repository that follows the registry. Triton polls it, and loads or drops versions under load."""

import asyncio
import shutil
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from mimawari.errors import MimawariError
from mimawari.events.scores import CONFIGURED
from mimawari.logs import logger
from mimawari.places import resource
from mimawari.scoring.build import unpacked
from mimawari.scoring.bundle import Bundle
from mimawari.store import registry, rollouts
from mimawari.store.database import Database
from mimawari.stream.patience import Patience

log = logger(__name__)

_ENTRY = "moderate"
_POLL = 1.0
_LINGER = 60
"""Seconds that a version stays after its last use, for the requests that are on their way to it."""


class Repository:
    """`models` is what Triton is given. Its links lead only to `bundles`, beside it."""

    def __init__(self, folder: Path, configured: Bundle) -> None:
        self.models, self._bundles, self._configured = folder / "models", folder / "bundles", configured
        self._staging = folder / "staging"
        self._wanted_at: dict[int, float] = {}
        self._served: set[int] = set()

    def serve(self, bundles: Mapping[int, Bundle]) -> None:
        """Add built bundles as these versions, beside the configured one. Each appears whole or not at all."""
        sources = sorted(resource("triton_models").glob("*/config.pbtxt"), key=lambda each: each.parent.name == _ENTRY)
        bundles = {CONFIGURED: self._configured, **bundles}
        for bundle in bundles.values():
            if not (kept := self._bundles / bundle.version).exists():
                # Copies: Triton reloads a model whenever a file of it gains or loses a hard link.
                staged = self._stage()
                for file in filter(Path.is_file, bundle.folder.iterdir()):
                    shutil.copyfile(file, staged / file.name)
                self._place(kept)
        for source in (config.parent for config in sources):
            is_new = not (model := self.models / source.name).exists()
            staged = self._stage()
            for number, bundle in bundles.items():
                link = Path("../../..", self._bundles.name, bundle.version)
                if not (there := model / str(number) / "bundle").is_symlink() or there.readlink() != link:
                    shutil.copytree(source / "1", staged / str(number), ignore=shutil.ignore_patterns("__pycache__"))
                    (staged / str(number) / "bundle").symlink_to(link)
                    # A file, so that Python writes no bytecode here, which Triton would take for a change.
                    (staged / str(number) / "__pycache__").touch()
                    if not is_new:
                        shutil.rmtree(there.parent, ignore_errors=True)
                        (staged / str(number)).rename(there.parent)
            config = Path(shutil.copy(source / "config.pbtxt", staged))
            if is_new:
                self._place(model)
            elif config.read_bytes() != (model / config.name).read_bytes():  # The folder is from an earlier release.
                config.replace(model / config.name)

    async def catch_up(self, database: Database) -> str | None:
        """Gives the cause if a bundle could not be added."""
        wanted, now = await rollouts.in_use(database), time.monotonic()
        new, failure = {}, None
        for number in wanted - self._served:
            try:
                new[number] = await asyncio.to_thread(
                    unpacked, *await registry.files(database, number), self._configured
                )
            except MimawariError as error:  # One bundle that cannot be built must not keep the others back.
                failure = str(error)
        if new or not self._wanted_at:
            await asyncio.to_thread(self.serve, new)
            self._served |= new.keys()
            log.info("versions_added", numbers=sorted(new))
        self._wanted_at |= dict.fromkeys([CONFIGURED, *wanted], now)
        for version in list(self.models.glob(f"{_ENTRY}/[0-9]*")):
            if now - self._wanted_at.setdefault(int(version.name), now) > _LINGER:
                self._drop(int(version.name))
        return failure

    async def follow(self, database_url: str, once: bool = False) -> None:
        """Until cancelled. It waits out an outage of the database, and meanwhile the repository stays as it is."""
        patiently = Patience()
        async with Database(database_url) as database:
            await patiently("migrate", database.migrate)
            while True:
                if cause := await patiently("follow_registry", partial(self.catch_up, database)):
                    log.error("bundle_not_served", cause=cause)
                if once:
                    return
                await asyncio.sleep(_POLL * (10 if cause else 1))

    def _drop(self, number: int) -> None:
        for version in list(self.models.glob(f"*/{number}")):
            version.rename(self._stage())
        del self._wanted_at[number]
        self._served.discard(number)
        used = {link.readlink().name for link in self.models.glob("*/*/bundle")}
        for unused in (each for each in self._bundles.iterdir() if each.name not in used):
            shutil.rmtree(unused)
        log.info("version_dropped", number=number)

    def _stage(self) -> Path:
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir(parents=True)
        return self._staging

    def _place(self, target: Path) -> None:
        target.parent.mkdir(exist_ok=True)
        self._staging.rename(target)
