"""Signing in and out."""

import secrets
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Form, HTTPException, Response
from fastapi.responses import RedirectResponse

from mimawari.access.oidc import CALLBACK, Provider
from mimawari.access.throttle import Throttled
from mimawari.errors import Rebuff
from mimawari.patrol import claims
from mimawari.web.console.failures import status_of
from mimawari.web.console.visit import SESSION, VISITOR, Anyone, Reviewer, Visitor, see

router = APIRouter()
_FLOW = "mimawari-oidc"


@router.get("/sign-in")
async def sign_in_page(visitor: Anyone, next: str = "/") -> Response:
    return _form(visitor, next)


@router.post("/sign-in")
async def sign_in(
    visitor: Anyone, name: Annotated[str, Form()] = "", password: Annotated[str, Form()] = "", next: str = "/"
) -> Response:
    try:
        return enter(visitor, await visitor.station.sessions.by_password(name, password, visitor.address), next)
    except Rebuff as rebuff:
        return _form(visitor, next, rebuff, name)


@router.get("/oidc")
async def to_provider(visitor: Anyone, next: str = "/") -> Response:
    url, kept = await _provider(visitor).start()
    response = RedirectResponse(url, 303)
    visitor.set_cookie(response, _FLOW, f"{kept}:{quote(next, safe='')}")
    return response


@router.get(CALLBACK)
async def from_provider(visitor: Anyone) -> Response:
    kept, _, onward = visitor.cookie(_FLOW).partition(":")
    try:
        identity = await _provider(visitor).finish(visitor.request.query_params, kept)
        response = enter(visitor, await visitor.station.sessions.by_oidc(*identity), unquote(onward))
    except Rebuff as rebuff:
        response = _form(visitor, "/", rebuff)
    visitor.set_cookie(response, _FLOW, "")
    return response


@router.post("/sign-out")
async def sign_out(visit: Reviewer) -> Response:
    await claims.give_up(visit.database, visit.staff.name)
    await visit.station.sessions.end(visit.staff.name, visit.secret)
    return enter(visit, "", "/sign-in")


def enter(visitor: Visitor, token: str, onward: str) -> Response:
    response = see(onward)
    visitor.set_cookie(response, SESSION, token)
    return response


def _form(visitor: Visitor, onward: str, rebuff: Rebuff | None = None, name: str = "") -> Response:
    visitor.secret = visitor.secret or secrets.token_urlsafe(32)
    response = visitor.page("sign_in", status_of(rebuff) if rebuff else 200, next=onward, rebuff=rebuff, name=name)
    visitor.set_cookie(response, VISITOR, visitor.secret)
    if isinstance(rebuff, Throttled):
        response.headers["retry-after"] = str(rebuff.seconds)
    return response


def _provider(visitor: Visitor) -> Provider:
    if not visitor.station.provider:
        raise HTTPException(404)
    return visitor.station.provider
