"""Make a bundle ready to serve: add its adapters to the base encoder, and quantise."""

import json
import re
import shutil
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from mimawari.errors import MimawariError
from mimawari.events.scores import version_of
from mimawari.places import PACKAGE, cached
from mimawari.progress import step
from mimawari.scoring.bundle import (
    BUILT,
    ENCODER,
    MANIFEST,
    MERGED,
    TOKENIZER,
    TOPICS,
    WEIGHTS,
    Array,
    Bundle,
)

DEFAULT_BUNDLE = PACKAGE / "scoring" / "default_bundle"
_BUILD = 2
"""Raise this when `build` would write different files for the same bundle."""


def serving_bundle(folder: Path | None = None) -> Bundle:
    """The bundle in `folder`, or the default one. Built into the cache on first use, unless built already."""
    bundle = Bundle.open(folder or DEFAULT_BUNDLE)
    if bundle.is_built:
        return bundle
    built = cached(f"bundles/{bundle.version}-{_BUILD}", lambda target: build(bundle, target))
    return Bundle(built, bundle.manifest, bundle.version)


def unpacked(manifest: bytes, weights: bytes, like: Bundle) -> Bundle:
    """A bundle from the registry, ready to serve."""

    def fill(target: Path) -> None:
        (target / MANIFEST).write_bytes(manifest)
        (target / WEIGHTS).write_bytes(weights)
        built_like(Bundle.open(target), like, target)

    return Bundle.open(cached(f"bundles/{version_of(manifest, weights)}-{_BUILD}", fill))


def built_like(bundle: Bundle, like: Bundle, target: Path) -> Bundle:
    """As `build`; but if it has the encoder of the built `like`, it gets that one's files, and needs no download."""
    if encoder_digest(bundle) != encoder_digest(like):
        return build(bundle, target)
    share(bundle, target, () if target.samefile(bundle.folder) else (MANIFEST, WEIGHTS))
    share(like, target, BUILT)
    return Bundle(target, bundle.manifest, bundle.version)


def share(bundle: Bundle, target: Path, names: Iterable[str]) -> None:
    """Give `target` some of a bundle's files: as hard links, or on another file system as copies."""
    for name in names:
        try:
            (target / name).hardlink_to((bundle.folder / name).resolve())
        except OSError:
            shutil.copyfile(bundle.folder / name, target / name)


def encoder_digest(bundle: Bundle) -> str:
    """Of all that the built files depend on."""
    manifest, arrays = bundle.manifest, bundle.weights("encoder.") | bundle.weights("topics.")
    base = repr((_BUILD, manifest.base, manifest.base_revision, manifest.layers, manifest.classifier)).encode()
    return sha256(b"".join([base, *(arrays[name].tobytes() for name in sorted(arrays))])).hexdigest()


def build(bundle: Bundle, target: Path) -> Bundle:
    """Fill `target` with all that serving needs. Downloads the base encoder if need be."""
    from mimawari.scoring.base import fetch_base, served_tokenizer, word_embeddings
    from mimawari.scoring.graph import encoder_graph
    from mimawari.scoring.relevance import topic_table

    manifest = bundle.manifest
    if manifest.classifier:
        raise MimawariError(f"{bundle.folder} is made by `mimawari model import`. Copy the whole folder as it is.")
    with step(f"Fetching the base encoder {manifest.base}"):
        base = fetch_base(manifest)
    with step("Building the serving model"):
        tokenizer, rows = served_tokenizer(base)
        words = word_embeddings(base)[rows]
        merged = _merge(bundle, base, words)
        target.mkdir(parents=True, exist_ok=True)
        (target / ENCODER).unlink(missing_ok=True)
        if not target.samefile(bundle.folder):
            for name in (MANIFEST, WEIGHTS):
                shutil.copyfile(bundle.folder / name, target / name)
        tokenizer.save(str(target / TOKENIZER), pretty=False)
        np.save(target / TOPICS, topic_table(words, bundle.weights("topics.")))
        np.savez(target / MERGED, **merged)
        # Last, and whole or not at all: its presence is what says that the folder is built.
        (target / f"{ENCODER}.part").write_bytes(encoder_graph(merged, manifest.layers).SerializeToString())
        (target / f"{ENCODER}.part").replace(target / ENCODER)
    return Bundle(target, manifest, bundle.version)


def _merge(bundle: Bundle, base: Path, words: Array) -> dict[str, Any]:
    """The encoder as it was trained, by the names in transformers' BERT but for the embeddings."""
    from mimawari.scoring.base import FIRST_POSITION, pretrained
    from mimawari.scoring.graph import quantise_rows

    config = json.loads((base / "config.json").read_bytes())
    trained = {name: array.astype(np.float32) for name, array in bundle.weights("encoder.").items()}
    merged: dict[str, Any] = {name: array for name, array in trained.items() if not re.search(r"\.(up|down)", name)}
    with pretrained(base) as weight:
        for layer in (name.removesuffix(".up") for name in trained if name.endswith(".up")):
            up, down = (
                trained[f"{layer}.{part}"] * trained[f"{layer}.{part}.scale"][:, None] for part in ("up", "down")
            )
            merged[f"{layer}.weight"] = (weight(f"{layer}.weight") + up @ down).astype(np.float16)
        positions = weight("embeddings.position_embeddings.weight")[FIRST_POSITION[config["model_type"]] :]
        merged["positions"] = positions + weight("embeddings.token_type_embeddings.weight")[0]
    merged["words"], merged["words.scale"] = quantise_rows(words, 127)
    return merged | {"heads": config["num_attention_heads"], "epsilon": config["layer_norm_eps"]}
