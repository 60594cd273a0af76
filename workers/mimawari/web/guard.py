"""What is done to every answer: its protective headers, and its metrics."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mimawari.stream import metrics

_HEADERS = {
    b"content-security-policy": (
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        b"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = b"no-cache" if scope["path"].startswith("/static/") else b"no-store"
                usual, own = _HEADERS | {b"cache-control": caching}, dict(message["headers"])
                message["headers"] = [*message["headers"], *(each for each in usual.items() if each[0] not in own)]
                route = getattr(scope.get("route"), "path", "other")  # Never the path as sent.
                metrics.REQUEST_SECONDS.labels(route, message["status"]).observe(time.monotonic() - started)
            await send(message)

        await self._app(scope, receive, guarded)
