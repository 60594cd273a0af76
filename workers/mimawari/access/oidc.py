"""Single sign-on: OpenID Connect's code flow with PKCE, by Authlib."""

import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth

from mimawari.errors import MimawariError, Rebuff
from mimawari.logs import logger
from mimawari.settings import Settings

log = logger(__name__)

CALLBACK = "/oidc/callback"
_FAILURES = (AuthlibBaseError, httpx2.HTTPError, ValueError)


class Identity(NamedTuple):
    name: str
    subject: str


class Provider:
    def __init__(self, settings: Settings) -> None:
        if not (settings.oidc_issuer and settings.oidc_client_id and settings.public_url):
            raise MimawariError("Single sign-on needs `oidc_issuer`, `oidc_client_id` and `public_url`. Set all three.")
        self._redirect, self._claim = settings.public_url.rstrip("/") + CALLBACK, settings.oidc_claim
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret and settings.oidc_client_secret.get_secret_value(),
            server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email profile", "code_challenge_method": "S256", "timeout": 10},
        )

    async def start(self) -> tuple[str, str]:
        """Where to send the browser, and what it must keep to itself and bring back."""
        try:
            flow = await self._client.create_authorization_url(self._redirect)
        except _FAILURES as error:
            raise _failure(type(error).__name__) from None
        return flow["url"], ".".join([flow["state"], flow["nonce"], flow["code_verifier"]])

    async def finish(self, answer: Mapping[str, str], kept: str) -> Identity:
        try:
            state, nonce, verifier = kept.split(".")
            if (
                not nonce
                or "code" not in answer
                or not secrets.compare_digest(state.encode(), answer.get("state", "").encode())
            ):
                raise _failure("the answer has no code, or is to another browser's request")
            token = await self._client.fetch_access_token(self._redirect, code=answer["code"], code_verifier=verifier)
            claims = await self._client.parse_id_token(token, nonce) or {}
        except _FAILURES as error:
            raise _failure(type(error).__name__) from None
        if not isinstance(name := claims.get(self._claim), str):
            raise _failure(f"the ID token has no claim `{self._claim}`; set `oidc_claim`")
        if self._claim == "email" and claims.get("email_verified") is not True:
            raise _failure("the provider has not verified the address")
        return Identity(name, f"{claims['iss']} {claims['sub']}")


def _failure(cause: str) -> Rebuff:
    log.warning("oidc_failed", cause=cause)
    return Rebuff(
        "シングルサインオンに失敗しました。もう一度お試しください。原因はサーバーのログにあります。",
        "Single sign-on failed. Try again; the server's log gives the cause.",
    )
