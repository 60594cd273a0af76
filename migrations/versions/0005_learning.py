"""The learning loop: the registry, roll-outs, the brake, drift, training sets and their runs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    content = {"site": _ID, "note": sa.Text, "created_at": _MOMENT, "manifest": sa.LargeBinary}
    _create(
        "bundles", {"number": sa.Integer}, {"version": _ID, "checksum": sa.Text} | content | {"weights": sa.LargeBinary}
    )
    op.create_index("bundles_by_version", "bundles", ["version"], unique=True)
    _create("rollouts", {"site": _ID}, {"body": sa.Text})
    _create(
        "regimes",
        {"site": _ID, "model": _ID, "policy": _ID},
        {"began_at": _MOMENT, "decided": sa.Integer, "hidden": sa.Integer},
        {"usual": sa.Double, "braked_at": _MOMENT, "released_at": _MOMENT},
    )
    op.add_column("sites", sa.Column("brake_changes", sa.Integer))
    _create(
        "drift_windows", {"site": _ID, "ended_at": _MOMENT, "model": _ID}, {"body": sa.Text, "moments": sa.LargeBinary}
    )
    _create("training_sets", {"version": _ID}, {"site": _ID, "created_at": _MOMENT, "members": sa.LargeBinary})
    _create(
        "trainings",
        {"site": _ID, "asked_at": _MOMENT},
        {"cause": sa.Text, "state": sa.Text, "attempts": sa.Integer},
        {"leased_until": _MOMENT, "report": sa.Text},
    )
    if op.get_context().dialect.name == "postgresql":
        op.execute("CREATE TRIGGER bundles_immutable BEFORE UPDATE ON bundles EXECUTE FUNCTION append_only()")
        op.execute("ALTER TABLE bundles ALTER weights SET STORAGE EXTERNAL")  # They are compressed already.
    else:
        op.execute(
            "CREATE TRIGGER bundles_no_update BEFORE UPDATE ON bundles "
            "BEGIN SELECT RAISE(ABORT, 'bundles is append-only'); END"
        )


def _create(table: str, key: dict[str, Any], required: dict[str, Any], optional: dict[str, Any] | None = None) -> None:
    columns = [sa.Column(name, kind, nullable=False, autoincrement=False) for name, kind in (key | required).items()]
    columns += [sa.Column(name, kind) for name, kind in (optional or {}).items()]
    op.create_table(table, *columns, sa.PrimaryKeyConstraint(*key))
