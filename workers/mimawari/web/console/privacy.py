"""Retention, erasure and legal holds, for a site's admin."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from mimawari.events.inbound import MAX_ID
from mimawari.privacy import erasure, holds, retention
from mimawari.web.console.visit import Admin, see

router = APIRouter(prefix="/privacy")

Name = Annotated[str, Form(min_length=1, max_length=MAX_ID)]
Sure = Annotated[Literal["on"], Form()]


@router.get("")
async def page(visit: Admin, id: str = "", erased: int | None = None) -> Response:
    days, held = await retention.days_kept(visit.database, visit.site), await holds.listed(visit.database, visit.site)
    return visit.page("privacy", days=days, holds=held, id=id, erased=erased)


@router.post("/retention")
async def keep_for(
    visit: Admin, sure: Sure, days: Annotated[int | None, Form(ge=1, le=retention.MOST_DAYS)] = None
) -> Response:
    await retention.keep_for(visit.database, visit.site, days, visit.staff.name)
    return see("/privacy", site=visit.site)


@router.post("/erase")
async def erase(visit: Admin, what: Annotated[Literal["comment", "author"], Form()], id: Name, sure: Sure) -> Response:
    erasing = erasure.erase_author if what == "author" else erasure.erase_comment
    return see("/privacy", site=visit.site, erased=await erasing(visit.database, visit.site, id, visit.staff.name))


@router.post("/holds")
async def place(visit: Admin, id: Name, reference: Name) -> Response:
    await holds.place(visit.database, visit.site, id, reference, visit.staff.name)
    return see("/privacy", site=visit.site)


@router.post("/holds/read")
async def read(visit: Admin, id: Name) -> Response:
    hold, texts = await holds.read(visit.database, visit.site, id, visit.staff.name)
    return visit.page("hold", hold=hold, texts=texts)


@router.post("/holds/release")
async def release(visit: Admin, id: Name, sure: Sure) -> Response:
    await holds.release(visit.database, visit.site, id, visit.staff.name)
    return see("/privacy", site=visit.site)
