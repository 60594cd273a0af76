"""Everything known about one comment, and how each event changes it.

This is the order of precedence: delete outranks patrol, and patrol outranks automation.
"""

from datetime import UTC, datetime
from hashlib import blake2b
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from mimawari.errors import MimawariError
from mimawari.events.inbound import Appeal, Comment, Key, Report
from mimawari.events.outbound import STRICTNESS, Action, Cause, DeadLetter, Decision, Reason, Source
from mimawari.events.scores import Assessment
from mimawari.policy.decide import decide, in_audit_sample
from mimawari.policy.site import Policy

Queue = Literal["appeal", "hidden", "review", "reported", "audit"]
_ACTION_OF: dict[str | None, Action] = {"hidden": "hide", "review": "review"}
_EPOCH = datetime.fromtimestamp(0, UTC)


class Conflict(MimawariError):
    """The comment is no longer as the reviewer saw it."""


class Scored(Struct, frozen=True, gc=False):
    comment: Comment
    assessment: Assessment | None
    letter: DeadLetter | None = None
    """Why there is no assessment."""
    again: bool = False
    """It is back from the sweep or the dead letters, for what its first decision lacked."""
    names_revision: bool = True

    @property
    def refusal(self) -> Cause | None:
        """Why the event itself was refused. One that only the model fails on is sound."""
        return self.letter.cause if self.letter and self.letter.cause != "unscorable" else None


class Verdict(Struct, frozen=True, kw_only=True):
    site: str
    comment_id: str
    seq: int
    """Of the decision that the reviewer saw."""
    action: Literal["allow", "hide"]
    reviewer: str
    reasons: list[Reason] = []


