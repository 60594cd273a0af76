"""Make a bundle ready to serve: add its adapters to the base encoder, and quantise."""

import json
import shutil
from pathlib import Path

import numpy as np

from mimawari.places import PACKAGE, cached
from mimawari.progress import step
from mimawari.scoring.bundle import ENCODER, MANIFEST, TOKENIZER, WEIGHTS, Array, Bundle

DEFAULT_BUNDLE = PACKAGE / "scoring" / "default_bundle"
_BUILD = 1
"""Raise this when `build` would write different files for the same bundle."""


def serving_bundle(folder: Path | None = None) -> Bundle:
    """The bundle in `folder`, or the default one. Built into the cache on first use, unless built already."""
    bundle = Bundle.open(folder or DEFAULT_BUNDLE)
    if (bundle.folder / ENCODER).exists():
        return bundle
    built = cached(f"bundles/{bundle.version}-{_BUILD}", lambda target: build(bundle, target))
    return Bundle(built, bundle.manifest, bundle.version)


def build(bundle: Bundle, target: Path) -> Bundle:
    """Fill `target` with all that serving needs. Downloads the base encoder if need be."""
    from safetensors import safe_open

    from mimawari.scoring.base import fetch_base, served_tokenizer
    from mimawari.scoring.graph import encoder_graph

    manifest = bundle.manifest
    with step(f"Fetching the base encoder {manifest.base}"):
        base = fetch_base(manifest)
    trained = {name: array.astype(np.float32) for name, array in bundle.weights("encoder.").items()}
    with step("Building the serving model"), safe_open(base / "model.safetensors", "numpy") as pretrained:
        tokenizer, rows = served_tokenizer(base)
        # A checkpoint saved with a task head puts the encoder under a prefix.
        names = {name.removeprefix("bert.").removeprefix("roberta."): name for name in pretrained.keys()}  # noqa: SIM118

        def weight(name: str) -> Array:
            if name in trained:
                return trained[name]
            array: Array = pretrained.get_tensor(names[name]).astype(np.float32, copy=False)
            layer = name.removesuffix(".weight")
            if f"{layer}.up" in trained:
                array = array + trained[f"{layer}.up"] @ trained[f"{layer}.down"]
            return array[rows] if name == "embeddings.word_embeddings.weight" else array

        graph = encoder_graph(json.loads((base / "config.json").read_bytes()), manifest.layers, weight)
        target.mkdir(parents=True, exist_ok=True)
        if not target.samefile(bundle.folder):
            for name in (MANIFEST, WEIGHTS):
                shutil.copyfile(bundle.folder / name, target / name)
        tokenizer.save(str(target / TOKENIZER), pretty=False)
        # Last, and whole or not at all: its presence is what says that the folder is built.
        (target / f"{ENCODER}.part").write_bytes(graph.SerializeToString())
        (target / f"{ENCODER}.part").replace(target / ENCODER)
    return Bundle(target, manifest, bundle.version)
