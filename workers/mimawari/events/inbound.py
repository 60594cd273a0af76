"""The five events that a site sends."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

MAX_EVENT_BYTES = 1_000_000
MAX_TEXT = 20_000
MAX_ID = 200
MAX_REVISION = 2**53
LEAD = 1000
EPOCH = datetime.fromtimestamp(0, UTC)

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID, extra_json_schema={"x-also": "integer"})]
Revision = Annotated[int, Meta(ge=0, le=MAX_REVISION, description="An edit has a higher revision.")]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Time = Annotated[
    datetime,
    Meta(
        tz=True,
        description="ISO 8601 (UTC if it names no zone), or time since the epoch in s, ms, µs or ns.",
        extra_json_schema={"x-also": "number"},
    ),
]

Key = tuple[str, str]
"""A site, and the id there of a comment or an article."""


class _Event(Struct, tag_field="type", kw_only=True, gc=False, omit_defaults=True):
    site: Id
    event_id: Id | None = None


class Article(_Event, tag="article", kw_only=True):
    """An article that comments are judged against, or an edit of it."""

    article_id: Id
    revision: Revision = 1
    title: str = ""
    body: str = ""


class _AboutComment(_Event, kw_only=True):
    comment_id: Id

    @property
    def key(self) -> Key:
        return self.site, self.comment_id


class Comment(_AboutComment, tag="comment", kw_only=True):
    """A comment, or an edit of it."""

    text: Text
    revision: Revision = 1
    article_id: Id | None = None
    parent_id: Id | None = None
    author_id: Id | None = None
    created_at: Time | None = None

    def posted_at(self, received_at: datetime) -> datetime:
        """No later than its receipt, and no earlier than any database can hold."""
        return max(EPOCH, min(self.created_at or received_at, received_at))


class Delete(_AboutComment, tag="delete", kw_only=True):
    """The comment is gone from the site. Its text is erased, for good."""


class Report(_AboutComment, tag="report", kw_only=True):
    """A reader asks the patrol to look at the comment."""

    reporter_id: Id | None = None
    reason: Text | None = None
    rights_holder: Annotated[bool, Meta(description="A request for removal, from one whose rights it harms.")] = False


class Appeal(_AboutComment, tag="appeal", kw_only=True):
    """The author contests the decision."""

    note: Text | None = None


Event = Article | Comment | Delete | Report | Appeal


def lead(title: str, body: str) -> str:
    """The part of an article that relevance is judged by. Never empty."""
    return f"{title}\n{body[:LEAD]}"[:LEAD]