class Case(Struct, gc=False):
    """It exists, with `seq` 0, from the first event that names the comment."""

    site: str
    comment_id: str
    revision: int = 0
    text: str | None = None
    article_id: str | None = None
    parent_id: str | None = None
    author_id: str | None = None
    created_at: datetime | None = None
    seq: int = 0
    action: Action = "allow"
    source: Source | None = None
    unscored_floor: Action | None = None
    """While the text is unscored: the loosest action that scoring it may lead to."""
    flag: Literal["hidden", "review", "audit"] | None = None
    """Why automation wants a person to look."""
    reported: bool = False
    appealed: bool = False
    patrol_hid: bool = False
    awaits_article: bool = False
    deleted: bool = False
    seen: bytes = b""
    """A short digest of each text and event id that has been taken."""

    @property
    def key(self) -> Key:
        return self.site, self.comment_id

    @property
    def queue(self) -> Queue | None:
        """The queue of the comment's one open review item, if it has one."""
        if self.deleted or not self.seq:
            return None
        if self.appealed:
            return "appeal"
        return "reported" if self.reported and self.flag in (None, "audit") else self.flag

    def comment(self) -> Comment:
        return Comment(
            site=self.site,
            comment_id=self.comment_id,
            text=self.text or "",
            revision=self.revision,
            article_id=self.article_id,
            parent_id=self.parent_id,
            author_id=self.author_id,
            created_at=self.created_at,
        )

    def take(self, scored: Scored, policy: Policy, now: datetime) -> Decision | None:
        """Decide on a comment, unless it is deleted, outdated or decided already."""
        comment, assessment = scored.comment, scored.assessment
        if not scored.names_revision:
            comment = replace(comment, revision=max(comment.revision, self.revision))
        if self.deleted or comment.revision < self.revision:
            return None
        marks = _marks(scored)
        known = any(mark in self.seen for mark in marks)
        if not known:
            self.seen += b"".join(marks)
        elif not scored.again:
            return None

        floor = self._floor(scored, known) if self.seq and comment.revision == self.revision else "allow"
        if floor is not None:
            return self._decide(comment, assessment, policy, now, "hide" if self.patrol_hid else floor)
        if scored.again and self.awaits_article and comment.text == self.text:
            # The sweep failed on it, so it waits as a dead letter from now on.
            self.awaits_article, self.unscored_floor = False, self.action
        return None

    def ask(self, request: Report | Appeal) -> None:
        if isinstance(request, Appeal):
            self.appealed = True
        else:
            self.reported = True

    def delete(self) -> None:
        """Leave a tombstone. The digests go too, since a short text could be guessed from its digest."""
        self.deleted, self.text, self.author_id, self.seen, self.awaits_article = True, None, None, b"", False

    def judge(self, verdict: Verdict, current: Decision | None, now: datetime) -> Decision:
        if self.deleted or current is None:
            raise Conflict("The comment is deleted or unknown, so there is nothing to decide.")
        if verdict.seq != self.seq:
            raise Conflict(f"The verdict is on decision {verdict.seq}, but {self.seq} is current. Look again.")
        self.seq += 1
        self.action, self.source, self.patrol_hid = verdict.action, "patrol", verdict.action == "hide"
        self.flag, self.reported, self.appealed, self.awaits_article = None, False, False, False
        reasons = (verdict.reasons or current.reasons) if self.patrol_hid else []
        return replace(
            current,
            seq=self.seq,
            action=verdict.action,
            source="patrol",
            reasons=reasons,
            evidence=[evidence for evidence in current.evidence if evidence.reason in reasons],
            decided_at=now,
            watch_only=False,
            would_be=None,
        )

    def _floor(self, scored: Scored, known: bool) -> Action | None:
        """For an event under the decided revision: the loosest action it may lead to, or None if it is no news."""
        text = scored.comment.text
        if scored.refusal == "too_large" and not known:  # What was cut off may be new.
            return self.action
        if text == self.text or (not text and not scored.assessment):
            lacks = self.awaits_article or self.unscored_floor is not None
            gains = lacks and scored.assessment is not None and self.source != "patrol"
            return (self.unscored_floor or self.action) if gains else None
        if known:
            return None
        # New text can only tighten, unless the event before it had no text to hold against it.
        return self.action if self.text or self.source == "patrol" else self.unscored_floor or self.action

    def _decide(
        self, comment: Comment, assessment: Assessment | None, policy: Policy, now: datetime, floor: Action
    ) -> Decision:
        if self.author_id and not comment.author_id:
            comment = replace(comment, author_id=self.author_id)
        decision = decide(comment, assessment, policy, now, self.seq + 1, floor)
        if decision.would_be and comment.revision == self.revision:
            withheld = _ACTION_OF.get(self.flag, "allow")
            if STRICTNESS[withheld] > STRICTNESS[decision.would_be]:
                decision = replace(decision, would_be=withheld, reasons=[*decision.reasons, "held"])
        self.revision, self.text, self.author_id = comment.revision, comment.text, comment.author_id
        self.article_id = comment.article_id or self.article_id
        self.parent_id = comment.parent_id or self.parent_id
        self.created_at = self.created_at or max(_EPOCH, min(comment.created_at or now, now))
        self.seq, self.action, self.source = decision.seq, decision.action, decision.source
        self.unscored_floor = None if assessment else floor
        self.awaits_article = bool(assessment and self.article_id and assessment.scores.off_topic is None)
        actions = (decision.action, decision.would_be)
        if "hide" in actions or "review" in actions:
            self.flag = "hidden" if "hide" in actions else "review"
        else:
            self.flag = "audit" if "exempt" not in decision.reasons and in_audit_sample(self.key, policy) else None
        return decision


def _marks(scored: Scored) -> list[bytes]:
    """Digests of the content and of the event id. A refused event has its own, so that it can be sent again mended."""
    comment = scored.comment
    salt = b"refused" if scored.refusal else b""
    names = [f"{comment.revision}:{comment.text}"]
    if comment.event_id:
        names.append(f"id:{comment.event_id}")
    return [blake2b(name.encode(), digest_size=8, salt=salt).digest() for name in names]
