"""What the workers tell flame watch, and what it tells the site. Neither holds text."""

from datetime import datetime
from typing import Annotated, Literal
from zlib import crc32

from msgspec import Meta, Struct

from mimawari.events.inbound import Comment, Id
from mimawari.events.scores import OPINION_BYTES, Assessment, Probability

Section = Literal["open", "held", "closed"]


class Signal(Struct, array_like=True, frozen=True, gc=False):
    """A comment, as it was first decided."""

    comment_id: str
    parent_id: str | None
    author: Annotated[int, Meta(ge=0, lt=2**32, description="A checksum of the author's id and the article's.")]
    created_at: Annotated[float, Meta(ge=0, le=2e11, description="In seconds since the epoch.")]
    toxicity: Probability
    opinion: Annotated[bytes, Meta(min_length=OPINION_BYTES, max_length=OPINION_BYTES)]


class Signals(Struct, frozen=True, gc=False):
    """Some new comments on one article."""

    site: Id
    article_id: Id
    comments: list[Signal]

    def __post_init__(self) -> None:
        if "\0" in self.site or "\0" in self.article_id:
            raise ValueError("an id holds NUL")


class Factors(Struct, frozen=True):
    """Each from 0 to 1."""

    deviation: Probability
    expression: Probability
    topicality: Probability
    speed: Probability


class FlameAlert(Struct, frozen=True, tag="flame", tag_field="type"):
    """An article's thread has become a flame war, or has stopped being one. The later `issued_at` stands."""

    site: str
    article_id: str
    state: Literal["raised", "cleared"]
    risk: Probability
    factors: Factors
    at: Annotated[datetime, Meta(description="When the comment that brought it about was written.")]
    issued_at: datetime


class SectionChange(Struct, frozen=True, tag="section", tag_field="type"):
    """An article's comment section is held for review, closed, or open again. Apply the highest `seq`."""

    site: str
    article_id: str
    seq: int
    state: Section
    source: Literal["patrol", "rule"]
    issued_at: datetime


def signal(comment: Comment, assessment: Assessment, created_at: datetime) -> Signal:
    """A comment with no author is by someone who wrote no other."""
    author = crc32(f"{comment.article_id}\0{comment.author_id or comment.comment_id}".encode())
    about = comment.comment_id, comment.parent_id, author
    return Signal(*about, created_at.timestamp(), assessment.scores.toxicity, assessment.opinion)
