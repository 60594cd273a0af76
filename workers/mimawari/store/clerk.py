"""Decide under whatever policies and watch terms are live at that moment."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace
from sqlalchemy import bindparam, select

from mimawari.events.inbound import Delete
from mimawari.events.scores import Model
from mimawari.policy.case import Scored
from mimawari.policy.site import Policies, Policy, WatchAction
from mimawari.store import brakes, bulk, comments, erased_authors, policies, sections
from mimawari.store.comments import Entry, Outcome, Returned
from mimawari.store.database import Database
from mimawari.store.tables import models, sites, watch_terms

_IN_FORCE = (watch_terms.c.site == sites.c.site) & (watch_terms.c.until > bindparam("now"))
_STAMPS = (
    select(
        sites.c.site,
        sites.c.last_erasure,
        sites.c.policy_version,
        sites.c.section_changes,
        sites.c.brake_changes,
        watch_terms.c.action,
        watch_terms.c.phrase,
    )
    .outerjoin(watch_terms, _IN_FORCE)
    .where(sites.c.site.in_(bindparam("sites", expanding=True)))
    .order_by(watch_terms.c.id)
)

_Stamp = tuple[int | None, int | None, int | None, dict[WatchAction, tuple[str, ...]]]


class Clerk:
    """Asks the database each time which policy is live, and builds its matchers only when that has changed."""

    def __init__(self, database: Database) -> None:
        self._database, self._brake = database, brakes.Brake(database)
        self._built: dict[str, tuple[_Stamp, Policy]] = {}
        self._models: set[str] = set()

    async def apply(self, entries: Sequence[Entry]) -> Outcome:
        events = (entry.entry if isinstance(entry, Returned) else entry for entry in entries)
        scored = [event for event in events if isinstance(event, Scored)]
        used = {(e.comment.site, e.assessment.model.version): e.assessment.model for e in scored if e.assessment}
        await self.note(used.values())
        live, erasures = await self._read({each.comment.site for each in scored})
        if erasures and (gone := await erased_authors.among(self._database, [e.comment for e in scored], erasures)):
            entries = [*(Delete(site=site, comment_id=name) for site, name in gone), *entries]
        await self._brake.meet([(site, version, live.of(site).name) for site, version in used])
        outcome = await comments.apply(self._database, entries, live)
        await self._brake.count(outcome.decisions)
        return outcome

    async def policy(self, site: str) -> Policy:
        return (await self.policies([site])).of(site)

    async def policies(self, names: Collection[str]) -> Policies:
        return (await self._read(names))[0]

    async def _read(self, names: Collection[str]) -> tuple[Policies, dict[str, datetime]]:
        """With when each site last erased an author. A site is registered the first time that it is named."""
        if not names:
            return Policies(), {}
        erasures: dict[str, datetime] = {}
        stamps: dict[str, _Stamp] = {}
        live: dict[str, Policy] = {}
        async with self._database.reading() as connection:
            rows = await connection.execute(_STAMPS, {"sites": list(names), "now": datetime.now(UTC)})
            for site, last_erasure, version, section_changes, brake_changes, action, phrase in rows:
                if last_erasure:
                    erasures[site] = last_erasure
                *_, terms = stamps.setdefault(site, (version, section_changes, brake_changes, {}))
                if phrase:
                    terms[action] = (*terms.get(action, ()), phrase)
            for site, stamp in stamps.items():
                built = self._built.get(site)
                if not built or built[0] != stamp:
                    held = frozenset(row.article_id for row in await sections.restricted(connection, [site]))
                    policy = (await policies.live(connection, site)).policy
                    braked = frozenset(row.model for row in await brakes.holding(connection, site, policy.name))
                    policy = replace(policy, watch_terms=stamp[-1], held_articles=held, braked_models=braked)
                    built = self._built[site] = stamp, policy
                live[site] = built[1]
        if unknown := set(names) - set(stamps):
            await self._database.transact(lambda connection: policies.register(connection, unknown))
        return Policies(live), erasures

    async def note(self, some: Iterable[Model]) -> None:
        """Keep the thresholds of bundles that are about to decide."""
        used = {each.version: each for each in some}
        if rows := [(name, msgspec.json.encode(used[name]).decode()) for name in sorted(set(used) - self._models)]:
            await self._database.transact(lambda connection: bulk.upsert(connection, models, rows))
            self._models.update(used)
