"""A language model at an OpenAI-compatible endpoint. Text goes nowhere unless one is named."""

import time
from collections.abc import Callable
from typing import TypeVar

import httpx2

from mimawari.errors import MimawariError

T = TypeVar("T")

_ATTEMPTS = 4
_LONGEST_WAIT = 60


class Llm:
    def __init__(self, endpoint: str, model: str, key: str | None) -> None:
        self._url, self._model = f"{endpoint.rstrip('/')}/chat/completions", model
        self._client = httpx2.Client(headers={"authorization": f"Bearer {key}"} if key else {}, timeout=120)

    def ask(self, task: str, data: str, read: Callable[[str], T | None], tokens: int, temperature: float) -> T | None:
        """`data` is a message apart from the task. An answer that `read` rejects is asked for again, then given up."""
        messages = [{"role": "system", "content": task}, {"role": "user", "content": data}]
        for attempt in range(_ATTEMPTS):
            body = {"model": self._model, "messages": messages, "max_tokens": tokens}
            if (answer := read(self._complete(body | {"temperature": max(temperature, 0.3 * attempt)}))) is not None:
                return answer
        return None

    def _complete(self, body: dict[str, object]) -> str:
        """Waits out a rate limit or a passing failure."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                response = self._client.post(self._url, json=body)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                if attempt < _ATTEMPTS and isinstance(
                    error, httpx2.ReadTimeout | httpx2.ReadError | httpx2.RemoteProtocolError
                ):
                    continue
                raise MimawariError(f"Cannot reach {self._url}: {error}. Check --endpoint.") from None
            if attempt == _ATTEMPTS or (response.status_code != 429 and response.status_code < 500):
                break
            asked = response.headers.get("retry-after", "")
            time.sleep(min(int(asked) if asked.isdecimal() else 2**attempt, _LONGEST_WAIT))
        try:
            return str(response.raise_for_status().json()["choices"][0]["message"]["content"] or "")
        except (httpx2.HTTPError, ValueError, LookupError, TypeError):
            raise MimawariError(
                f"{self._url} answered {response.status_code}, and not with a completion: {response.text[:200]!r}. "
                "Check --endpoint, --llm and the setting `llm_key`."
            ) from None
