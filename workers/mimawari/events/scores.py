"""What the model says about a comment."""

from hashlib import sha256
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct

ScoreName = Literal["toxicity", "insult", "violence", "sexual", "hate", "profanity", "off_topic"]
SCORE_NAMES: tuple[ScoreName, ...] = get_args(ScoreName)
TOXICITY_HEADS = SCORE_NAMES[:-1]
OPINION_SIZE = 11
OPINION_BYTES = 2 * OPINION_SIZE
CONFIGURED = 1
"""The number of the bundle that the setting `model` names. Those in the registry follow. It is Triton's version."""

Probability = Annotated[float, Meta(ge=0, le=1)]


class Scores(Struct, frozen=True, gc=False):
    """Scores from 0 to 1. `off_topic` is null while the article is unknown."""

    toxicity: Probability
    insult: Probability
    violence: Probability
    sexual: Probability
    hate: Probability
    profanity: Probability
    off_topic: Probability | None


class Threshold(Struct, frozen=True):
    """The scores from which a comment is reviewed and hidden. None means never."""

    review: Probability | None = None
    hide: Probability | None = None


class Model(Struct, frozen=True):
    """The bundle behind a score. Thresholds travel with scores, so the two never differ in version."""

    version: str
    thresholds: dict[ScoreName, Threshold]


class Mark(NamedTuple):
    """Code points of a comment that read as abuse."""

    start: int
    end: int
    kinds: int
    """A bit for each of `TOXICITY_HEADS` that they read as, from the lowest."""

    def supports(self, name: str) -> bool:
        return name in TOXICITY_HEADS and bool(self.kinds >> TOXICITY_HEADS.index(name) & 1)


class Assessment(Struct, frozen=True, gc=False):
    """A comment's scores, and the spans of its text that read as abuse."""

    scores: Scores
    spans: list[Mark]
    model: Model
    opinion: bytes = b""
    """For flame watch: `OPINION_SIZE` little-endian half floats."""


def checksum(manifest: bytes, weights: bytes) -> str:
    """Of a bundle's two files."""
    return sha256(manifest + weights).hexdigest()


def version_of(manifest: bytes, weights: bytes) -> str:
    return checksum(manifest, weights)[:12]
