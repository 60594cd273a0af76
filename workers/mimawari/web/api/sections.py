"""Held and closed comment sections, for a site that does not read the alert topic."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec import Meta, Struct

from mimawari.events.signals import SectionChange
from mimawari.store import sections
from mimawari.web.api.call import Caller
from mimawari.web.api.errors import json
from mimawari.web.api.spec import takes

router = APIRouter(tags=["Events and decisions"])
_PAGE = 1000


class Sections(Struct):
    sections: list[SectionChange]
    cursor: Annotated[int, Meta(description="Pass it as `after` next time.")]


@router.get("/v1/sections", openapi_extra=takes(None, Sections))
async def follow_sections(call: Caller, after: Annotated[int, Query(ge=0, lt=2**31)] = 0) -> Response:
    """Articles whose section was held, closed or reopened since the cursor, each as it stands now."""
    async with call.database.reading() as connection:
        changes = await sections.changed_after(connection, call.site, after, _PAGE)
    return json(Sections(changes, changes[-1].seq if changes else after))
