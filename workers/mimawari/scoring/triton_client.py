"""The engine, hosted by Triton and called over gRPC."""

import asyncio
from collections.abc import Sequence
from copy import copy

import msgspec
import numpy as np
from tritonclient.grpc import InferInput, InferResult
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException

from mimawari.errors import Outage
from mimawari.events.scores import Assessment, Model
from mimawari.scoring.scorer import CONFIGURED, MAX_CHARACTERS, Fetch, Scorer, ScoringFailed, assessments, portions

_ATTEMPTS = 3
_ANSWERED = ("StatusCode.INTERNAL", "StatusCode.INVALID_ARGUMENT", "StatusCode.UNKNOWN")
_CHANNEL = [
    ("grpc.max_send_message_length", 2**26),
    ("grpc.max_receive_message_length", 2**26),
    # gRPC's own ceiling is two minutes, which would go on long after a restart had ended.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    # A proxy named in the environment is for downloads, and must not see comments.
    ("grpc.enable_http_proxy", 0),
]


class TritonScorer:
    def __init__(self, address: str, deadline: float, in_flight: int) -> None:
        self._client = InferenceServerClient(address, channel_args=_CHANNEL)
        self._address, self._deadline, self._slots = address, deadline, asyncio.Semaphore(in_flight)
        self._characters, self._number = MAX_CHARACTERS, CONFIGURED

    async def at(self, number: int, fetch: Fetch) -> Scorer:
        other = copy(self)
        other._number = number
        return other

    async def score(self, texts: Sequence[str], leads: Sequence[str]) -> list[Assessment]:
        assessed = []
        for rows in portions(texts, self._characters):
            result = await self._infer(texts[rows], leads[rows])
            scores, spans, opinions, models = map(result.as_numpy, ("SCORES", "SPANS", "OPINION", "MODEL"))
            if scores is None or spans is None or opinions is None or models is None or not models.size:
                raise ScoringFailed("an output is missing")
            model = msgspec.json.decode(models.flat[0], type=Model)
            assessed += assessments(scores, spans, opinions, leads[rows], model)
        self._characters = min(MAX_CHARACTERS, self._characters + MAX_CHARACTERS // 100)
        return assessed

    async def close(self) -> None:
        await self._client.close()

    async def _infer(self, texts: Sequence[str], leads: Sequence[str]) -> InferResult:
        inputs, attempt = [_strings("TEXT", texts), _strings("LEAD", leads)], 0
        while True:
            attempt += 1
            try:
                async with self._slots:
                    return await self._client.infer(
                        "moderate", inputs, str(self._number), client_timeout=self._deadline
                    )
            except InferenceServerException as error:
                if error.status() in _ANSWERED:
                    raise ScoringFailed(error.message()) from None
                # After a late answer, ask for less, and not at once: an overloaded server must still make progress.
                if late := error.status() == "StatusCode.DEADLINE_EXCEEDED":
                    self._characters = min(self._characters, sum(map(len, texts))) // 2
                if late or attempt == _ATTEMPTS:
                    raise Outage(f"Triton at {self._address}: {error.message()}") from None
            await asyncio.sleep(0.1 * attempt)


def _strings(name: str, values: Sequence[str]) -> InferInput:
    column = np.array([value.encode() for value in values], dtype=object)[:, None]
    return InferInput(name, column.shape, "BYTES").set_data_from_numpy(column)
