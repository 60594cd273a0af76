"""How a bundle is trained."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Ingredient = Literal["written", "civil", "grades", "disguises", "padding", "english"]
"""What can be left out, to measure what it adds. docs/training.md describes each."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    epochs: int = 5
    rate: float = 1.2e-3
    """The peak learning rate."""
    start: Path | None = None
    """The folder that pre-training wrote."""
    lessons: tuple[Path, ...] = ()
    """Files of a teacher's scores."""
    without: frozenset[Ingredient] = frozenset()
    forum_rows: int | None = None
    """How many of the forum's labelled posts to use, if not all."""
    seed: int = 0
