"""Every version of each site's policy, and which one is live."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import MimawariError, Rebuff
from mimawari.logs import logger
from mimawari.policy.site import DEFAULT_POLICY, MAX_VERSION, Policies, Policy
from mimawari.store import audit, bulk
from mimawari.store.database import Database
from mimawari.store.tables import policies, sites

log = logger(__name__)
decode = msgspec.json.Decoder(Policy).decode

Origin = Literal["import", "edit", "rollback"]


class Live(NamedTuple):
    policy: Policy
    origin: Origin | None


class Outdated(MimawariError):
    """A file's policy would overwrite one that its author may not have seen."""


async def register(connection: AsyncConnection, names: Collection[str]) -> None:
    await bulk.upsert(connection, sites, [(name, *[None] * (len(sites.c) - 1)) for name in sorted(names)])


async def require(connection: AsyncConnection, site: str) -> None:
    """So that a mistyped site does not look like a deed done."""
    if not await connection.scalar(select(sites.c.site).filter_by(site=site)):
        raise Rebuff(f"「{site}」というサイトはありません。", f"There is no site named {site}.")


async def live(connection: AsyncConnection, site: str) -> Live:
    """Without its watch terms."""
    number = select(sites.c.policy_version).filter_by(site=site).scalar_subquery()
    row = (await connection.execute(select(policies).filter_by(site=site, version=number))).first()
    return Live(decode(row.body), row.origin) if row else Live(DEFAULT_POLICY, None)


async def version(connection: AsyncConnection, site: str, number: int) -> Policy | None:
    body = await connection.scalar(select(policies.c.body).filter_by(site=site, version=number))
    return decode(body) if body else None


async def named(connection: AsyncConnection, site: str, name: str) -> Policy | None:
    """The version that a decision names, unless it is the default."""
    number, _, digest = name.partition("-")
    return await version(connection, site, int(number)) if digest else None


async def versions(database: Database, site: str, limit: int) -> Sequence[Any]:
    return await database.read(select(policies).filter_by(site=site).order_by(policies.c.version.desc()).limit(limit))


async def export(database: Database) -> Policies:
    rows = await database.read(
        select(policies).join(sites, (sites.c.site == policies.c.site) & (sites.c.policy_version == policies.c.version))
    )
    return Policies({row.site: decode(row.body) for row in sorted(rows)})


def unchanged(now_live: Policy, seen: str) -> Policy:
    """The live policy, if it is still the one that its editor saw."""
    if now_live.name != seen:
        raise Rebuff(
            f"その間にポリシーが {now_live.name} に変わっています。最新の版から編集し直してください。",
            f"The policy has become {now_live.name} meanwhile. Start again from that version.",
        )
    return now_live


async def publish(
    connection: AsyncConnection, site: str, policy: Policy, replaces: str, origin: Origin, author: str
) -> Policy:
    """Make `policy` live as the next version, if the one named `replaces` still is."""
    now_live = unchanged((await _lock(connection, site)).policy, replaces)
    if now_live.version == MAX_VERSION:
        raise Rebuff("版の番号が上限に達しています。", "The policy's version is the highest there can be.")
    return await _store(connection, site, replace(policy, version=now_live.version + 1), origin, author)


async def import_policy(connection: AsyncConnection, site: str, policy: Policy, replaces: Collection[str]) -> bool:
    """Whether it became live. One made in the console gives way only if its name is among `replaces`."""
    now_live, origin = await _lock(connection, site)
    if origin and policy == now_live:
        return False
    if origin and policy.version <= now_live.version:
        raise Outdated(
            f"[sites.{site}] has version {policy.version}, and {now_live.name} is live. "
            "Start from `mimawari policy export`, and raise `version`."
        )
    if origin not in (None, "import") and now_live.name not in replaces:
        raise Outdated(
            f"The live policy of {site} was made in the console. See it with `mimawari policy export`, "
            f"and to replace it run `mimawari policy import` with --replace {now_live.name}."
        )
    await _store(connection, site, policy, "import", audit.OPERATOR)
    return True


async def adopt(database: Database, file: Policies) -> None:
    """Import what is new in the policy file, as a role starts. Where the database knows better, it stands."""

    async def work(connection: AsyncConnection) -> None:
        for site, policy in sorted(file.sites.items()):
            try:
                await import_policy(connection, site, policy, ())
            except Outdated as error:
                if policy != await version(connection, site, policy.version):
                    log.warning("policy_file_ignored", cause=str(error))

    await database.transact(work)


async def _lock(connection: AsyncConnection, site: str) -> Live:
    await register(connection, [site])
    await connection.execute(select(sites).filter_by(site=site).with_for_update())
    return await live(connection, site)


async def _store(connection: AsyncConnection, site: str, policy: Policy, origin: Origin, author: str) -> Policy:
    row = site, policy.version, msgspec.json.encode(policy).decode(), origin, author, datetime.now(UTC)
    await bulk.append(connection, policies, [row])
    await connection.execute(update(sites).filter_by(site=site).values(policy_version=policy.version))
    await audit.record(connection, site, author, f"policy_{origin}", policy.name)
    return policy
