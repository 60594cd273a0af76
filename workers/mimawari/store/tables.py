"""The schema. A change here needs a migration, and a test holds the two together."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    column,
    true,
)


class Moment(TypeDecorator[datetime]):
    """A time in UTC, also on SQLite, which drops the zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC)


# Ids compare as bytes, which is several times faster than by language.
Id = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _comment_key() -> list[Column[str]]:
    return [Column("site", Id, primary_key=True), Column("comment_id", Id, primary_key=True)]


articles = Table(
    "articles",
    metadata,
    Column("site", Id, primary_key=True),
    Column("article_id", Id, primary_key=True),
    _required("revision", BigInteger),
    _required("title", Text),
    _required("body", Text),
    _required("received_at", Moment),
    Index("articles_by_time", "received_at"),
)

# One `Case` a row, with its fields in this order. The row is the comment's lock.
comments = Table(
    "comments",
    metadata,
    *_comment_key(),
    _required("revision", BigInteger),
    Column("text", Text),
    Column("article_id", Id),
    Column("parent_id", Id),
    Column("author_id", Id),
    Column("created_at", Moment),
    _required("seq", Integer),
    _required("action", Text),
    Column("source", Text),
    Column("unscored_floor", Text),
    Column("flag", Text),
    _required("reported", Boolean),
    _required("appealed", Boolean),
    _required("patrol_hid", Boolean),
    _required("awaits_article", Boolean),
    _required("deleted", Boolean),
    _required("seen", LargeBinary),
    Index(
        "comments_awaiting_article",
        "site",
        "article_id",
        postgresql_where=column("awaits_article"),
        sqlite_where=column("awaits_article") == true(),
    ),
)

earlier_texts = Table(
    "earlier_texts",
    metadata,
    *_comment_key(),
    Column("revision", BigInteger, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    _required("text", Text),
)

# Append-only, by trigger. It holds no text.
decisions = Table(
    "decisions",
    metadata,
    *_comment_key(),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    _required("revision", BigInteger),
    _required("action", Text),
    _required("source", Text),
    Column("reviewer", Text),
    _required("decided_at", Moment),
    _required("body", Text),
)

# Reports and appeals.
requests = Table(
    "requests",
    metadata,
    *_comment_key(),
    Column("digest", LargeBinary, primary_key=True),
    _required("kind", Text),
    Column("reporter_id", Id),
    Column("note", Text),
    _required("received_at", Moment),
)

# Open items only. What closed one is in the decisions.
review_items = Table(
    "review_items",
    metadata,
    *_comment_key(),
    _required("queue", Text),
    _required("opened_at", Moment),
    Index("review_items_by_queue", "site", "queue", "opened_at"),
)

# One `DeadLetter` a row, with its fields in this order.
dead_letters = Table(
    "dead_letters",
    metadata,
    Column("id", Id, primary_key=True),
    _required("cause", Text),
    _required("detail", Text),
    _required("topic", Text),
    _required("partition", Integer),
    _required("offset", BigInteger),
    Column("site", Id),
    Column("comment_id", Id),
    _required("received_at", Moment),
    Column("original", LargeBinary),
    _required("state", Text),
    Index("dead_letters_by_comment", "site", "comment_id"),
)

# A row holds one transaction's messages for one topic. Ids are never reused, or a slow relay
# could mark a new row as sent.
outbox = Table(
    "outbox",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("topic", Text),
    _required("messages", LargeBinary),
    Column("claimed_until", Moment),
    sqlite_autoincrement=True,
)
