"""What the rest of Mimawari asks of a scoring engine, wherever it is hosted."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Final, Protocol

import numpy as np

from mimawari.errors import Outage
from mimawari.events.scores import OPINION_BYTES, OPINION_SIZE, Assessment, Mark, Model, Scores
from mimawari.scoring.bundle import Array

Fetch = Callable[[int], Awaitable[tuple[bytes, bytes]]]
"""Gives the manifest and weights of a bundle in the registry."""

MAX_ROWS = 512
"""`max_batch_size` of every Triton model."""
MAX_CHARACTERS = 120_000
"""Bounds the time and memory of one call to the engine, which cannot be interrupted."""
UNSCORABLE: Final = "unscorable", "the model fails on this comment and not on others"
"""The cause and detail of a refusal where `assess` gives None."""
_PROBE = ["記事を読みました。 Thank you for the article."], ["見回り\nA probe."]


class ScoringFailed(Exception):
    """The engine answered, and not with scores. The cause may be one comment, or the engine."""


class Scorer(Protocol):
    async def score(self, texts: Sequence[str], leads: Sequence[str]) -> list[Assessment]:
        """One assessment a text. An empty lead stands for an unknown article.

        Raises `Outage` if the engine cannot be reached in time, and `ScoringFailed` if it fails.
        """

    async def at(self, number: int, fetch: Fetch) -> "Scorer":
        """The scorer of a bundle in the registry. Only this one needs closing."""

    async def close(self) -> None: ...


async def assess(scorer: Scorer, texts: Sequence[str], leads: Sequence[str]) -> Sequence[Assessment | None]:
    """Score the texts, with None for each that fails alone, twice, while a known-good probe passes.

    Any other failure is an `Outage`.
    """
    if not texts:
        return []
    for _ in range(2 if len(texts) == 1 else 1):
        try:
            return await scorer.score(texts, leads)
        except ScoringFailed:
            await probe(scorer)
    if len(texts) == 1:
        return [None]
    half = len(texts) // 2
    return [*await assess(scorer, texts[:half], leads[:half]), *await assess(scorer, texts[half:], leads[half:])]


async def probe(scorer: Scorer) -> None:
    try:
        await scorer.score(*_PROBE)
    except ScoringFailed as error:
        raise Outage(f"the model fails on a known-good comment: {error}") from error


def portions(texts: Sequence[str], limit: int = MAX_CHARACTERS) -> Iterator[slice]:
    """The calls to make for a batch: one, unless it is unusually large."""
    start = characters = 0
    for index, text in enumerate(texts):
        if index > start and (index - start == MAX_ROWS or characters + len(text) > limit):
            yield slice(start, index)
            start, characters = index, 0
        characters += len(text)
    yield slice(start, len(texts))


def packed(opinions: Array) -> list[bytes]:
    rows: list[bytes] = np.ascontiguousarray(opinions, "<f2").view(f"V{OPINION_BYTES}")[:, 0].tolist()
    return rows


def assessments(scores: Array, spans: Array, opinions: Array, leads: Sequence[str], model: Model) -> list[Assessment]:
    """Check the engine's arrays and name their parts."""
    if (
        scores.shape != (len(leads), len(Scores.__struct_fields__))
        or len(spans) != len(leads)
        or opinions.shape != (len(leads), OPINION_SIZE)
    ):
        raise ScoringFailed("scores are missing")
    sound = (scores >= 0) & (scores <= 1)
    sound[:, -1] |= [not lead for lead in leads]
    if not sound.all():
        raise ScoringFailed("a score is not a number from 0 to 1")
    # Rounded before the policy sees them, so that the published scores explain the action exactly.
    rows = np.round(scores.astype(np.float64), 4).tolist()
    assessed = []
    for row, lead, opinion in zip(rows, leads, packed(opinions), strict=True):
        if not lead:
            row[-1] = None
        assessed.append(Assessment(Scores(*row), [], model, opinion))
    for index in np.flatnonzero(spans[:, 0, 0] >= 0):
        assessed[index].spans.extend(Mark(*span) for span in spans[index].tolist() if span[0] >= 0)
    return assessed
