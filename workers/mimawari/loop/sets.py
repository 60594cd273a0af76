"""A site's verdicts as a training set. What is stored names verdicts and holds no text, so erasure reaches it."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from sqlalchemy import select

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Taught, example
from mimawari.learning import taught
from mimawari.patrol.labels import Label, labels
from mimawari.patrol.verdicts import IS_BINDING
from mimawari.store import bulk, policies, registry, rollouts
from mimawari.store.database import Database
from mimawari.store.tables import training_sets, verdicts

NEWEST = 20_000
MAY_TEACH = (
    IS_BINDING & verdicts.c.digest.is_not(None) & ((verdicts.c.method != "bulk") | (verdicts.c.action == "allow"))
)
_WEIGHTS: dict[str | None, float] = {"audit": 3, "appeal": 2, "escalated": 2}
"""An audited comment stands for many that no one read. The other two have had a second look."""

_Member = tuple[int, float, bool]
"""A verdict, its weight, and whether it is held out."""


class TrainingSet(NamedTuple):
    training: list[Taught]
    held_out: list[Taught]

    @property
    def version(self) -> str:
        return taught.version([*self.training, *self.held_out])


async def gather(database: Database, site: str) -> TrainingSet:
    """What the live bundle was trained on is not held out."""
    lineage = await registry.lineage(database, (await rollouts.state(database, site)).live)
    known = await _members(database, site, lineage["training_set"]) if lineage else {}
    trained = {verdict for verdict, (_, is_held) in known.items() if not is_held}
    return TrainingSet(*taught.split(await verdicts_of(database, site), trained))


async def verdicts_of(database: Database, site: str) -> list[Taught]:
    await database.transact(lambda connection: policies.require(connection, site))
    found = [each async for each in labels(database, site, MAY_TEACH, NEWEST) if _says_something(each)]
    sizes = Counter(each.decided_at for each in found if each.method == "bulk")
    # A list that was judged at a glance counts for little, however long it is.
    weights = (0.5 / sizes[e.decided_at] ** 0.5 if e.method == "bulk" else _WEIGHTS.get(e.queue, 1) for e in found)
    return taught.distinct(map(_taught, found, weights))


async def save(database: Database, site: str, its: TrainingSet) -> None:
    members = [
        (each.verdict, each.weight, is_held) for is_held, side in zip((False, True), its, strict=True) for each in side
    ]
    row = its.version, site, datetime.now(UTC), msgspec.msgpack.encode(members)
    await database.transact(lambda connection: bulk.upsert(connection, training_sets, [row]))


async def load(database: Database, site: str, version: str) -> TrainingSet:
    """Without what has been undone, overruled or erased since."""
    if not (members := await _members(database, site, version)):
        raise MimawariError(f"{site} has no training set {version}. `mimawari learn status` names those of its runs.")
    found = TrainingSet([], [])
    async for label in labels(database, site, MAY_TEACH & verdicts.c.id.between(min(members), max(members))):
        if member := members.get(label.verdict):
            (found.held_out if member[1] else found.training).append(_taught(label, member[0]))
    return found


async def _members(database: Database, site: str, version: str) -> dict[int, tuple[float, bool]]:
    rows = await database.read(select(training_sets.c.members).filter_by(site=site, version=version))
    return {
        n: (weight, is_held)
        for (its,) in rows
        for n, weight, is_held in msgspec.msgpack.decode(its, type=list[_Member])
    }


def _says_something(label: Label) -> bool:
    """A hide for spam, rights or a rule does not say whether the text is abuse."""
    return label.level != 1 or "profanity" in label.categories


def _taught(label: Label, weight: float) -> Taught:
    its = example(label.text, label.level, label.categories.split() or None, None)
    return Taught(its, "patrol", label.article_id or "", round(weight, 3), label.verdict)
