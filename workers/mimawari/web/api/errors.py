"""Each failure as JSON, in the shape that the route's clients expect."""

from http import HTTPStatus
from typing import Annotated, Any

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from mimawari.errors import Outage, Rebuff
from mimawari.events.text import storable
from mimawari.logs import logger

log = logger(__name__)

_GOOGLE_STATUS = {
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    405: "UNIMPLEMENTED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
_OPENAI_TYPE = {429: "rate_limit_error", 503: "server_error"}
_LONGEST_MESSAGE = 400


class Refused(Exception):
    def __init__(
        self, status: int, message: str, field: str | None = None, *, kind: str | None = None, retry: int | None = None
    ) -> None:
        """`kind` is the cause as Google names it, and `retry` is in seconds."""
        self.status, self.field, self.kind, self.retry = status, field and storable(field), kind, retry
        self.message = storable(message)[:_LONGEST_MESSAGE]


class Fault(Struct):
    code: int
    message: str
    field: Annotated[str | None, Meta(description="What is missing or wrong in the request.")]


class Error(Struct):
    error: Fault


class GoogleFault(Struct, omit_defaults=True):
    code: int
    message: str
    status: str
    details: list[dict[str, str]] = []


class GoogleError(Struct):
    error: GoogleFault


class OpenAIFault(Struct):
    message: str
    type: str
    param: str | None
    code: str | None


class OpenAIError(Struct):
    error: OpenAIFault


ANSWERED = (Refused, Rebuff, Outage, RequestValidationError, HTTPException, ClientDisconnect)


def is_api(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/v1/", "/v1alpha1/", "/$discovery/")))


def shape_of(path: str) -> type[Error | GoogleError | OpenAIError]:
    return OpenAIError if path == "/v1/moderations" else Error if path.startswith("/v1/") else GoogleError


def json(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


async def answer(request: Request, error: Exception) -> Response:
    refused, shape = _as_refusal(error), shape_of(request.scope["path"])
    if shape is GoogleError:
        response = _as_google(refused)
    elif shape is OpenAIError:
        kind, code = (
            _OPENAI_TYPE.get(refused.status, "invalid_request_error"),
            {401: "invalid_api_key"}.get(refused.status),
        )
        response = json(OpenAIError(OpenAIFault(refused.message, kind, refused.field, code)), refused.status)
    else:
        response = json(Error(Fault(refused.status, refused.message, refused.field)), refused.status)
    response.headers.update(getattr(error, "headers", None) or {})
    if refused.retry:
        response.headers["retry-after"] = str(refused.retry)
    if response.status_code == HTTPStatus.UNAUTHORIZED:
        response.headers["www-authenticate"] = "Bearer"
    if response.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        response.headers["connection"] = "close"  # Or the server would read the rest, to reach the next request.
    return response


def _as_refusal(error: Exception) -> Refused:
    match error:
        case Refused():
            return error
        case Outage():
            log.warning("request_failed", cause=str(error))
            return Refused(503, "Scoring or the database is unavailable. Nothing is acknowledged: try again.", retry=1)
        case RequestValidationError():
            first = error.errors()[0]
            return Refused(400, f"`{first['loc'][-1]}`: {first['msg']}.", str(first["loc"][-1]))
        case HTTPException():
            return Refused(error.status_code, f"{error.detail}. /docs lists the routes.")
        case _:
            return Refused(400, str(error))


def _as_google(refused: Refused) -> Response:
    """Google answers a missing key with 403, and a wrong one with 400."""
    status, details = refused.status, []
    if refused.kind == "API_KEY_INVALID":
        status = 400
        details = [
            {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": refused.kind, "domain": "googleapis.com"}
        ]
    elif status == HTTPStatus.UNAUTHORIZED:
        status = 403
    elif status == HTTPStatus.BAD_REQUEST:
        kind = refused.kind or "INVALID_REQUEST"
        details = [{"@type": "type.googleapis.com/google.commentanalyzer.v1alpha1.Error", "errorType": kind}]
    name = _GOOGLE_STATUS.get(status, "INVALID_ARGUMENT")
    return json(GoogleError(GoogleFault(status, refused.message, name, details)), status)
