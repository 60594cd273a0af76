"""One request to the console: who makes it, whether they may, and the answer in their language."""

import re
import secrets
from collections.abc import Awaitable, Callable
from hashlib import sha256
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from mimawari.access.staff import Forbidden, Role, Staff
from mimawari.errors import Rebuff
from mimawari.policy.site import Language
from mimawari.store.audit import EVERY_SITE
from mimawari.web.render import link, templates
from mimawari.web.station import station_of

SESSION, VISITOR = "mimawari-session", "mimawari-visitor"
_OUR_PATH = re.compile(r"/(?![/\\])[!-~]*")


class SignedOut(Exception):
    pass


class Forged(Rebuff):
    def __init__(self) -> None:
        super().__init__(
            "フォームが古いか、別のサイトから送られました。ページを読み込み直してください。",
            "The form is out of date, or was sent from another site. Load the page again.",
        )


class Visitor:
    """Anyone, signed in or not."""

    def __init__(self, request: Request) -> None:
        self.request, self.station = request, station_of(request)
        self.database = self.station.database
        public = self.station.settings.public_url or ""
        self._secure = request.url.scheme == "https" or public.startswith("https:")
        self.secret = self.cookie(VISITOR)
        """What the token in this browser's forms is made from."""

    @property
    def language(self) -> Language:
        asked = self.request.query_params.get("lang", "") + "," + self.request.headers.get("accept-language", "")
        return "en" if (found := re.search(r"\b(ja|en)\b", asked)) and found[1] == "en" else "ja"

    @property
    def address(self) -> str:
        return self.request.client.host if self.request.client else ""

    @property
    def csrf(self) -> str:
        return sha256(f"form {self.secret}".encode()).hexdigest()

    @property
    def here(self) -> str:
        url = self.request.url
        return f"{url.path}?{url.query}".rstrip("?") if self.request.method == "GET" else "/"

    def t(self, ja: str, en: str) -> str:
        return en if self.language == "en" else ja

    def cookie(self, name: str) -> str:
        return self.request.cookies.get(self._cookie_name(name), "")

    def set_cookie(self, response: Response, name: str, value: str) -> None:
        """An empty value removes it."""
        lasts = None if value else 0
        response.set_cookie(self._cookie_name(name), value, lasts, secure=self._secure, httponly=True, samesite="lax")

    def html(self, template: str, **values: Any) -> str:
        environment = templates(self.language, self.station.settings.time_zone)
        return environment.get_template(f"{template}.html").render(values, visit=self)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        return HTMLResponse(self.html(template, **values), status)

    async def inspect(self) -> None:
        """Refuse a forged form, and text that no database takes."""
        request = self.request
        values = [value for _, value in request.query_params.multi_items()]
        if request.method == "POST":
            form = await request.form()
            values += [str(value) for _, value in form.multi_items()]
            ours = request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
            if not (
                ours and self.secret and secrets.compare_digest(str(form.get("csrf")).encode(), self.csrf.encode())
            ):
                raise Forged
        if any("\0" in value for value in values):
            raise Rebuff("NUL 文字は使えません。", "Text cannot hold a NUL character.")

    def _cookie_name(self, name: str) -> str:
        return f"__Host-{name}" if self._secure else name  # The prefix keeps a neighbouring host from setting it.


class Visit(Visitor):
    """By someone who has the role that the route needs, on the site in the query if it names one."""

    def __init__(self, request: Request, staff: Staff, role: Role) -> None:
        super().__init__(request)
        self.staff, self.secret = staff, self.cookie(SESSION)
        self.choices = staff.sites(role)
        self.chosen = request.query_params.get("site") or None
        request.state.visit = self
        if not (staff.may(role, self.chosen) if self.chosen else self.choices or staff.may(role, EVERY_SITE)):
            raise Forbidden

    @property
    def language(self) -> Language:
        return self.staff.language or super().language

    @property
    def sites(self) -> list[str]:
        """For a page that can be about several."""
        return [self.chosen] if self.chosen else self.choices

    @property
    def site(self) -> str:
        """For a page that is about one."""
        if not self.sites:
            raise Rebuff(
                "サイトがまだありません。最初のコメントが届くと現れます。",
                "There is no site yet. One appears with its first comment.",
            )
        return self.sites[0]

    def anywhere(self, role: Role) -> bool:
        return any(self.staff.may(role, site) for site in self.staff.roles)


def see(path: str, **query: object) -> Response:
    """Anything but a path of ours leads to the first page."""
    return RedirectResponse(link(path, **query) if _OUR_PATH.fullmatch(path) else "/", 303)


async def _anyone(request: Request) -> Visitor:
    visitor = Visitor(request)
    await visitor.inspect()
    return visitor


def _needs(role: Role) -> Callable[[Request], Awaitable[Visit]]:
    async def admit(request: Request) -> Visit:
        token = Visitor(request).cookie(SESSION)
        if not (staff := token and await station_of(request).sessions.staff(token)):
            raise SignedOut
        visit = Visit(request, staff, role)
        await visit.inspect()
        return visit

    return admit


Anyone = Annotated[Visitor, Depends(_anyone)]
Reviewer = Annotated[Visit, Depends(_needs("reviewer"))]
Lead = Annotated[Visit, Depends(_needs("lead"))]
Admin = Annotated[Visit, Depends(_needs("admin"))]
