"""What Mimawari publishes: decisions, and letters about events that it could not use."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from mimawari.events.inbound import Key
from mimawari.events.scores import ScoreName, Scores

Action = Literal["allow", "review", "hide"]
STRICTNESS: dict[Action, int] = {"allow": 0, "review": 1, "hide": 2}
Source = Literal["model", "rule", "patrol"]
RuleName = Literal[
    "block_phrase",
    "watch_term",
    "contact_details",
    "self_harm",
    "link_flood",
    "exempt",
    "held",
    "unscored",
    "section_held",
    "braked",
]
PatrolReason = Literal["spam", "rights", "other"]
Reason = ScoreName | RuleName | PatrolReason
ABUSE: frozenset[Reason] = frozenset(["toxicity", "insult", "violence", "sexual", "hate"])
PROCEDURAL: frozenset[Reason] = frozenset(["exempt", "held", "unscored", "section_held", "braked"])
"""These say how a decision came about, and nothing about the comment."""
DELIBERATE: frozenset[Reason] = frozenset(["held", "section_held", "watch_term"])
"""These hold whatever the model and the policy are."""
Cause = Literal["malformed", "too_large", "unscorable"]


class Evidence(Struct, frozen=True, gc=False):
    """Code points `start` to `end`, exclusive, of the text as it was sent."""

    start: int
    end: int
    reason: Reason


class Decision(Struct, frozen=True, gc=False):
    """What to do with one revision of a comment. Apply the highest `seq` of each comment."""

    site: str
    comment_id: str
    revision: int
    seq: int
    action: Action
    source: Source
    reasons: list[Reason]
    scores: Annotated[Scores | None, Meta(description="Null if the comment could not be scored.")]
    evidence: list[Evidence]
    model: str | None
    policy: str
    decided_at: datetime
    watch_only: Annotated[bool, Meta(description="The site is trying Mimawari: do not act on this.")]
    would_be: Annotated[Action | None, Meta(description="In watch-only mode, the action withheld.")]

    @property
    def key(self) -> Key:
        return self.site, self.comment_id

    @property
    def meant(self) -> Action:
        """The action, or in watch-only mode the one withheld if that is stricter."""
        return stricter(self.action, self.would_be or "allow")


class DeadLetter(Struct, frozen=True):
    """An event that was refused, and why."""

    id: str
    cause: Cause
    detail: str
    topic: Annotated[str, Meta(description="Where it was read, without the prefix.")]
    partition: int
    offset: int
    site: str | None
    comment_id: str | None
    received_at: datetime
    original: Annotated[
        bytes | None, Meta(description="The event's bytes. Null once erased, and on the topic if over 500,000 bytes.")
    ]


def stricter(one: Action, other: Action) -> Action:
    return one if STRICTNESS[one] >= STRICTNESS[other] else other


def message_key(key: Key) -> bytes:
    """A JSON pair, since any separator could be part of an id."""
    return msgspec.json.encode(key)
