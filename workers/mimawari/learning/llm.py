"""A language model at an OpenAI-compatible endpoint. Text goes nowhere unless one is named."""

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from enum import Enum
from threading import Lock
from typing import Any, TypeVar

import httpx2

from mimawari.errors import MimawariError
from mimawari.progress import say

T = TypeVar("T")

_ATTEMPTS = 7
_LONGEST_WAIT = 600
_MAYBE_THE_DATA = (400, 403, 413, 422, 500)
_BROKEN_OFF = httpx2.ReadTimeout | httpx2.ReadError | httpx2.RemoteProtocolError


class Rejection(Enum):
    """Why there is no answer to use."""

    MALFORMED = "malformed"
    REFUSED = "refused"
    CUT_OFF = "cut off"


class _Pace:
    """Spaces the requests of all threads."""

    def __init__(self, per_minute: float | None) -> None:
        self._gap, self._next, self._lock = 60 / per_minute if per_minute else 0.0, 0.0, Lock()

    def wait(self) -> None:
        while True:
            with self._lock:
                if (left := self._next - time.monotonic()) <= 0:
                    self._next = time.monotonic() + self._gap
                    return
            time.sleep(left)

    def hold(self, seconds: float) -> None:
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)


class Llm:
    """Threads may share one."""

    def __init__(
        self,
        endpoint: str,
        model: str,
        key: str | None,
        per_minute: float | None = None,
        fields: Mapping[str, Any] | None = None,
    ) -> None:
        """`fields` go into each request, over the usual ones. One that is None is left out."""
        if key and not re.fullmatch("[ -~]*[!-~]", key):
            raise MimawariError("The setting `llm_key` has a stray character, such as a line break. Copy it again.")
        self._url = f"{endpoint.rstrip('/')}/chat/completions"
        self.address = re.sub("//[^/]*@", "//", self._url)
        self.model, self.fields, self._key, self._pace = model, dict(fields or {}), key, _Pace(per_minute)
        self._client = httpx2.Client(headers={"authorization": f"Bearer {key}"} if key else {}, timeout=120)

    def ask(
        self,
        task: str,
        data: str,
        read: Callable[[str], T | Rejection],
        tokens: int,
        temperature: float,
        shots: Sequence[tuple[str, str]] = (),
        tries: int = 4,
        whole: bool = False,
    ) -> T | Rejection:
        """`data` is a message apart from the task, after `shots` of data and answer.

        An answer that `read` finds malformed is asked for again. With `whole`, none may be stopped by `tokens`.
        """
        turns = [("system", task), *(turn for shot in shots for turn in zip(("user", "assistant"), shot, strict=True))]
        messages = [{"role": role, "content": content} for role, content in turns]
        for attempt in range(tries):
            body = {"model": self.model, "messages": messages, "max_tokens": tokens}
            said = self._complete(body | {"temperature": max(temperature, 0.3 * attempt)}, data, whole)
            if (answer := said if isinstance(said, Rejection) else read(said)) is not Rejection.MALFORMED:
                return answer
        return Rejection.MALFORMED

    def _complete(self, body: dict[str, Any], data: str, whole: bool) -> str | Rejection:
        response = self._post(body, data)
        # Filters and limits on length differ by server. The data is at fault only if harmless data passes.
        if response.status_code in _MAYBE_THE_DATA and (response := self._post(body, "Hello.")).is_success:
            return Rejection.REFUSED
        try:
            choice = response.raise_for_status().json()["choices"][0]
            if choice.get("finish_reason") == "content_filter" or choice["message"].get("refusal"):
                return Rejection.REFUSED
            if whole and choice.get("finish_reason") == "length":
                return Rejection.CUT_OFF
            return str(choice["message"].get("content") or "")
        except (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError):
            said = response.text.replace(self._key, "…") if self._key else response.text
            detail = f": {said[:200]!r}" if response.is_error else ""
            raise MimawariError(
                f"{self.address} answered {response.status_code}, and not with a completion{detail}. "
                "Check --endpoint, --llm and the setting `llm_key`."
            ) from None

    def _post(self, body: dict[str, Any], data: str) -> httpx2.Response:
        """Waits out a rate limit or a passing failure, and has the other threads wait too."""
        body = body | self.fields | {"messages": [*body["messages"], {"role": "user", "content": data}]}
        for attempt in range(1, _ATTEMPTS + 1):
            self._pace.wait()
            try:
                response = self._client.post(self._url, json={k: v for k, v in body.items() if v is not None})
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                if attempt < _ATTEMPTS // 2 and isinstance(error, _BROKEN_OFF):
                    continue
                raise MimawariError(f"Cannot reach {self.address}: {error}. Check --endpoint.") from None
            if attempt == _ATTEMPTS or (response.status_code != 429 and response.status_code < 500):
                break
            seconds = _wait(response.headers.get("retry-after", ""), usual=2 ** (attempt - 1))
            busy = f"{self.address} answered {response.status_code}"
            if seconds > _LONGEST_WAIT:
                raise MimawariError(f"{busy}, and asks for a wait of {seconds / 60:,.0f} minutes. Run this again then.")
            if seconds >= 2:
                say(f"{busy}. Waiting {seconds:.0f} s.")
            self._pace.hold(seconds)
        return response


def as_data(value: object) -> str:
    """JSON in which no text can spell a chat template's marks, such as <|im_end|> or [INST], and so end its turn."""

    def escaped(string: re.Match[str]) -> str:
        return string[0].replace("<", r"\u003c").replace("[", r"\u005b")

    return re.sub(r'"(?:[^"\\]|\\.)*"', escaped, json.dumps(value, ensure_ascii=False))


def _wait(retry_after: str, usual: float) -> float:
    """The header holds seconds or a date."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    return mktime_tz(date) - time.time() if (date := parsedate_tz(retry_after)) else usual
