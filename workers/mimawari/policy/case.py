"""Everything known about one comment, and how each event changes it.

This is the order of precedence: delete outranks patrol, and patrol outranks automation.
"""

from datetime import datetime
from hashlib import blake2b
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from mimawari.events.inbound import Appeal, Comment, Key, Report
from mimawari.events.outbound import DELIBERATE, STRICTNESS, Action, Cause, DeadLetter, Decision, Source
from mimawari.events.scores import Assessment
from mimawari.policy.decide import decide, is_drawn, under_watch
from mimawari.policy.site import Policy

Flag = Literal["hidden", "review", "audit", "second", "learning"]
Queue = Literal["review", "hidden", "reported", "appeal", "escalated", "audit", "second", "learning"]
UNPROMPTED = ("audit", "second", "learning")
"""The queues of comments that nothing is held against."""
_ACTION_OF: dict[str | None, Action] = {"hidden": "hide", "review": "review"}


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
    flag: Flag | None = None
    """Why a person should look, though no one has asked."""
    reported: bool = False
    appealed: bool = False
    patrol_hid: bool = False
    awaits_article: bool = False
    deleted: bool = False
    seen: bytes = b""
    """A short digest of each text and event id that has been taken."""
    rights_holder: bool = False
    """Among those who have `reported` it."""
    escalated: bool = False
    turn: int = 0
    """Rises with whatever a reviewer must see before a verdict, where `seq` does not."""
    purged_revision: int | None = None
    """Texts up to this revision have passed their retention, and are not kept again."""

    @property
    def key(self) -> Key:
        return self.site, self.comment_id

    @property
    def queue(self) -> Queue | None:
        """The queue of the comment's one open review item, if it has one."""
        if self.deleted or not self.seq:
            return None
        if self.escalated:
            return "escalated"
        if self.appealed:
            return "appeal"
        return "reported" if self.rights_holder or (self.reported and self.flag not in _ACTION_OF) else self.flag

    @property
    def is_asked_about(self) -> bool:
        return not self.deleted and (self.reported or self.appealed)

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
        marks = marks_of(scored)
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
        """Readers' reports do not reopen what patrol has settled, until it changes."""
        if isinstance(request, Appeal):
            self.appealed, self.turn = True, self.turn + 1
            self.escalated &= self.source != "patrol"  # The only lead may be the one who cannot hear it.
        elif request.rights_holder:
            self.reported, self.rights_holder, self.turn = True, True, self.turn + 1
        elif self.source != "patrol":
            self.reported = True

    def watch(self, current: Decision, policy: Policy, now: datetime) -> Decision | None:
        """Apply the watch terms to a comment that was decided before them."""
        if self.text is None or self.source == "patrol" or self.author_id in policy.exempt:
            return None
        if decision := under_watch(current, self.text, policy, now):
            self.follow(decision, policy)
            self.unscored_floor = self.unscored_floor and decision.action
        return decision

    def rejudge(self, current: Decision, assessment: Assessment, policy: Policy, now: datetime) -> Decision | None:
        """Decide afresh, if that changes the action. `may_rejudge` must hold."""
        decision = decide(replace(self.comment(), article_id=None), assessment, policy, now, self.seq + 1)
        if (decision.action, decision.meant) == (current.action, current.meant):
            return None
        self.follow(decision, policy)
        return decision

    def may_rejudge(self, basis: Decision) -> bool:
        """Only what the model and the policy alone have decided."""
        is_theirs = self.source != "patrol" and not self.patrol_hid and DELIBERATE.isdisjoint(basis.reasons)
        return is_theirs and bool(self.text) and self.unscored_floor is None

    def delete(self) -> None:
        """Leave a tombstone. The digests go too, since a short text could be guessed from its digest."""
        self.deleted, self.text, self.author_id, self.seen, self.awaits_article = True, None, None, b"", False

    def purge(self) -> None:
        """Drop the text and the author, unless a person has yet to look. The digests stay, to know a replay by."""
        if self.text is not None and self.queue in (None, *UNPROMPTED):
            self.text, self.author_id, self.flag, self.awaits_article = None, None, None, False
            self.purged_revision, self.unscored_floor = self.revision, None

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
        # A held section is a matter for new text, and for a comment that it holds already.
        is_new = comment.text != self.text or self.action == "hide"
        section = (comment.article_id or self.article_id) if is_new else None
        judged = comment if section == comment.article_id else replace(comment, article_id=section)
        decision = decide(judged, assessment, policy, now, self.seq + 1, floor)
        is_cleared = (self.source, self.action, self.text) == ("patrol", "allow", comment.text)
        if is_cleared and assessment:  # Saving the same text again does not overturn a verdict.
            cleared: dict[str, Any] = {"reasons": [], "evidence": [], "watch_only": False, "would_be": None}
            decision = replace(decision, action="allow", source="patrol", **cleared)
        if decision.would_be and comment.revision == self.revision:
            withheld = _ACTION_OF.get(self.flag, "allow")
            if STRICTNESS[withheld] > STRICTNESS[decision.would_be]:
                decision = replace(decision, would_be=withheld, reasons=[*decision.reasons, "held"])
        self.revision, self.text, self.author_id = comment.revision, comment.text, comment.author_id
        self.article_id = comment.article_id or self.article_id
        self.parent_id = comment.parent_id or self.parent_id
        self.created_at = self.created_at or comment.posted_at(now)
        self.unscored_floor = None if assessment else floor
        lacks_article = bool(assessment and self.article_id and assessment.scores.off_topic is None)
        self.awaits_article = lacks_article and decision.source != "patrol"
        self.follow(decision, policy)
        return decision

    def follow(self, decision: Decision, policy: Policy) -> None:
        self.seq, self.action, self.source = decision.seq, decision.action, decision.source
        if (meant := decision.meant) != "allow":
            self.flag = "hidden" if meant == "hide" else "review"
        elif decision.source != "patrol":
            self.flag = "audit" if "exempt" not in decision.reasons and is_drawn(self.key, policy.audit_rate) else None


def marks_of(scored: Scored) -> list[bytes]:
    """Digests of the content and of the event id. A refused event has its own, so that it can be sent again mended."""
    comment = scored.comment
    salt = b"refused" if scored.refusal else b""
    names = [f"{comment.revision}:{comment.text}"]
    if comment.event_id:
        names.append(f"id:{comment.event_id}")
    return [blake2b(name.encode(), digest_size=8, salt=salt).digest() for name in names]
