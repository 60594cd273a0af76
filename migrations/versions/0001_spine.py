"""Comments, their decisions and review items, dead letters and the outbox."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_MOMENT = sa.DateTime(timezone=True)


def _create(table: str, key: dict[str, Any], required: dict[str, Any], optional: dict[str, Any]) -> None:
    op.create_table(
        table,
        *(sa.Column(name, kind, primary_key=True, autoincrement=False) for name, kind in key.items()),
        *(sa.Column(name, kind, nullable=False) for name, kind in required.items()),
        *(sa.Column(name, kind) for name, kind in optional.items()),
    )


def upgrade() -> None:
    comment = {"site": _ID, "comment_id": _ID}
    _create(
        "articles",
        {"site": _ID, "article_id": _ID},
        {"revision": sa.BigInteger, "title": sa.Text, "body": sa.Text, "received_at": _MOMENT},
        {},
    )
    _create(
        "comments",
        comment,
        {"revision": sa.BigInteger, "seq": sa.Integer, "action": sa.Text, "seen": sa.LargeBinary}
        | dict.fromkeys(["reported", "appealed", "patrol_hid", "awaits_article", "deleted"], sa.Boolean),
        {"article_id": _ID, "parent_id": _ID, "author_id": _ID, "created_at": _MOMENT}
        | dict.fromkeys(["source", "unscored_floor", "flag", "text"], sa.Text),
    )
    _create("earlier_texts", comment | {"revision": sa.BigInteger, "digest": sa.LargeBinary}, {"text": sa.Text}, {})
    _create(
        "decisions",
        comment | {"seq": sa.Integer},
        {"revision": sa.BigInteger, "action": sa.Text, "source": sa.Text, "decided_at": _MOMENT, "body": sa.Text},
        {"reviewer": sa.Text},
    )
    _create(
        "requests",
        comment | {"digest": sa.LargeBinary},
        {"kind": sa.Text, "received_at": _MOMENT},
        {"reporter_id": _ID, "note": sa.Text},
    )
    _create("review_items", comment, {"queue": sa.Text, "opened_at": _MOMENT}, {})
    _create(
        "dead_letters",
        {"id": _ID},
        dict.fromkeys(["cause", "detail", "topic", "state"], sa.Text)
        | {"partition": sa.Integer, "offset": sa.BigInteger, "received_at": _MOMENT},
        comment | {"original": sa.LargeBinary},
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("messages", sa.LargeBinary, nullable=False),
        sa.Column("claimed_until", _MOMENT),
        sqlite_autoincrement=True,
    )
    op.create_index("articles_by_time", "articles", ["received_at"])
    op.create_index(
        "comments_awaiting_article",
        "comments",
        ["site", "article_id"],
        postgresql_where=sa.text("awaits_article"),
        sqlite_where=sa.text("awaits_article = 1"),
    )
    op.create_index("review_items_by_queue", "review_items", ["site", "queue", "opened_at"])
    op.create_index("dead_letters_by_comment", "dead_letters", ["site", "comment_id"])

    if op.get_context().dialect.name == "postgresql":
        # A row lives for milliseconds, so compressing it is wasted work.
        op.execute("ALTER TABLE outbox ALTER messages SET STORAGE EXTERNAL")
        op.execute(
            "CREATE FUNCTION append_only() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE EXCEPTION '% is append-only', TG_TABLE_NAME; END $$"
        )
        op.execute(
            "CREATE TRIGGER decisions_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON decisions "
            "EXECUTE FUNCTION append_only()"
        )
    else:
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER decisions_no_{change} BEFORE {change} ON decisions "
                "BEGIN SELECT RAISE(ABORT, 'decisions is append-only'); END"
            )
