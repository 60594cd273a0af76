"""Connections, transactions and migration. SQLite and PostgreSQL differ only here, in `bulk` and in `search_index`."""

import asyncio
import os
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import asyncpg
from sqlalchemy import URL, Connection, Executable, event, exc, func, make_url, select, text
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from mimawari.errors import MimawariError, Outage
from mimawari.places import resource

T = TypeVar("T")

_FAILURES = (exc.DBAPIError, exc.TimeoutError, asyncpg.PostgresError, asyncpg.InterfaceError, OSError)
_LOST_A_RACE = ("23505", "40P01", "40001")  # Unique violation, deadlock, serialisation failure.
_RACES = 20
_POSTGRESQL = (
    # An offset is committed on the word of a commit, whatever the server's default.
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
    # A frozen worker must not hold its comments' locks for ever.
    "SET idle_in_transaction_session_timeout = '20s'",
    # Every query has an index. Without this, a plan made while a table was small scans it as it grows.
    "SET enable_seqscan = off",
    "SET jit = off",
)
_SQLITE = (
    "PRAGMA busy_timeout = 30000",
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = FULL",
    "PRAGMA secure_delete = ON",  # Erased text is overwritten, not left in free pages.
)


class Database:
    """Any failure of the database is raised as `Outage`."""

    def __init__(self, url: str) -> None:
        try:
            parsed = make_url(url)
        except (exc.ArgumentError, ValueError):
            parsed = None
        if (
            parsed is None
            or parsed.get_backend_name() not in ("sqlite", "postgresql", "postgres")
            or (parsed.port or 0) > 65535
        ):
            raise MimawariError("`database_url` must be postgresql://user:password@host/name or sqlite:///path.")
        self._sqlite = parsed.get_backend_name() == "sqlite"
        self._file = Path(parsed.database or "")
        options: dict[str, Any] = {}
        if not self._sqlite:
            # asyncpg reads the URL itself, so libpq's options, such as `sslmode`, work.
            dsn = (
                parsed.set(drivername="postgresql")
                .update_query_dict({"sslmode": _sslmode(parsed)})
                .render_as_string(hide_password=False)
            )
            options = {"dsn": dsn, "timeout": 10, "command_timeout": 60}
        self.is_private = self._sqlite or _is_local(parsed) or _sslmode(parsed) == "verify-full"
        """Whether it is on this machine, or proves its name with a certificate."""
        self.engine = create_async_engine(
            parsed.set(drivername="sqlite+aiosqlite") if self._sqlite else "postgresql+asyncpg://",
            connect_args=options,
            hide_parameters=True,
        )
        self._reader = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        event.listen(self.engine.sync_engine, "connect", self._configure)

    async def transact(self, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        """Run `work` in a transaction that writes. It is run again if it loses a race with another."""
        with _as_outage():
            attempt = 0
            while True:
                attempt += 1
                try:
                    async with self.engine.begin() as connection:
                        if self._sqlite:  # It has no row locks: the one write lock is taken before reading.
                            await connection.exec_driver_sql("BEGIN IMMEDIATE")
                        return await work(connection)
                except _FAILURES as error:
                    if _state(error) not in _LOST_A_RACE or attempt == _RACES:
                        raise

    async def write(self, statement: Executable) -> None:
        await self.transact(lambda connection: connection.execute(statement))

    async def read(self, query: Executable) -> Sequence[Any]:
        async with self.reading() as connection:
            return (await connection.execute(query)).all()

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[AsyncConnection]:
        """One connection for several queries, each of which sees what is committed by then."""
        with _as_outage():
            async with self._reader.connect() as connection:
                yield connection

    async def ping(self) -> None:
        try:
            async with asyncio.timeout(5):
                await self.read(select(1))
        except TimeoutError:
            raise Outage("the database gave no answer in 5 s") from None

    async def schema(self) -> tuple[str | None, list[str]]:
        """The migration that it is at, and all that there are, oldest first. Changes nothing."""
        from alembic.runtime.migration import MigrationContext
        from alembic.script import ScriptDirectory

        known = [each.revision for each in ScriptDirectory(resource("migrations")).walk_revisions()][::-1]
        if self._sqlite and not self._file.exists():
            return None, known
        async with self.reading() as connection:
            return await connection.run_sync(
                lambda sync: MigrationContext.configure(sync).get_current_revision()
            ), known

    async def scrub(self) -> None:
        """After an erasure: SQLite's log holds the old pages until it is emptied."""
        if self._sqlite:
            await self.read(text("PRAGMA wal_checkpoint(TRUNCATE)"))

    async def migrate(self) -> None:
        """Bring the schema up to date. Safe when many processes or tasks start at once."""
        if self._sqlite:
            from filelock import AsyncFileLock

            with _as_outage():
                self._file.parent.mkdir(parents=True, exist_ok=True)
                # Comments are private, and SQLite gives its side files this file's mode.
                self._file.touch(0o600)
            async with AsyncFileLock(f"{self._file}.lock"):  # The first switch to WAL does not wait its turn.
                await self.transact(lambda connection: connection.run_sync(_upgrade))
        else:
            await self.transact(lambda connection: connection.run_sync(_upgrade))

    async def close(self) -> None:
        await self.engine.dispose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _configure(self, connection: Any, _: object) -> None:
        if self._sqlite:
            for pragma in _SQLITE:
                connection.cursor().execute(pragma)
        else:
            connection.run_async(lambda driver: driver.execute(";".join(_POSTGRESQL)))


async def alone(connection: AsyncConnection, job: str) -> bool:
    """Whether this transaction has `job` to itself until it ends. On SQLite, each has everything to itself."""
    if connection.dialect.name == "sqlite":
        return True
    return bool(await connection.scalar(select(func.pg_try_advisory_xact_lock(func.hashtext(f"mimawari {job}")))))


def _is_local(url: URL) -> bool:
    return bool(re.fullmatch(r"/.*|localhost|::1|127(\.\d+){3}", url.host or str(url.query.get("host", "/"))))


def _sslmode(url: URL) -> str:
    """libpq's default would give a password in the clear to a server that offers no TLS."""
    usual = os.environ.get("PGSSLMODE") or ("prefer" if _is_local(url) else "require")
    return str(url.query.get("sslmode", usual))


def _upgrade(connection: Connection) -> None:
    from alembic import command, util
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('mimawari migrations'))")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(resource("migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except util.CommandError as error:
        raise MimawariError(f"The database is from a newer Mimawari ({error}). Upgrade this one.") from error


def _state(error: BaseException) -> str:
    cause = getattr(error, "orig", error)
    return str(getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", ""))


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        cause, state = getattr(error, "orig", error), _state(error)
        # A server's message about data (classes 22 and 23) can quote the row.
        detail = "" if state[:2] in ("22", "23") else str(cause).partition("\n")[0]
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise Outage(
                f"the database has a certificate that is refused: {cause.verify_message.rstrip('.')}. In "
                "`database_url`, set `sslrootcert` to its issuer's certificate, and the host to a name that it holds."
            ) from None
        if "rejected SSL upgrade" in detail:
            detail = "It offers no TLS. Turn that on, or add ?sslmode=disable to `database_url` to do without."
        raise Outage(f"the database: {type(cause).__name__} {state} {detail}".strip()) from None
