"""Accounts and their roles. An account is never deleted, since verdicts and the audit log name it."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.access import passwords
from mimawari.access.staff import Role, Staff, Theme
from mimawari.errors import Rebuff
from mimawari.policy.site import Language
from mimawari.store import audit, bulk, policies
from mimawari.store.audit import EVERY_SITE, OPERATOR
from mimawari.store.database import Database
from mimawari.store.tables import accounts, audit_log, roles, sessions

LONGEST_NAME = 200


def normal_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


class Roster:
    """Changes that an admin makes, or with no `admin` the operator at a command line.

    An admin of one site must gain nothing on another. So only one who is admin wherever an account has a role may
    reset it, sign it out, or bring it to a further site.
    """

    def __init__(self, database: Database, admin: Staff | None = None) -> None:
        self._database, self._admin, self._actor = database, admin, admin.name if admin else OPERATOR
        self._issuer = admin.name if admin else None

    async def add(self, name: str, site: str, role: Role, *, oidc: bool = False) -> str | None:
        """Gives the new account's password, unless it signs in through OIDC."""
        name = normal_name(name)
        if not 0 < len(name) <= LONGEST_NAME or not name.isprintable() or name.startswith("("):
            raise Rebuff(
                f"名前は「(」で始まらない 1〜{LONGEST_NAME} 文字にしてください。",
                f'A name needs 1 to {LONGEST_NAME} printable characters, and does not start with "(".',
            )
        password = None if oidc else passwords.generate()
        stored = password and await passwords.hashed(password)

        async def work(connection: AsyncConnection) -> None:
            adding = bulk.insertion(connection, accounts).values(
                name=name, password_hash=stored, issued_by=stored and self._issuer, blur=False
            )
            if not await connection.scalar(adding.on_conflict_do_nothing().returning(accounts.c.name)):
                raise Rebuff(f"「{name}」はすでに使われています。", f"The name {name} is taken.")
            await self._set_role(connection, name, site, role)

        await self._database.transact(work)
        return password

    async def grant(self, name: str, site: str, role: Role | None) -> None:
        """None takes the role away. An account left with no role is signed out, and cannot sign in."""
        name = normal_name(name)

        async def work(connection: AsyncConnection) -> None:
            held = await self._roles(connection, name)
            if site not in held:
                self._govern(held or await _last_site(connection, name))
                issuer = await connection.scalar(select(accounts.c.issued_by).filter_by(name=name))
                if role and issuer not in (None, self._issuer):
                    raise Rebuff(
                        f"パスワードを {issuer} も知っています。本人が変更するか、リセットしてください。",
                        f"{issuer} still knows that account's password. Have its owner change it, or reset it.",
                    )
            if self._admin and name == self._admin.name:
                raise Rebuff("自分の役割は変更できません。", "You cannot change your own role.")
            await self._set_role(connection, name, site, role)
            if not role and set(held) <= {site}:
                await _end_sessions(connection, name)

        await self._database.transact(work)

    async def reset(self, name: str) -> str | None:
        """Sign the account out, and give it a new password. One that uses OIDC is bound anew at its next sign-in."""
        name, password = normal_name(name), passwords.generate()
        stored = await passwords.hashed(password)

        async def work(connection: AsyncConnection) -> bool:
            await self._sign_out(connection, name, "account_reset")
            account = update(accounts).filter_by(name=name)
            await connection.execute(account.values(oidc_subject=None))
            renewing = account.where(accounts.c.password_hash.is_not(None)).values(
                password_hash=stored, issued_by=self._issuer
            )
            return bool(await connection.scalar(renewing.returning(accounts.c.name)))

        return password if await self._database.transact(work) else None

    async def sign_out(self, name: str) -> None:
        await self._database.transact(
            lambda connection: self._sign_out(connection, normal_name(name), "sessions_revoked")
        )

    async def members(self, site: str | None = None) -> Sequence[Any]:
        used = select(func.max(sessions.c.used_at)).where(sessions.c.account == accounts.c.name).scalar_subquery()
        oidc = accounts.c.password_hash.is_(None).label("oidc")
        query = select(accounts.c.name, roles.c.site, roles.c.role, oidc, used.label("used_at"))
        query = query.join(roles, roles.c.account == accounts.c.name).order_by(accounts.c.name, roles.c.site)
        return await self._database.read(query if site is None else query.where(roles.c.site.in_([site, EVERY_SITE])))

    async def _sign_out(self, connection: AsyncConnection, name: str, act: str) -> None:
        held = await self._roles(connection, name)
        self._govern(held)
        await _end_sessions(connection, name)
        for site in held:
            await audit.record(connection, site, self._actor, act, name)

    async def _roles(self, connection: AsyncConnection, name: str) -> list[str]:
        if not await connection.scalar(select(accounts.c.name).filter_by(name=name).with_for_update()):
            raise Rebuff(f"「{name}」というアカウントはありません。", f"There is no account named {name}.")
        return list(await connection.scalars(select(roles.c.site).filter_by(account=name)))

    def _govern(self, held: Sequence[str]) -> None:
        if self._admin and not all(self._admin.may("admin", site) for site in held or [EVERY_SITE]):
            raise Rebuff(
                "このアカウントはあなたの管理するサイトだけのものではありません。全サイトの管理者に依頼してください。",
                "That account does not belong to your sites alone. Ask an admin of every site.",
            )

    async def _set_role(self, connection: AsyncConnection, name: str, site: str, role: Role | None) -> None:
        if self._admin:
            self._admin.require("admin", site)
        if role:
            await policies.register(connection, {site} - {EVERY_SITE})
            await bulk.upsert(connection, roles, [(name, site, role)], ["role"])
        else:
            await connection.execute(delete(roles).filter_by(account=name, site=site))
        await audit.record(connection, site, self._actor, "role_granted" if role else "role_removed", name, role=role)


async def prefer(database: Database, name: str, language: Language | None, theme: Theme | None, blur: bool) -> None:
    await database.write(update(accounts).filter_by(name=name).values(language=language, theme=theme, blur=blur))


async def _last_site(connection: AsyncConnection, name: str) -> list[str]:
    """Whose admin may bring back an account that has no role left."""
    removals = select(audit_log.c.site).filter_by(subject=name, act="role_removed")
    return list(await connection.scalars(removals.order_by(audit_log.c.id.desc()).limit(1)))


async def _end_sessions(connection: AsyncConnection, name: str) -> None:
    await connection.execute(delete(sessions).filter_by(account=name))
