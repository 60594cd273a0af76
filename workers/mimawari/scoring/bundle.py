"""A bundle: trained weights, calibration and thresholds under one version.

Two files define it, and are small because they hold only what was trained. `build` adds those that serve it.
"""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Self
from zipfile import is_zipfile

import msgspec
import numpy as np
from numpy.typing import NDArray

from mimawari.errors import MimawariError
from mimawari.events.scores import Model, ScoreName, Threshold, version_of

Array = NDArray[Any]

MANIFEST = "manifest.json"
WEIGHTS = "weights.npz"
ENCODER = "encoder.onnx"
MERGED = "encoder.npz"
TOKENIZER = "tokenizer.json"
TOPICS = "topics.npy"
BUILT = (TOKENIZER, TOPICS, MERGED, ENCODER)
"""What `build` adds, in that order."""
CLASSIFIER = "classifier.onnx"
CLASSIFIER_TOKENIZER = "classifier-tokenizer.json"
FORMAT = 3


class Classifier(msgspec.Struct, frozen=True, kw_only=True):
    """Someone else's sequence classifier, which scores toxicity in place of ours."""

    name: str
    digest: str
    """Of its graph, so that the bundle's version covers it."""
    labels: dict[ScoreName, list[int]]
    exclusive: bool
    """Whether its labels share one probability between them."""
    window: int


class Lineage(msgspec.Struct, frozen=True, kw_only=True):
    """Where a bundle that was trained on from another comes from."""

    parent: str
    training_set: str
    origins: dict[str, int]
    """How many of its labels had each origin."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    base: str
    """A model on huggingface.co, or a folder."""
    base_revision: str | None
    layers: int
    """How many of the base's layers are used, from the bottom."""
    thresholds: dict[ScoreName, Threshold]
    classifier: Classifier | None = None
    lineage: Lineage | None = None


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    version: str

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            manifest, weights = (folder / MANIFEST).read_bytes(), (folder / WEIGHTS).read_bytes()
            bundle = cls(folder, msgspec.json.decode(manifest, type=Manifest), version_of(manifest, weights))
        except (OSError, msgspec.DecodeError) as error:
            raise MimawariError(
                f"{folder} is not a model bundle ({error}). Name a folder that holds {MANIFEST} and {WEIGHTS}."
            ) from error
        if not is_zipfile(BytesIO(weights)):
            raise MimawariError(f"{folder / WEIGHTS} is damaged or cut short. Copy it again.")
        if bundle.manifest.format != FORMAT:
            raise MimawariError(
                f"{folder} is a bundle of format {bundle.manifest.format}, and this Mimawari reads format {FORMAT}. "
                "Make it again with this version."
            )
        return bundle

    @classmethod
    def write(cls, folder: Path, manifest: Manifest, weights: dict[str, Any]) -> Self:
        folder.mkdir(parents=True, exist_ok=True)
        for stale in (*BUILT, WEIGHTS, MANIFEST):  # Removed, not overwritten: a repository may link to them.
            (folder / stale).unlink(missing_ok=True)
        np.savez_compressed(folder / WEIGHTS, **weights)
        (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        return cls.open(folder)

    def files(self) -> tuple[bytes, bytes]:
        return (self.folder / MANIFEST).read_bytes(), (self.folder / WEIGHTS).read_bytes()

    @property
    def is_built(self) -> bool:
        return (self.folder / (CLASSIFIER if self.manifest.classifier else ENCODER)).exists()

    @property
    def model(self) -> Model:
        return Model(self.version, self.manifest.thresholds)

    def weights(self, prefix: str) -> dict[str, Array]:
        """The arrays named `prefix`…, under the rest of their names."""
        with np.load(self.folder / WEIGHTS) as arrays:
            return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
