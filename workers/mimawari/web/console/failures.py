"""Each kind of failure, as a page that names the cause."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from mimawari.access.sessions import Denied
from mimawari.access.staff import Forbidden
from mimawari.access.throttle import Throttled
from mimawari.errors import Outage, Rebuff
from mimawari.logs import logger
from mimawari.policy.verdict import Conflict
from mimawari.web.console.visit import Forged, SignedOut, Visitor, see

log = logger(__name__)

ANSWERED = (SignedOut, Rebuff, Outage, RequestValidationError, HTTPException)
_STATUS: dict[type[Exception], int] = {Denied: 401, Forbidden: 403, Forged: 403, Conflict: 409, Throttled: 429}


def status_of(rebuff: Rebuff) -> int:
    return _STATUS.get(type(rebuff), 400)


async def answer(request: Request, error: Exception) -> Response:
    visitor: Visitor = getattr(request.state, "visit", None) or Visitor(request)
    t = visitor.t
    match error:
        case Rebuff():
            status, message = status_of(error), t(error.ja, error.en)
        case Outage():
            log.warning("request_failed", cause=str(error))
            status, message = (
                503,
                t(
                    "いまデータベースに接続できません。少し待ってからお試しください。",
                    "The database cannot be reached just now. Try again shortly.",
                ),
            )
        case RequestValidationError():
            fields = ", ".join(sorted({str(each["loc"][-1]) for each in error.errors()}))
            status, message = 400, t(f"入力が正しくありません: {fields}", f"This is missing or wrong: {fields}")
        case HTTPException(status_code=404):
            status, message = 404, t("ページが見つかりません。", "There is no such page.")
        case HTTPException():
            status, message = error.status_code, error.detail
        case _:
            return see("/sign-in", next=visitor.here.removesuffix("/"))
    return visitor.page("failure", status, message=message)
