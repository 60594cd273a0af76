"""A connection to each Triton that the addresses stand for just now.

gRPC's own round robin would not do. It looks a name up again only when a connection breaks, so it misses replicas that
are added, and it cannot send a request that one replica failed to a different one.
"""

import asyncio
import socket
import time
from collections.abc import Awaitable, Coroutine
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import grpc
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException

from mimawari.errors import MimawariError, Outage

T = TypeVar("T")

LOOK_UP_EVERY = 5.0
ANSWERS_WITHIN = 4.0
"""For a call that asks only whether the server is there."""
_LEAST_REST = 1.0
_CHANNEL = [
    ("grpc.max_send_message_length", 2**26),
    ("grpc.max_receive_message_length", 2**26),
    # gRPC's own ceiling is two minutes, which would go on long after a restart had ended.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    # A proxy named in the environment is for downloads, and must not see comments.
    ("grpc.enable_http_proxy", 0),
]


class Replica:
    def __init__(self, name: str, address: str, credentials: Any) -> None:
        self.name, self.address = name, address
        # The certificate must hold the name, not the address that it stands for.
        options = [*_CHANNEL, ("grpc.default_authority", name)]
        self.client = InferenceServerClient(address, creds=credentials, channel_args=options)
        self.resting, self.calls, self.called_at = False, 0, 0.0

    async def call(self, request: Awaitable[T], impatient: bool) -> T:
        """An `impatient` call gives up on a server that is frozen or gone without a word. A slow one is waited for."""
        self.calls, self.called_at = self.calls + 1, time.monotonic()
        answer = asyncio.ensure_future(request)
        try:
            while impatient and not (await asyncio.wait([answer], timeout=ANSWERS_WITHIN / 2))[0]:
                if not await self.is_there() and not answer.done():
                    raise InferenceServerException("it has stopped answering", "StatusCode.UNAVAILABLE")
            return await answer
        finally:
            self.calls -= 1
            answer.cancel()

    async def is_there(self) -> bool:
        try:
            return bool(await self.client.is_server_live(client_timeout=ANSWERS_WITHIN))
        except InferenceServerException:
            return False


class Replicas:
    def __init__(self, addresses: str, tls: bool, ca: Path | None) -> None:
        self._names = {name: _split(name) for name in map(str.strip, addresses.split(","))}
        self._credentials = grpc.ssl_channel_credentials(ca.read_bytes() if ca else None) if tls else None
        self._known: dict[str, dict[str, Replica]] = {name: {} for name in self._names}
        self._looked_up_at, self._chores = 0.0, set[asyncio.Task[None]]()
        self.unresolved: dict[str, str] = {}
        """Why each name that could not be looked up could not."""

    async def in_turn(self) -> list[Replica]:
        """All of them: the least busy first, then the longest unused, and those that rest last."""
        if not any(self._known.values()):
            await self._look_up()
        elif time.monotonic() - self._looked_up_at > LOOK_UP_EVERY:
            self._looked_up_at = time.monotonic()
            self._start(self._look_up())  # A slow name server must not hold up scoring.
        if not (replicas := self._all()):
            raise Outage(" ".join(self.unresolved.values()))
        return sorted(replicas, key=lambda each: (each.resting, each.calls, each.called_at))

    def rest(self, replica: Replica) -> None:
        """Make it the last choice until it answers again."""
        if not replica.resting:
            replica.resting = True
            self._start(self._wake(replica))

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await asyncio.gather(*(each.client.close() for each in self._all()))

    def _all(self) -> list[Replica]:
        return [replica for its in self._known.values() for replica in its.values()]

    def _start(self, chore: Coroutine[Any, Any, None]) -> None:
        self._chores.add(task := asyncio.create_task(chore))
        task.add_done_callback(self._chores.discard)

    async def _look_up(self) -> None:
        """A name that cannot be looked up keeps the replicas that it had."""
        for name, (host, port) in self._names.items():
            try:
                found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
            except (OSError, UnicodeError) as error:
                self.unresolved[name] = f"Triton at {name} cannot be looked up: {error}. Check `triton`."
                continue
            self.unresolved.pop(name, None)
            its = self._known[name]
            addresses = [("[{}]:{}" if family == socket.AF_INET6 else "{}:{}").format(*to) for family, *_, to in found]
            for address in its.keys() - addresses:
                self._start(_retire(its.pop(address)))
            its |= {address: Replica(name, address, self._credentials) for address in set(addresses) - its.keys()}
        self._looked_up_at = time.monotonic()

    async def _wake(self, replica: Replica) -> None:
        while replica.resting:
            await asyncio.sleep(_LEAST_REST)
            replica.resting = replica in self._all() and not await replica.is_there()


async def _retire(replica: Replica) -> None:
    try:
        while replica.calls:
            await asyncio.sleep(_LEAST_REST)
    finally:
        await replica.client.close()


def _split(name: str) -> tuple[str, int]:
    try:
        if (parts := urlsplit(f"//{name}")).hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise MimawariError(f"`triton` must be host:port, or several separated by commas, and not {name!r}.")
