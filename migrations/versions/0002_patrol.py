"""The patrol console: claims, verdicts, search, policies, accounts and the audit log."""

from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0002"
down_revision = "0001"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_MOMENT = sa.DateTime(timezone=True)
_SERIAL = {"id": sa.BigInteger().with_variant(sa.Integer, "sqlite")}
_COMMENT = {"site": _ID, "comment_id": _ID}


def _create(table: str, key: dict[str, Any], required: dict[str, Any], optional: dict[str, Any]) -> sa.Table:
    return op.create_table(
        table,
        *(sa.Column(name, kind, primary_key=True, autoincrement=key is _SERIAL) for name, kind in key.items()),
        *(sa.Column(name, kind, nullable=False) for name, kind in required.items()),
        *(sa.Column(name, kind) for name, kind in optional.items()),
        sqlite_autoincrement=key is _SERIAL,
    )


def _partial(name: str, table: str, columns: list[str], present: str) -> None:
    where = sa.text(f"{present} IS NOT NULL")
    op.create_index(name, table, columns, postgresql_where=where, sqlite_where=where)


def upgrade() -> None:
    for name in ("rights_holder", "escalated"):
        op.add_column("comments", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("comments", sa.Column("turn", sa.Integer, nullable=False, server_default="0"))
    _partial("comments_by_author", "comments", ["site", "author_id", "created_at"], "author_id")
    _partial("comments_by_parent", "comments", ["site", "parent_id", "created_at"], "parent_id")
    op.create_index("decisions_by_time", "decisions", ["site", "decided_at", "comment_id", "seq"])
    _review_items()
    _verdicts()
    _search()
    _policies()
    _access()


def _review_items() -> None:
    """Items that are open keep their queue and their age, and are served oldest first."""
    open_items = op.get_bind().execute(
        sa.text(
            "SELECT i.site, i.comment_id, i.queue, i.opened_at, c.article_id, c.flag, d.body,"
            " (SELECT count(DISTINCT coalesce(reporter_id, '')) FROM requests r"
            "  WHERE r.site = i.site AND r.comment_id = i.comment_id AND kind = 'report') AS reporters"
            " FROM review_items i JOIN comments c ON c.site = i.site AND c.comment_id = i.comment_id"
            " JOIN decisions d ON d.site = c.site AND d.comment_id = c.comment_id AND d.seq = c.seq"
        ).columns(opened_at=_MOMENT)
    )
    rows = [
        {name: getattr(row, name) for name in ("site", "comment_id", "queue", "opened_at", "article_id", "reporters")}
        | {"due": row.opened_at, "reasons": f" {' '.join(msgspec.json.decode(row.body)['reasons'])} "}
        | {"minor": row.queue == "audit", "sampled": row.flag == "audit", "likeness": row.comment_id.encode()}
        for row in open_items
    ]
    op.drop_table("review_items")
    table = _create(
        "review_items",
        _COMMENT,
        {"queue": sa.Text, "opened_at": _MOMENT, "due": _MOMENT, "reasons": sa.Text, "reporters": sa.Integer}
        | {"minor": sa.Boolean, "sampled": sa.Boolean, "likeness": sa.LargeBinary},
        {"article_id": _ID, "claimed_by": _ID, "claimed_until": _MOMENT},
    )
    op.bulk_insert(table, rows)
    op.create_index("review_items_by_due", "review_items", ["due"])
    op.create_index("review_items_by_queue", "review_items", ["site", "queue", "due"])
    op.create_index("review_items_by_article", "review_items", ["article_id"])
    op.create_index("review_items_by_likeness", "review_items", ["likeness"])
    _partial("review_items_by_claim", "review_items", ["claimed_by"], "claimed_by")
    _create("skips", _COMMENT | {"reviewer": _ID}, {"until": _MOMENT}, {})
    _create("backlog_samples", {"site": _ID, "at": _MOMENT}, {"open": sa.Integer, "oldest_seconds": sa.Double}, {})


def _verdicts() -> None:
    _create(
        "verdicts",
        _SERIAL,
        _COMMENT
        | {"deed": _ID, "seq": sa.Integer, "turn": sa.Integer, "revision": sa.BigInteger, "reviewer": _ID}
        | dict.fromkeys(["action", "reasons", "method", "prior_action"], sa.Text)
        | {"sampled": sa.Boolean, "undone": sa.Boolean, "standing": sa.LargeBinary, "decided_at": _MOMENT},
        {
            "digest": sa.LargeBinary,
            "queue": sa.Text,
            "opened_at": _MOMENT,
            "prior_reason": sa.Text,
            "overruled_by": _ID,
            "seconds": sa.Integer,
        },
    )
    op.create_index("verdicts_by_deed", "verdicts", ["deed"])
    op.create_index("verdicts_by_comment", "verdicts", ["site", "comment_id"])
    op.create_index("verdicts_by_time", "verdicts", ["site", "decided_at"])
    _create(
        "audit_log",
        _SERIAL,
        {"at": _MOMENT, "site": _ID, "actor": _ID, "act": sa.Text, "detail": sa.Text},
        {"subject": _ID},
    )
    for name in ("site", "actor", "subject"):
        op.create_index(f"audit_log_by_{name}", "audit_log", [name, "id"])
    if op.get_context().dialect.name == "postgresql":
        op.execute(
            "CREATE TRIGGER audit_log_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_log "
            "EXECUTE FUNCTION append_only()"
        )
    else:
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER audit_log_no_{change} BEFORE {change} ON audit_log "
                "BEGIN SELECT RAISE(ABORT, 'audit_log is append-only'); END"
            )


