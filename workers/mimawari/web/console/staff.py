"""A site's staff, for its admin."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from mimawari.access.accounts import Roster, normal_name
from mimawari.access.staff import Role
from mimawari.web.console.visit import Admin, Visit, see

router = APIRouter(prefix="/staff")

Name = Annotated[str, Form()]


@router.get("")
async def members(visit: Admin) -> Response:
    return await _page(visit)


@router.post("/add")
async def add(
    visit: Admin,
    name: Name,
    role: Annotated[Role, Form()],
    how: Annotated[Literal["password", "oidc", "existing"], Form()] = "password",
) -> Response:
    if how == "existing":
        return await grant(visit, name, role)
    return await _page(visit, name, await _roster(visit).add(name, visit.site, role, oidc=how == "oidc"))


@router.post("/role")
async def grant(visit: Admin, name: Name, role: Annotated[Role | None, Form()] = None) -> Response:
    await _roster(visit).grant(name, visit.site, role)
    return see("/staff", site=visit.site)


@router.post("/reset")
async def reset(visit: Admin, name: Name) -> Response:
    return await _page(visit, name, await _roster(visit).reset(name))


@router.post("/sign-out")
async def sign_out(visit: Admin, name: Name) -> Response:
    await _roster(visit).sign_out(name)
    return see("/staff", site=visit.site)


def _roster(visit: Visit) -> Roster:
    return Roster(visit.database, visit.staff)


async def _page(visit: Visit, name: str = "", password: str | None = None) -> Response:
    return visit.page(
        "staff", members=await _roster(visit).members(visit.site), name=normal_name(name), password=password
    )
