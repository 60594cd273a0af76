"""One call to the API: whose key it has, and its body, which is read only after that."""

import re
from collections.abc import Callable
from math import ceil
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, Request

from mimawari.access.keys import Key
from mimawari.events.decode import Refusal, parse
from mimawari.events.inbound import MAX_EVENT_BYTES
from mimawari.events.text import storable
from mimawari.policy.site import Language, Policy
from mimawari.scoring.passages import is_latin
from mimawari.web.api.errors import Refused
from mimawari.web.station import station_of

T = TypeVar("T")

_DEEPEST = 20
_AT, _NAMED = re.compile(r"at `\$\.?([^`]*)`$"), re.compile(r"^(?:Object [a-z ]+ field )?`(\w+)`")


class Call:
    def __init__(self, request: Request, key: Key) -> None:
        self.request, self.key, self.site = request, key, key.site
        self.station = station_of(request)
        self.database = self.station.database

    async def policy(self) -> Policy:
        return await self.station.policy_of(self.site)

    async def text(self, limit: int = MAX_EVENT_BYTES) -> str:
        too_large, body = Refused(413, f"The body is over the limit of {limit:,} bytes.", "body"), bytearray()
        if int(self.request.headers.get("content-length", 0)) > limit:
            raise too_large
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
        try:
            return body.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Refused(400, "The body is not UTF-8.", "body") from None

    async def read(self, kind: type[T], rename: Callable[[str], str] = str) -> T:
        """A JSON object, in which null is the same as absent."""
        if isinstance(fields := parse(await self.text()), Refusal):
            raise Refused(400, f"The body is {fields.detail}.", "body")
        try:
            return msgspec.convert(_tidy(fields, rename, _DEEPEST), kind, strict=False)
        except msgspec.ValidationError as error:
            raise Refused(400, f"{error}.", field_in(str(error))) from None


def field_in(message: str) -> str | None:
    """The path that a message of msgspec's or of `decode`'s is about."""
    return ".".join(found[1] for each in (_AT, _NAMED) if (found := each.search(message)) and found[1]) or None


def language_of(text: str) -> Language:
    return "en" if is_latin(text) else "ja"


def _tidy(value: Any, rename: Callable[[str], str], depth: int) -> Any:
    if not depth:
        raise Refused(400, "The body is nested too deeply.", "body")
    if isinstance(value, dict):
        return {rename(storable(k)): _tidy(each, rename, depth - 1) for k, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_tidy(each, rename, depth - 1) for each in value]
    return storable(value) if isinstance(value, str) else value


async def _admit(request: Request) -> Call:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    given = request.query_params.get("key") or request.headers.get("x-goog-api-key")
    if not (given := given or (bearer if scheme.lower() == "bearer" else "")):
        raise Refused(401, "Send an API key, as `Authorization: Bearer KEY`. `mimawari keys create` makes one.")
    station = station_of(request)
    if not (key := await station.key_of(given.strip())):
        raise Refused(401, "API key not valid. Please pass a valid API key.", kind="API_KEY_INVALID")
    if wait := station.rates.wait(key):
        raise Refused(429, f"This key may make {key.rate:g} requests a second.", retry=ceil(wait))
    return Call(request, key)


Caller = Annotated[Call, Depends(_admit)]
