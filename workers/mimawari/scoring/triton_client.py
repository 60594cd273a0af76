"""The engine, hosted by Triton and called over gRPC."""

import asyncio
from collections.abc import Sequence
from copy import copy
from pathlib import Path

import msgspec
import numpy as np
from tritonclient.grpc import InferInput, InferResult
from tritonclient.utils import InferenceServerException

from mimawari.errors import Outage
from mimawari.events.scores import CONFIGURED, Assessment, Model
from mimawari.scoring.replicas import ANSWERS_WITHIN, Replica, Replicas
from mimawari.scoring.scorer import MAX_CHARACTERS, Fetch, Scorer, ScoringFailed, assessments, portions
from mimawari.tls import client_context

_ATTEMPTS = 3
_ANSWERED = ("StatusCode.INTERNAL", "StatusCode.INVALID_ARGUMENT", "StatusCode.UNKNOWN")
_MODELS = "moderate", "bert", "toxicity", "relevance"


class TritonScorer:
    def __init__(
        self, addresses: str, deadline: float, in_flight: int, tls: bool | None = None, ca: Path | None = None
    ) -> None:
        self.replicas = Replicas(addresses, client_context("triton", tls, ca) is not None, ca)
        self._deadline, self._slots = deadline, asyncio.Semaphore(in_flight)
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
        await self.replicas.close()

    async def check(self, replica: Replica) -> None:
        """Raise an `Outage` that names the fix, unless the replica serves every model at this version."""
        try:
            for model in _MODELS:
                if not await replica.client.is_model_ready(model, str(self._number), client_timeout=ANSWERS_WITHIN):
                    raise Outage(f"Triton at {replica.address} lacks version {self._number} of `{model}`. See its log.")
        except InferenceServerException as error:
            raise _outage(replica, error) from None

    async def _infer(self, texts: Sequence[str], leads: Sequence[str]) -> InferResult:
        """A failure may be the comments' fault only if no replica does better."""
        inputs = [_strings("TEXT", texts), _strings("LEAD", leads)]
        failure: Exception | None = None
        for attempt in range(_ATTEMPTS):
            await asyncio.sleep(0.1 * attempt)
            tried: set[Replica] = set()
            async with self._slots:
                while untried := [each for each in await self.replicas.in_turn() if each not in tried]:
                    tried.add(replica := untried[0])
                    request = replica.client.infer("moderate", inputs, str(self._number), client_timeout=self._deadline)
                    try:
                        return await replica.call(request, impatient=len(tried) + len(untried) > 2)
                    except InferenceServerException as error:
                        self.replicas.rest(replica)
                        # After a late answer, ask for less, and not at once: an overloaded server must make progress.
                        if error.status() == "StatusCode.DEADLINE_EXCEEDED":
                            self._characters = min(self._characters, sum(map(len, texts))) // 2
                            raise _outage(replica, error) from None
                        if error.status() in _ANSWERED:
                            failure = ScoringFailed(error.message())
                        elif not isinstance(failure, ScoringFailed):
                            failure = _outage(replica, error)
            if isinstance(failure, ScoringFailed):
                break
        assert failure
        raise failure


def _outage(replica: Replica, error: InferenceServerException) -> Outage:
    message = error.message()
    if "CERTIFICATE_VERIFY_FAILED" in message:
        message = "its certificate is refused. Set `triton_ca` to its issuer's certificate."
    elif "Hostname Verification" in message or "not in peer certificate" in message:
        message = f"its certificate is not for {replica.name}. Set `triton` to a name that it holds."
    elif "failed to connect" in message:
        message += ". Check that it runs, and `triton` and `triton_tls`."
    return Outage(f"Triton at {replica.address}: {message}")


def _strings(name: str, values: Sequence[str]) -> InferInput:
    column = np.array([value.encode() for value in values], dtype=object)[:, None]
    return InferInput(name, column.shape, "BYTES").set_data_from_numpy(column)
