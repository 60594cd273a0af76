"""Train, import and build model bundles."""

import importlib.util
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast, get_args

import typer

from mimawari.cli.options import Encoding, Model, Out
from mimawari.errors import MimawariError
from mimawari.learning.recipe import Ingredient, Recipe
from mimawari.progress import say

if TYPE_CHECKING:
    from mimawari.scoring.bundle import Manifest

app = typer.Typer(help=__doc__, no_args_is_help=True)

Data = Annotated[
    Path, typer.Argument(exists=True, file_okay=False, help="The folder of corpora; see docs/training.md.")
]
Base = Annotated[str | None, typer.Option(help="An encoder's name on huggingface.co, or its folder.")]
Layers = Annotated[int | None, typer.Option(min=1, help="How many of the base's layers to keep.")]
Epochs = Annotated[int, typer.Option(min=1)]
LeftOut = StrEnum("LeftOut", get_args(Ingredient))  # type: ignore[misc]


@app.command()
def pretrain(
    files: Annotated[list[Path], typer.Argument(help="Stages, in order: events, or rows with `context` and `text`.")],
    out: Out,
    base: Base = None,
    layers: Layers = None,
    epochs: Epochs = 1,
    encoding: Encoding = "utf-8",
) -> None:
    """Adapt a base encoder to unlabelled text, for `fit --start`. Run it again to resume after an interruption."""
    need_train_extra()
    from mimawari.learning.archive import read_stages

    stages = [stage for file in files for stage in read_stages(file, encoding)]
    from mimawari.learning import pretrain as pretraining

    pretraining.pretrain(_manifest(base, layers), stages, epochs, out)
    say(f"Wrote {out}. Name it as --start of `mimawari model fit`, with the same base and layers.")


@app.command()
def fit(
    data: Data,
    out: Out,
    base: Base = None,
    layers: Layers = None,
    epochs: Epochs = Recipe.epochs,
    rate: Annotated[float, typer.Option(min=0, help="The peak learning rate.")] = Recipe.rate,
    start: Annotated[Path | None, typer.Option(help="The folder that `pretrain` wrote.")] = None,
    lessons: Annotated[list[Path] | None, typer.Option(help="A file that `teach` wrote. Repeat for several.")] = None,
    without: Annotated[list[LeftOut] | None, typer.Option(help="Leave this out, to measure what it adds.")] = None,
) -> None:
    """Train a bundle from a base encoder. Run it again to resume after an interruption."""
    need_train_extra()
    from mimawari.learning.train import train_bundle

    left_out = frozenset(cast(Ingredient, str(each)) for each in without or ())
    recipe = Recipe(epochs=epochs, rate=rate, start=start, lessons=tuple(lessons or ()), without=left_out)
    say(f"Wrote {train_bundle(data, out, _manifest(base, layers), recipe).version} to {out}.")


@app.command()
def teach(
    data: Data,
    teacher: Annotated[Path, typer.Option(help="A larger bundle, or an imported classifier.")],
    language: Annotated[Literal["ja", "en"], typer.Option(help="The language that the teacher is good at.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The file to write.")],
    variations: Annotated[int, typer.Option(min=0, help="How many spliced texts to score as well.")] = 100_000,
) -> None:
    """Have a teacher score the training text, for `fit --lessons`."""
    need_train_extra()
    from mimawari.evaluation.corpus import Corpus
    from mimawari.learning.lessons import write_lessons
    from mimawari.learning.mixture import Mixture
    from mimawari.scoring.build import serving_bundle
    from mimawari.scoring.engine import Engine

    examples = Mixture(Corpus(data, "train"), Recipe()).everything(language)
    write_lessons(Engine.in_process(serving_bundle(teacher)), examples, variations, out)


@app.command("import")
def import_classifier(
    name: Annotated[str, typer.Argument(help="A sequence classifier's name on huggingface.co, or its folder.")],
    out: Out,
    label: Annotated[
        list[str] | None, typer.Option(help="One of its labels and one of our scores, as in threat=violence.")
    ] = None,
) -> None:
    """Make a bundle that scores toxicity with someone else's classifier."""
    need_train_extra()
    from mimawari.learning import importing

    say(f"Wrote {importing.import_classifier(name, label or [], out).version} to {out}.")


@app.command()
def build(out: Out, model: Model = None) -> None:
    """Write a bundle with its base encoder built in, for a machine that cannot reach huggingface.co."""
    from mimawari.scoring import build as building
    from mimawari.scoring.bundle import Bundle
    from mimawari.settings import load_settings

    building.build(Bundle.open(model or load_settings().model or building.DEFAULT_BUNDLE), out)


@app.command()
def repository(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="Give Triton its subfolder `models`.")],
    once: Annotated[bool, typer.Option("--once", help="Write it as the registry stands, and stop.")] = False,
) -> None:
    """Keep a Triton model repository in step with the registry, for a Triton that polls it."""
    import asyncio
    import signal

    from mimawari.local.repository import Repository
    from mimawari.logs import configure_logs
    from mimawari.scoring.build import serving_bundle
    from mimawari.settings import load_settings

    settings = load_settings()
    configure_logs(settings.log_level)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(Repository(folder, serving_bundle(settings.model)).follow(settings.database(), once))


def _manifest(base: str | None, layers: int | None) -> "Manifest":
    """The default bundle's, but for what is named."""
    from msgspec.structs import replace

    from mimawari.scoring.build import DEFAULT_BUNDLE
    from mimawari.scoring.bundle import Bundle

    usual = Bundle.open(DEFAULT_BUNDLE).manifest
    name = str(Path(base).resolve()) if base and Path(base).is_dir() else base or usual.base
    revision = usual.base_revision if name == usual.base else None
    return replace(usual, base=name, base_revision=revision, layers=layers or usual.layers, thresholds={})


def need_train_extra() -> None:
    if not all(importlib.util.find_spec(name) for name in ("torch", "transformers", "onnxscript")):
        raise MimawariError('This needs the `train` extra. In the repository, run: pip install ".[train]"')
