"""Flame watch: threads, each site's attention, and held and closed sections."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    tables: dict[str, dict[str, Any]] = {
        "threads": {"article_id": _ID, "comments": sa.Integer(), "risk": sa.Double(), "is_hot": sa.Boolean()}
        | {"updated_at": _MOMENT, "state": sa.LargeBinary()},
        "attention": {"minute": sa.BigInteger(), "comments": sa.Integer(), "updated_at": _MOMENT},
        "sections": {
            "article_id": _ID,
            "seq": sa.Integer(),
            "state": sa.Text(),
            "source": sa.Text(),
            "issued_at": _MOMENT,
        },
    }
    for table, kinds in tables.items():
        columns = (sa.Column(name, kind, nullable=False) for name, kind in ({"site": _ID} | kinds).items())
        op.create_table(table, *columns, sa.PrimaryKeyConstraint("site", next(iter(kinds))))
    op.create_index("threads_by_time", "threads", ["updated_at"])
    op.create_index("sections_by_seq", "sections", ["site", "seq"])
    op.add_column("sites", sa.Column("section_changes", sa.Integer))
    op.create_table("relays", sa.Column("kafka", _ID, primary_key=True))
    op.execute("INSERT INTO relays SELECT '' WHERE EXISTS (SELECT 1 FROM decisions)")
    if op.get_context().dialect.name == "postgresql":
        op.execute(
            "ALTER TABLE threads ALTER state SET STORAGE EXTERNAL"
        )  # It is rewritten often, and barely compresses.
