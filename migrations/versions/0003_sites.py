"""The HTTP API: keys, the decision feed, feedback, how requests were settled, erasure, retention and holds."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_MOMENT = sa.DateTime(timezone=True)
_COMMENT = {"site": _ID, "comment_id": _ID}


def _create(table: str, key: dict[str, Any], required: dict[str, Any], optional: dict[str, Any]) -> None:
    op.create_table(
        table,
        *(sa.Column(name, kind, primary_key=True, autoincrement=False) for name, kind in key.items()),
        *(sa.Column(name, kind, nullable=False) for name, kind in required.items()),
        *(sa.Column(name, kind) for name, kind in optional.items()),
    )


def _partial(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))


def upgrade() -> None:
    added: dict[str, dict[str, Any]] = {
        "comments": {"purged_revision": sa.BigInteger},
        "requests": {"settled_at": _MOMENT, "outcome": sa.Text},
        "sites": {"retention_days": sa.Integer, "purged_to": sa.Text, "last_erasure": _MOMENT},
    }
    for table, columns in added.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    _partial("decisions_that_hide", "decisions", ["site", "decided_at"], "action = 'hide'")
    op.create_index("requests_by_time", "requests", ["site", "received_at"])
    _partial("requests_by_reporter", "requests", ["site", "reporter_id"], "reporter_id IS NOT NULL")
    _partial("requests_with_text", "requests", ["site", "received_at"], "note IS NOT NULL")
    _settle_requests()

    key = {"digest": sa.LargeBinary, "site": _ID, "label": sa.Text, "rate": sa.Double, "created_at": _MOMENT}
    _create("api_keys", {"id": _ID}, key, {"revoked_at": _MOMENT})
    _create("feed", {"site": _ID, "place": sa.BigInteger}, {"comment_id": _ID, "seq": sa.Integer}, {})
    op.execute(
        "INSERT INTO feed (site, place, comment_id, seq)"
        " SELECT site, row_number() OVER (PARTITION BY site ORDER BY decided_at, seq), comment_id, seq FROM decisions"
    )
    suggestion = {"text": sa.Text, "scores": sa.Text, "received_at": _MOMENT}
    _create("feedback", _COMMENT | {"digest": sa.LargeBinary}, suggestion, {})
    op.create_index("feedback_by_text", "feedback", ["site", "digest"])
    op.create_index("feedback_by_time", "feedback", ["site", "received_at"])
    _create("erased_authors", {"site": _ID, "digest": sa.LargeBinary}, {"erased_at": _MOMENT}, {"author_id": _ID})
    _partial("erased_authors_unfinished", "erased_authors", ["erased_at"], "author_id IS NOT NULL")
    hold = {"reference": sa.Text, "placed_by": _ID, "placed_at": _MOMENT}
    _create("holds", _COMMENT, hold, {"author_id": _ID, "created_at": _MOMENT})
    _create("held_texts", _COMMENT | {"revision": sa.BigInteger, "digest": sa.LargeBinary}, {"text": sa.Text}, {})


def _settle_requests() -> None:
    """By the first verdict after each. If there was none and the request is not waiting, as it came."""
    same = "site = requests.site AND comment_id = requests.comment_id"
    verdict = f"FROM decisions WHERE {same} AND source = 'patrol' AND decided_at >= received_at ORDER BY seq LIMIT 1"
    op.execute(f"UPDATE requests SET settled_at = (SELECT decided_at {verdict}), outcome = (SELECT action {verdict})")
    op.execute(
        "UPDATE requests SET settled_at = received_at,"
        f" outcome = (SELECT CASE WHEN deleted THEN 'delete' ELSE action END FROM comments WHERE {same})"
        f" WHERE settled_at IS NULL AND (SELECT deleted OR NOT (reported OR appealed) FROM comments WHERE {same})"
    )
