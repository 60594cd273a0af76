"""An OpenID provider that signs in whoever the test says."""

import base64
import hashlib
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

from aiohttp import web
from aiohttp.test_utils import TestServer
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey


class Provider(TestServer):
    def __init__(self):
        self.key, self._granted = self.new_key(), {}
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self._describe)
        app.router.add_get("/keys", self._keys)
        app.router.add_post("/token", self._token)
        super().__init__(app)

    @staticmethod
    def new_key():
        return RSAKey.generate_key(2048, {"kid": "one"})

    @property
    def issuer(self):
        return str(self.make_url(""))

    def authorize(self, url, key=None, **claims):
        """Where the browser that was sent to `url` is sent back to."""
        asked, code, now = dict(parse_qsl(urlsplit(url).query)), secrets.token_hex(), int(time.time())
        usual = {"iss": self.issuer, "aud": asked["client_id"], "nonce": asked["nonce"], "iat": now, "exp": now + 300}
        token = jwt.encode({"alg": "RS256", "kid": "one"}, usual | claims, key or self.key)
        self._granted[code] = asked["code_challenge"], token
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    async def _describe(self, _):
        paths = {"issuer": "", "authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
        return web.json_response({name: self.issuer + path for name, path in paths.items()})

    async def _keys(self, _):
        return web.json_response(KeySet([self.key]).as_dict(private=False))

    async def _token(self, request):
        form = await request.post()
        challenge, token = self._granted.pop(form["code"])
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if proof.decode() != challenge or "authorization" not in request.headers:
            return web.json_response({"error": "invalid_grant"}, status=400)
        return web.json_response({"access_token": "unused", "token_type": "Bearer", "id_token": token})
