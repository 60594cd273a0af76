"""What the learning loop tells a site. None of it holds text. They are keyed by the site and an empty article id."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from mimawari.events.signals import FlameAlert, SectionChange

Measure = Literal["scores", "embedding", "new_words", "reverted", "missed"]
Stage = Literal["shadow", "canary"]


class DriftAlert(Struct, frozen=True, tag="drift", tag_field="type"):
    """A site's traffic, or patrol's view of its decisions, has moved away from its reference, or has come back."""

    site: str
    model: str
    measure: Measure
    state: Literal["raised", "cleared"]
    value: Annotated[float, Meta(description="As a share of the limit: 1 or more alerts.")]
    issued_at: datetime


class BrakeAlert(Struct, frozen=True, tag="brake", tag_field="type"):
    """Automatic hides have jumped under a new model or policy and go to review instead, or a lead has ended that."""

    site: str
    model: str
    policy: str
    state: Literal["raised", "cleared"]
    hidden_share: float
    usual_share: float
    issued_at: datetime


class ModelChange(Struct, frozen=True, tag="model", tag_field="type"):
    """A bundle has moved to another stage of a site's roll-out."""

    site: str
    model: Annotated[str | None, Meta(description="Null for the bundle that the operator has configured.")]
    state: Literal["shadow", "canary", "live", "withdrawn"]
    issued_at: datetime


Alert = FlameAlert | SectionChange | DriftAlert | BrakeAlert | ModelChange
"""All that the alert topic carries."""
