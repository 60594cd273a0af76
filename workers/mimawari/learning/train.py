"""From the corpora to a finished bundle."""

from hashlib import sha256
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import torch
from msgspec.structs import replace

from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus
from mimawari.events.scores import Threshold
from mimawari.learning import conflict
from mimawari.learning.calibrate import Calibration
from mimawari.learning.descent import descend, trained
from mimawari.learning.draft import Draft
from mimawari.learning.finetune import Finetuning
from mimawari.learning.lexical import fit_wording
from mimawari.learning.mixture import Mixture
from mimawari.learning.pretrain import models
from mimawari.learning.recipe import Recipe
from mimawari.learning.topicality import calibrate_relevance
from mimawari.progress import step
from mimawari.scoring.build import build
from mimawari.scoring.bundle import Array, Bundle, Manifest
from mimawari.scoring.relevance import WEIGHT, Relevance


def train_bundle(data: Path, out: Path, manifest: Manifest, recipe: Recipe) -> Bundle:
    """Train on the train split of `data` and calibrate on its dev split. Resumes if it was interrupted."""
    torch.manual_seed(recipe.seed)
    train = Corpus(data, "train")
    with step("Reading the corpora"):
        mixture = Mixture(train, recipe)
        written = [] if "written" in recipe.without else train.threads(WRITTEN_THREADS)
        threads = train.threads("news_threads") + written + train.reports()
    network, towers, tokenizer = models(manifest, recipe.start)
    finetuning = Finetuning(network, tokenizer, mixture)
    out.mkdir(parents=True, exist_ok=True)
    # Named for its run, so that a run with other settings, data or starting weights does not go on from it.
    texts = [(each.text, each.level, each.strength) for each in mixture.epoch(Random(0))]
    start = sum(value.sum().item() for value in trained(network).values())
    run = repr((manifest, recipe.epochs, recipe.rate, recipe.seed, round(start, 1), texts))
    checkpoint = out / f"checkpoint-{sha256(run.encode()).hexdigest()[:8]}.pt"
    descend(network, finetuning.steps, recipe, checkpoint)
    towers.fit(threads)
    with step("Measuring ranges for quantisation, and fitting the n-gram table"):
        weights = network.export(finetuning.samples(1000)) | towers.export() | fit_wording(mixture.weighted())
    bundle = finish(manifest, weights, data, out)
    checkpoint.unlink()
    return bundle


def finish(manifest: Manifest, weights: dict[str, Array], data: Path, out: Path) -> Bundle:
    """Calibrate trained weights, choose thresholds, and write the bundle."""
    with TemporaryDirectory() as scratch:
        built = build(Bundle.write(Path(scratch), manifest, weights), Path(scratch))
        draft = Draft(
            built.folder, manifest, built.version, weights | conflict.blank(Relevance(built).table.shape[1] + WEIGHT)
        )
        with step("Calibrating and choosing thresholds"):
            train, dev = Corpus(data, "train"), Corpus(data, "dev")
            # An off-topic comment harms no one, so it is never hidden.
            off_topic = Threshold(review=calibrate_relevance(draft, train.threads(), dev.threads()))
            thresholds = Calibration(draft, dev).run() | {"off_topic": off_topic}
        with step("Fitting the conflict model"):
            draft.arrays.update(conflict.refit(draft, train))
    return Bundle.write(out, replace(manifest, thresholds=thresholds), draft.arrays)
