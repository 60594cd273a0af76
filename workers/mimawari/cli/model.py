"""Train, measure and build model bundles."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from mimawari.errors import MimawariError

app = typer.Typer(help=__doc__, no_args_is_help=True)

Data = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The folder of corpora; see docs/model.md.")]
Out = Annotated[Path, typer.Option(file_okay=False, help="The folder to write.")]
Model = Annotated[Path | None, typer.Option(help="A model bundle's folder. By default, the configured one.")]


@app.command()
def fit(
    data: Data,
    out: Out,
    base: Annotated[str | None, typer.Option(help="An encoder's name on huggingface.co, or its folder.")] = None,
    layers: Annotated[int, typer.Option(min=1, help="How many of the base's layers to keep.")] = 6,
    epochs: Annotated[int, typer.Option(min=1)] = 5,
) -> None:
    """Train a bundle from a base encoder. Run it again to resume after an interruption."""
    _need_train_extra()
    from mimawari.learning.train import train_bundle
    from mimawari.scoring.build import DEFAULT_BUNDLE
    from mimawari.scoring.bundle import Bundle, Manifest

    usual = Bundle.open(DEFAULT_BUNDLE).manifest
    name = str(Path(base).resolve()) if base and Path(base).is_dir() else base or usual.base
    revision = usual.base_revision if name == usual.base else None
    bundle = train_bundle(data, out, Manifest(base=name, base_revision=revision, layers=layers, thresholds={}), epochs)
    print(f"Wrote {bundle.version} to {out}.", file=sys.stderr)


@app.command()
def measure(data: Data, model: Model = None, split: Literal["dev", "test"] = "test") -> None:
    """Print a bundle's quality on each held-out set, beside the n-gram baseline, as JSON Lines."""
    _need_train_extra()
    from mimawari.learning.corpus import Corpus
    from mimawari.learning.evaluate import evaluate
    from mimawari.scoring.build import serving_bundle
    from mimawari.settings import load_settings

    for figures in evaluate(serving_bundle(model or load_settings().model), Corpus(data, "train"), Corpus(data, split)):
        print(json.dumps(figures), flush=True)


@app.command()
def build(out: Out, model: Model = None) -> None:
    """Write a bundle with its base encoder built in, for a machine that cannot reach huggingface.co."""
    from mimawari.scoring import build as building
    from mimawari.scoring.bundle import Bundle
    from mimawari.settings import load_settings

    building.build(Bundle.open(model or load_settings().model or building.DEFAULT_BUNDLE), out)


def _need_train_extra() -> None:
    if not all(importlib.util.find_spec(name) for name in ("torch", "transformers", "sklearn")):
        raise MimawariError('This needs the `train` extra. In the repository, run: pip install ".[train]"')
