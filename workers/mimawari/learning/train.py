"""From the corpora to a finished bundle."""

from hashlib import sha256
from logging import ERROR
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from msgspec.structs import replace
from transformers.utils import logging

from mimawari.learning import calibrate, lexical
from mimawari.learning.corpus import Corpus
from mimawari.learning.finetune import Trainer
from mimawari.learning.mixture import Mixture
from mimawari.learning.network import Network
from mimawari.progress import step
from mimawari.scoring.base import fetch_base, served_tokenizer
from mimawari.scoring.build import build
from mimawari.scoring.bundle import WEIGHTS, Array, Bundle, Manifest
from mimawari.scoring.engine import Engine


def train_bundle(data: Path, out: Path, manifest: Manifest, epochs: int) -> Bundle:
    """Train on the train split of `data` and calibrate on its dev split. Resumes if it was interrupted."""
    logging.set_verbosity(ERROR)  # The base's upper layers are left out on purpose.
    torch.manual_seed(0)
    train = Corpus(data, "train")
    with step("Reading the corpora"):
        mixture, threads, reports = Mixture.of(train), train.threads(), train.reports()
    base = fetch_base(manifest)
    tokenizer, rows = served_tokenizer(base)
    network = Network(base, manifest.layers, rows)
    trainer = Trainer(network, tokenizer, mixture)
    out.mkdir(parents=True, exist_ok=True)
    # Named for its run, so that a run with other settings does not go on from it.
    checkpoint = out / f"checkpoint-{sha256(repr((manifest, epochs, data.resolve())).encode()).hexdigest()[:8]}.pt"
    trainer.run(threads, reports, epochs, checkpoint)
    with step("Measuring ranges for quantisation"):
        weights = network.export(trainer.samples(1000))
    with step("Fitting the n-gram tables"):
        examples = mixture.everything()
        weights |= lexical.fit_toxicity(examples)
        weights |= lexical.fit_rarity([each.text for each in examples] + [report.lead for report in reports])
    bundle = Bundle.write(out, *_calibrate(manifest, weights, Corpus(data, "dev")))
    checkpoint.unlink()
    return bundle


def _calibrate(manifest: Manifest, weights: dict[str, Array], dev: Corpus) -> tuple[Manifest, dict[str, Array]]:
    with TemporaryDirectory() as scratch:
        served = build(Bundle.write(Path(scratch, "draft"), manifest, weights), Path(scratch, "served"))
        with step("Calibrating and choosing thresholds"):
            weights = weights | calibrate.fit_calibration(served, dev)
            # Calibration is in the heads alone, so the encoder that was just built still serves.
            calibrated = Bundle.write(Path(scratch, "draft"), manifest, weights)
            (calibrated.folder / WEIGHTS).replace(served.folder / WEIGHTS)
            thresholds = calibrate.choose_thresholds(Engine.in_process(served), dev)
    return replace(manifest, thresholds=thresholds), weights
