"""One's own preferences, password and sessions."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from mimawari.access import accounts
from mimawari.access.sessions import digest
from mimawari.access.staff import Theme
from mimawari.errors import Rebuff
from mimawari.policy.site import Language
from mimawari.web.console.sign_in import enter
from mimawari.web.console.visit import Reviewer, see

router = APIRouter(prefix="/account")


@router.get("")
async def account(visit: Reviewer, saved: bool = False) -> Response:
    sessions = await visit.station.sessions.of(visit.staff.name)
    return visit.page("account", sessions=sessions, this=digest(visit.secret), saved=saved)


@router.post("/preferences")
async def prefer(
    visit: Reviewer,
    language: Annotated[Language | None, Form()] = None,
    theme: Annotated[Theme | None, Form()] = None,
    blur: Annotated[bool, Form()] = False,
    next: Annotated[str, Form()] = "/account?saved=1",
) -> Response:
    await accounts.prefer(visit.database, visit.staff.name, language, theme, blur)
    return see(next)


@router.post("/password")
async def change_password(
    visit: Reviewer, current: Annotated[str, Form()], new: Annotated[str, Form()], again: Annotated[str, Form()]
) -> Response:
    if new != again:
        raise Rebuff("新しいパスワードが一致しません。", "The two new passwords differ.")
    token = await visit.station.sessions.by_password(visit.staff.name, current, visit.address, new)
    return enter(visit, token, "/account?saved=1")


@router.post("/sign-out-elsewhere")
async def sign_out_elsewhere(visit: Reviewer) -> Response:
    await visit.station.sessions.end(visit.staff.name, visit.secret, others=True)
    return see("/account", saved=1)
