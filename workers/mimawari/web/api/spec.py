"""The OpenAPI document: FastAPI's account of the parameters, and msgspec's of the bodies."""

from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi import APIRouter
from fastapi.openapi.utils import get_openapi

from mimawari.events.decode import FIELDS
from mimawari.events.schemas import widen
from mimawari.web.api import errors

_BODIES: list[tuple[Any, tuple[Any, ...]]] = []
_FAILURES = {
    "400": "The request is wrong. The message names the field.",
    "401": "The key is missing, wrong or revoked.",
    "403": "The key does not allow this.",
    "404": "There is no such thing.",
    "413": "The request is over a limit.",
    "429": "The key is over its rate. See `Retry-After`.",
    "503": "Scoring or the database is unavailable. Try again.",
}
_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "query": {"type": "apiKey", "in": "query", "name": "key"},
}


def takes(body: Any, *answers: Any) -> dict[str, int]:
    """For a route's `openapi_extra`: the type that it reads, and the type or the media types that it answers with."""
    _BODIES.append((body, answers))
    return {"x-bodies": len(_BODIES) - 1}


def document(routers: Sequence[APIRouter]) -> dict[str, Any]:
    routes = [route for router in routers for route in router.routes]
    spec = get_openapi(title="Mimawari", version="1", routes=routes)
    shapes = errors.Error, errors.GoogleError, errors.OpenAIError
    kinds = [*shapes, *(e for body, answers in _BODIES for e in (body, *answers) if e and not isinstance(e, str))]
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")

    def content(kind: Any) -> dict[str, Any]:
        if isinstance(kind, str):
            return {kind: {"schema": {"type": "string"}}}
        return {"application/json": {"schema": schemas[kinds.index(kind)]}}

    for path, operations in spec["paths"].items():
        for operation in operations.values():
            body, answers = _BODIES[operation.pop("x-bodies")]
            if body:
                operation["requestBody"] = {"required": True, "content": content(body)}
            good = {"content": {k: v for each in answers for k, v in content(each).items()}} if answers[0] else {}
            operation["responses"] = {"200" if good else "204": {"description": "Done."} | good} | {
                status: {"description": text, "content": content(errors.shape_of(path))}
                for status, text in _FAILURES.items()
            }
    for tag in FIELDS:  # The key says which site.
        components[tag.capitalize()]["required"].remove("site")
    spec["components"] = {"schemas": widen(components), "securitySchemes": _SCHEMES}
    return spec | {"security": [{name: []} for name in _SCHEMES]}
