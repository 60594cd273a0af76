"""The schema. A change here needs a migration, and a test holds the two together."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    DateTime,
    Dialect,
    Double,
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
from sqlalchemy.dialects.postgresql import ARRAY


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


def _serial() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _partial(name: str, *columns: str, where: ColumnElement[bool]) -> Index:
    return Index(name, *columns, postgresql_where=where, sqlite_where=where)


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
    _required("rights_holder", Boolean),
    _required("escalated", Boolean),
    _required("turn", Integer),
    Column("purged_revision", BigInteger),
    _partial("comments_by_author", "site", "author_id", "created_at", where=column("author_id").is_not(None)),
    _partial("comments_by_parent", "site", "parent_id", "created_at", where=column("parent_id").is_not(None)),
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
    Index("decisions_by_time", "site", "decided_at", "comment_id", "seq"),
    _partial("decisions_that_hide", "site", "decided_at", where=column("action") == "hide"),
)

# Each bundle's own thresholds, without which a stored score could not be decided again.
models = Table("models", metadata, Column("version", Id, primary_key=True), _required("body", Text))

# Reports and appeals, and from an account escalations and disputes. A dispute's note is the second opinion.
requests = Table(
    "requests",
    metadata,
    *_comment_key(),
    Column("digest", LargeBinary, primary_key=True),
    _required("kind", Text),
    Column("reporter_id", Id),
    Column("note", Text),
    _required("received_at", Moment),
    Column("settled_at", Moment),
    Column("outcome", Text),
    Index("requests_by_time", "site", "received_at"),
    _partial("requests_by_reporter", "site", "reporter_id", where=column("reporter_id").is_not(None)),
    _partial("requests_with_text", "site", "received_at", where=column("note").is_not(None)),
)

# Open items only, served by `due`: when they opened, less their head start.
# What closed one is in the verdicts or the decisions.
review_items = Table(
    "review_items",
    metadata,
    *_comment_key(),
    _required("queue", Text),
    _required("opened_at", Moment),
    _required("due", Moment),
    Column("article_id", Id),
    _required("reasons", Text),
    _required("reporters", Integer),
    _required("minor", Boolean),
    _required("sampled", Boolean),
    _required("likeness", LargeBinary),
    Column("claimed_by", Id),
    Column("claimed_until", Moment),
    Index("review_items_by_due", "due"),
    Index("review_items_by_queue", "site", "queue", "due"),
    Index("review_items_by_article", "article_id"),
    Index("review_items_by_likeness", "likeness"),
    _partial("review_items_by_claim", "claimed_by", where=column("claimed_by").is_not(None)),
)

skips = Table("skips", metadata, *_comment_key(), Column("reviewer", Id, primary_key=True), _required("until", Moment))

# What patrol did to a comment, and the `standing` before it. `digest` names the text that was judged. `prior_action` is
# automation's, or for a second opinion the first verdict's. `overruled_by` is a later deed on the same text.
verdicts = Table(
    "verdicts",
    metadata,
    _serial(),
    _required("deed", Id),
    _required("site", Id),
    _required("comment_id", Id),
    _required("seq", Integer),
    _required("turn", Integer),
    _required("revision", BigInteger),
    Column("digest", LargeBinary),
    _required("action", Text),
    _required("reasons", Text),
    _required("reviewer", Id),
    _required("method", Text),
    Column("queue", Text),
    Column("opened_at", Moment),
    _required("prior_action", Text),
    Column("prior_reason", Text),
    _required("sampled", Boolean),
    Column("seconds", Integer),
    _required("standing", LargeBinary),
    _required("decided_at", Moment),
    _required("undone", Boolean),
    Column("overruled_by", Id),
    Index("verdicts_by_deed", "deed"),
    Index("verdicts_by_comment", "site", "comment_id"),
    Index("verdicts_by_time", "site", "decided_at"),
)

# A site's open items, every few minutes.
backlog_samples = Table(
    "backlog_samples",
    metadata,
    Column("site", Id, primary_key=True),
    Column("at", Moment, primary_key=True),
    _required("open", Integer),
    _required("oldest_seconds", Double),
)

# A comment's grams, and its `place` in the order of indexing.
search_index = Table(
    "search_index",
    metadata,
    *_comment_key(),
    _required("place", BigInteger),
    _required("grams", LargeBinary().with_variant(ARRAY(Integer), "postgresql")),
    Index("search_index_by_place", "site", "place", unique=True),
    Index("search_index_by_gram", "grams", postgresql_using="gin").ddl_if("postgresql"),
)

# What one transaction leaves for the background. Like the outbox, it has no cursor to skip a row.
chores = Table(
    "chores",
    metadata,
    _serial(),
    _required("kind", Text),
    _required("entries", LargeBinary),
    Index("chores_by_kind", "kind", "id"),
    sqlite_autoincrement=True,
)

# The row is the lock on the site's policy. `purged_to` is how far the purge has walked its decisions.
sites = Table(
    "sites",
    metadata,
    Column("site", Id, primary_key=True),
    Column("policy_version", Integer),
    Column("surge_until", Moment),
    Column("retention_days", Integer),
    Column("purged_to", Text),
    Column("last_erasure", Moment),
    Column("section_changes", Integer),
    Column("brake_changes", Integer),
)

policies = Table(
    "policies",
    metadata,
    Column("site", Id, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    _required("body", Text),
    _required("origin", Text),
    _required("author", Id),
    _required("created_at", Moment),
)

# An edited policy, and how far its back-test has come.
drafts = Table(
    "drafts",
    metadata,
    Column("id", Id, primary_key=True),
    _required("site", Id),
    _required("base", Text),
    _required("body", Text),
    _required("author", Id),
    _required("created_at", Moment),
    _required("findings", Text),
    _required("finished", Boolean),
)

# `swept_to` is how far a term has been applied to earlier comments, and null once that is done.
watch_terms = Table(
    "watch_terms",
    metadata,
    _serial(),
    _required("site", Id),
    _required("phrase", Text),
    _required("action", Text),
    _required("author", Id),
    _required("created_at", Moment),
    _required("until", Moment),
    Column("swept_to", Text),
    Index("watch_terms_by_site", "site", "until"),
)

# Append-only, by trigger. It holds no text. An entry about no one site has the site "".
audit_log = Table(
    "audit_log",
    metadata,
    _serial(),
    _required("at", Moment),
    _required("site", Id),
    _required("actor", Id),
    _required("act", Text),
    Column("subject", Id),
    _required("detail", Text),
    Index("audit_log_by_site", "site", "id"),
    Index("audit_log_by_actor", "actor", "id"),
    Index("audit_log_by_subject", "subject", "id"),
)

# An account has a password or signs in through OIDC, never both. `issued_by` is an admin who knows the password.
accounts = Table(
    "accounts",
    metadata,
    Column("name", Id, primary_key=True),
    Column("password_hash", Text),
    Column("issued_by", Id),
    Column("oidc_subject", Text),
    Column("language", Text),
    Column("theme", Text),
    _required("blur", Boolean),
)

# A role on the site "" holds on every site.
roles = Table(
    "roles",
    metadata,
    Column("account", Id, primary_key=True),
    Column("site", Id, primary_key=True),
    _required("role", Text),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    _required("account", Id),
    _required("created_at", Moment),
    _required("used_at", Moment),
    Index("sessions_by_account", "account"),
)

throttles = Table(
    "throttles",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    _required("spent", Integer),
    _required("until", Moment),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Id, primary_key=True),
    _required("digest", LargeBinary),
    _required("site", Id),
    _required("label", Text),
    _required("rate", Double),
    _required("created_at", Moment),
    Column("revoked_at", Moment),
)

# A site's decisions, numbered by one writer after they commit.
feed = Table(
    "feed",
    metadata,
    Column("site", Id, primary_key=True),
    Column("place", BigInteger, primary_key=True, autoincrement=False),
    _required("comment_id", Id),
    _required("seq", Integer),
)

# Scores that a site suggests for a text. Its `comment_id` is "" if it names none.
feedback = Table(
    "feedback",
    metadata,
    *_comment_key(),
    Column("digest", LargeBinary, primary_key=True),
    _required("text", Text),
    _required("scores", Text),
    _required("received_at", Moment),
    Index("feedback_by_text", "site", "digest"),
    Index("feedback_by_time", "site", "received_at"),
)

# `author_id` is kept only until the erasure is finished.
erased_authors = Table(
    "erased_authors",
    metadata,
    Column("site", Id, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    _required("erased_at", Moment),
    Column("author_id", Id),
    _partial("erased_authors_unfinished", "erased_at", where=column("author_id").is_not(None)),
)

holds = Table(
    "holds",
    metadata,
    *_comment_key(),
    _required("reference", Text),
    _required("placed_by", Id),
    _required("placed_at", Moment),
    Column("author_id", Id),
    Column("created_at", Moment),
)

held_texts = Table(
    "held_texts",
    metadata,
    *_comment_key(),
    Column("revision", BigInteger, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    _required("text", Text),
)

# Flame watch's state of each article that has had a comment lately.
threads = Table(
    "threads",
    metadata,
    Column("site", Id, primary_key=True),
    Column("article_id", Id, primary_key=True),
    _required("comments", Integer),
    _required("risk", Double),
    _required("is_hot", Boolean),
    _required("updated_at", Moment),
    _required("state", LargeBinary),
    Index("threads_by_time", "updated_at"),
)

# A site's comments in each minute since the epoch.
attention = Table(
    "attention",
    metadata,
    Column("site", Id, primary_key=True),
    Column("minute", BigInteger, primary_key=True, autoincrement=False),
    _required("comments", Integer),
    _required("updated_at", Moment),
)

# An article's last `SectionChange`, with its fields in this order.
sections = Table(
    "sections",
    metadata,
    Column("site", Id, primary_key=True),
    Column("article_id", Id, primary_key=True),
    _required("seq", Integer),
    _required("state", Text),
    _required("source", Text),
    _required("issued_at", Moment),
    Index("sections_by_seq", "site", "seq"),
)

# The registry. A row never changes, by trigger. `site` is the one that it was first trained or brought for.
bundles = Table(
    "bundles",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    _required("version", Id),
    _required("checksum", Text),
    _required("site", Id),
    _required("note", Text),
    _required("created_at", Moment),
    _required("manifest", LargeBinary),
    _required("weights", LargeBinary),
    Index("bundles_by_version", "version", unique=True),
)

rollouts = Table("rollouts", metadata, Column("site", Id, primary_key=True), _required("body", Text))

# A site's first decisions under each model and policy, against the `usual` share of hides before, if that is known.
regimes = Table(
    "regimes",
    metadata,
    Column("site", Id, primary_key=True),
    Column("model", Id, primary_key=True),
    Column("policy", Id, primary_key=True),
    _required("began_at", Moment),
    Column("usual", Double),
    _required("decided", Integer),
    _required("hidden", Integer),
    Column("braked_at", Moment),
    Column("released_at", Moment),
)

# It holds no text: an emerging word is a place in a comment.
drift_windows = Table(
    "drift_windows",
    metadata,
    Column("site", Id, primary_key=True),
    Column("ended_at", Moment, primary_key=True),
    Column("model", Id, primary_key=True),
    _required("body", Text),
    _required("moments", LargeBinary),
)

# It holds no text: a member names a verdict.
training_sets = Table(
    "training_sets",
    metadata,
    Column("version", Id, primary_key=True),
    _required("site", Id),
    _required("created_at", Moment),
    _required("members", LargeBinary),
)

trainings = Table(
    "trainings",
    metadata,
    Column("site", Id, primary_key=True),
    Column("asked_at", Moment, primary_key=True),
    _required("cause", Text),
    _required("state", Text),
    _required("attempts", Integer),
    Column("leased_until", Moment),
    Column("report", Text),
)

# Each Kafka that a role has run with.
relays = Table("relays", metadata, Column("kafka", Id, primary_key=True))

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
    _serial(),
    _required("topic", Text),
    _required("messages", LargeBinary),
    Column("claimed_until", Moment),
    sqlite_autoincrement=True,
)