def _search() -> None:
    grams = sa.LargeBinary().with_variant(ARRAY(sa.Integer), "postgresql")
    _create("search_index", _COMMENT, {"place": sa.BigInteger, "grams": grams}, {})
    op.create_index("search_index_by_place", "search_index", ["site", "place"], unique=True)
    if op.get_context().dialect.name == "postgresql":
        op.create_index("search_index_by_gram", "search_index", ["grams"], postgresql_using="gin")
        # Statistics on grams would be out of date with each era, and are slow to gather.
        op.execute("ALTER TABLE search_index ALTER grams SET STATISTICS 0")
    chores = _create("chores", _SERIAL, {"kind": sa.Text, "entries": sa.LargeBinary}, {})
    op.create_index("chores_by_kind", "chores", ["kind", "id"])
    keys = op.get_bind().execute(sa.text("SELECT site, comment_id FROM comments ORDER BY created_at"))
    packed = [msgspec.msgpack.encode(list(map(tuple, some))) for some in keys.partitions(1000)]
    op.bulk_insert(chores, [{"kind": "index", "entries": each} for each in packed])


def _policies() -> None:
    _create("models", {"version": _ID}, {"body": sa.Text}, {})
    _create("sites", {"site": _ID}, {}, {"policy_version": sa.Integer, "surge_until": _MOMENT})
    op.execute("INSERT INTO sites (site) SELECT DISTINCT site FROM comments")
    made = {"author": _ID, "created_at": _MOMENT}
    _create("policies", {"site": _ID, "version": sa.Integer}, made | {"body": sa.Text, "origin": sa.Text}, {})
    _create(
        "drafts",
        {"id": _ID},
        made | {"site": _ID, "finished": sa.Boolean} | dict.fromkeys(["base", "body", "findings"], sa.Text),
        {},
    )
    _create(
        "watch_terms",
        _SERIAL,
        made | {"site": _ID, "phrase": sa.Text, "action": sa.Text, "until": _MOMENT},
        {"swept_to": sa.Text},
    )
    op.create_index("watch_terms_by_site", "watch_terms", ["site", "until"])


def _access() -> None:
    optional = dict.fromkeys(["password_hash", "oidc_subject", "language", "theme"], sa.Text)
    _create("accounts", {"name": _ID}, {"blur": sa.Boolean}, optional | {"issued_by": _ID})
    _create("roles", {"account": _ID, "site": _ID}, {"role": sa.Text}, {})
    _create("sessions", {"digest": sa.LargeBinary}, {"account": _ID, "created_at": _MOMENT, "used_at": _MOMENT}, {})
    op.create_index("sessions_by_account", "sessions", ["account"])
    _create("throttles", {"digest": sa.LargeBinary}, {"spent": sa.Integer, "until": _MOMENT}, {})
