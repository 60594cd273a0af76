"""A model swap, between the default bundle and one that differs from it in a threshold."""

import msgspec
from msgspec.structs import replace

from mimawari.drill.rig import Rig
from mimawari.drill.traffic import SITE
from mimawari.events.scores import Threshold
from mimawari.scoring.build import serving_bundle, unpacked
from mimawari.store import audit, registry, rollouts
from mimawari.store.database import Database


async def swap_model(rig: Rig, database: Database) -> None:
    """It does not wait for Triton to load the bundle, so the workers ask for it too soon."""
    usual = serving_bundle()
    manifest = replace(usual.manifest, thresholds=usual.manifest.thresholds | {"profanity": Threshold(0.99)})
    files = msgspec.json.encode(manifest), usual.files()[1]
    number = await registry.add(database, files, SITE, "for a drill")
    for triton in rig.tritons:
        triton.repository.serve({number: unpacked(*files, usual)})
    is_live = (state := (await rollouts.states(database)).get(SITE)) and state.live == number
    await rollouts.put_live(database, SITE, None if is_live else number, audit.OPERATOR)
