"""The transparency report, for a key."""

from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from mimawari.policy.site import Language
from mimawari.web import transparency
from mimawari.web.api.call import Caller
from mimawari.web.api.spec import takes

router = APIRouter(tags=["Reasons and reports"])


@router.get("/v1/transparency", openapi_extra=takes(None, "text/html", "text/csv"))
async def get_transparency_report(
    call: Caller,
    first: Annotated[date, Query(alias="from")],
    last: Annotated[date, Query(alias="to", description="Inclusive. Days are in the server's `time_zone`.")],
    format: Literal["html", "csv"] = "html",
    language: Language = "ja",
) -> Response:
    """Posts, removals, reports, appeals, reversals and time to action in a period."""
    return await transparency.answer(call.station, call.site, first, last, format, language)
