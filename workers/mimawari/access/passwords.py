"""Argon2id, off the event loop."""

import asyncio
import secrets
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from mimawari.errors import Rebuff

SHORTEST, LONGEST = 12, 1000
_HASHER = PasswordHasher()
_THREAD = ThreadPoolExecutor(1, "argon2")  # Each hash takes 64 MB, and a flood of sign-ins must not take every core.


def generate() -> str:
    return "-".join("".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(5)) for _ in range(4))


async def hashed(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise Rebuff(
            f"パスワードは {SHORTEST}〜{LONGEST:,} 文字にしてください。",
            f"A password needs {SHORTEST} to {LONGEST:,} characters.",
        )
    return await asyncio.wrap_future(_THREAD.submit(_HASHER.hash, _normal(password)))


async def matches(stored: str | None, password: str) -> bool:
    """As slow for an account that does not exist."""
    try:
        return await asyncio.wrap_future(_THREAD.submit(lambda: _HASHER.verify(stored or _decoy(), _normal(password))))
    except VerifyMismatchError:
        return False


def _normal(password: str) -> str:
    """A Japanese keyboard may be left in full width."""
    return unicodedata.normalize("NFKC", password)


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_hex())
