"""Signing in and out. A session is a random token, of which the database keeps only a digest."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.access import passwords, throttle
from mimawari.access.accounts import normal_name
from mimawari.access.staff import ROLES, Role, Staff
from mimawari.errors import Rebuff
from mimawari.events.reserved import RESERVED_SITES
from mimawari.settings import Settings
from mimawari.store import audit
from mimawari.store.audit import EVERY_SITE
from mimawari.store.database import Database
from mimawari.store.tables import accounts, roles, sessions, sites, throttles

_USE_NOTED_EVERY = timedelta(seconds=60)
_SESSION = (
    select(accounts, sessions.c.created_at, sessions.c.used_at, roles.c.site, roles.c.role, sites.c.site.label("each"))
    .select_from(sessions)
    .join(accounts, accounts.c.name == sessions.c.account)
    .join(roles, roles.c.account == sessions.c.account)
    .outerjoin(sites, (roles.c.site == EVERY_SITE) & sites.c.site.not_in(RESERVED_SITES))
    .where(sessions.c.digest == bindparam("digest"))
)
_HAS_A_ROLE = select(roles).where(roles.c.account == accounts.c.name).exists()


class Denied(Rebuff):
    """The same for an unknown name as for a wrong password."""

    def __init__(self) -> None:
        super().__init__("名前またはパスワードが違います。", "The name or the password is wrong.")


class Sessions:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._lasts, self._idle = timedelta(seconds=settings.sign_in_lasts), timedelta(seconds=settings.sign_in_idle)

    async def by_password(self, name: str, password: str, address: str, new_password: str | None = None) -> str:
        """Gives a new session's token. Changing to `new_password` ends every other session."""
        name = normal_name(name)
        await throttle.attempt(self._database, name, address)
        account = select(accounts.c.password_hash).where(accounts.c.name == name, _HAS_A_ROLE)
        stored = next((row.password_hash for row in await self._database.read(account)), None)
        if not await passwords.matches(stored, password):
            if stored:  # An unknown name may be someone's password, typed in the wrong field.
                await self._database.transact(lambda c: audit.record(c, EVERY_SITE, name, "sign_in_failed"))
            raise Denied
        await self._database.transact(lambda connection: throttle.succeeded(connection, name, address))
        renewed = None if new_password is None else await passwords.hashed(new_password)

        async def work(connection: AsyncConnection) -> str:
            if await connection.scalar(account.with_for_update(of=accounts)) != stored:  # It was reset meanwhile.
                raise Denied
            if renewed:
                await connection.execute(
                    update(accounts).filter_by(name=name).values(password_hash=renewed, issued_by=None)
                )
                await connection.execute(delete(sessions).filter_by(account=name))
            return await _open(connection, name, "password_changed" if renewed else "signed_in")

        return await self._database.transact(work)

    async def by_oidc(self, name: str, subject: str) -> str:
        """The first sign-in binds the account to its subject, so a name that passes to someone else opens nothing."""
        name, column = normal_name(name), accounts.c

        async def work(connection: AsyncConnection) -> str:
            theirs = column.oidc_subject.is_(None) | (column.oidc_subject == subject)
            binding = update(accounts).where(column.name == name, column.password_hash.is_(None), theirs, _HAS_A_ROLE)
            if not await connection.scalar(binding.values(oidc_subject=subject).returning(column.name)):
                raise Rebuff(
                    f"「{name}」にはシングルサインオンのアカウントがありません。管理者に依頼してください。",
                    f"{name} has no account here for single sign-on. Ask an admin for one.",
                )
            return await _open(connection, name, "signed_in")

        return await self._database.transact(work)

    async def staff(self, token: str) -> Staff | None:
        """Read on each request, so a revoked session or role ends at once."""
        now, key = datetime.now(UTC), digest(token)
        async with self._database.reading() as connection:
            rows = (await connection.execute(_SESSION, {"digest": key})).all()
        if not rows or now - (first := rows[0]).created_at > self._lasts or now - first.used_at > self._idle:
            return None
        if now - first.used_at > min(_USE_NOTED_EVERY, self._idle / 10):
            await self._database.write(update(sessions).filter_by(digest=key).values(used_at=now))
        held: dict[str, Role] = {}
        for row in sorted(rows, key=lambda row: ROLES.index(row.role)):
            held |= dict.fromkeys({row.site, row.each or row.site}, row.role)
        return Staff(first.name, held, first.password_hash is not None, first.language, first.theme, first.blur)

    async def of(self, name: str) -> Sequence[Any]:
        current = select(sessions).filter_by(account=name).where(~self._is_over())
        return await self._database.read(current.order_by(sessions.c.created_at.desc()))

    async def end(self, name: str, token: str, *, others: bool = False) -> None:
        """End this session, or all the account's `others`."""

        async def work(connection: AsyncConnection) -> None:
            this = sessions.c.digest == digest(token)
            await connection.execute(delete(sessions).filter_by(account=name).where(~this if others else this))
            await audit.record(connection, EVERY_SITE, name, "sessions_revoked" if others else "signed_out")

        await self._database.transact(work)

    async def forget_expired(self) -> None:
        await self._database.write(delete(sessions).where(self._is_over()))
        await self._database.write(delete(throttles).where(throttles.c.until < datetime.now(UTC)))

    def _is_over(self) -> Any:
        now = datetime.now(UTC)
        return (sessions.c.created_at < now - self._lasts) | (sessions.c.used_at < now - self._idle)


def digest(token: str) -> bytes:
    return sha256(token.encode()).digest()


async def _open(connection: AsyncConnection, name: str, act: str) -> str:
    token, now = secrets.token_urlsafe(32), datetime.now(UTC)
    await connection.execute(sessions.insert().values(digest=digest(token), account=name, created_at=now, used_at=now))
    await audit.record(connection, EVERY_SITE, name, act)
    return token
