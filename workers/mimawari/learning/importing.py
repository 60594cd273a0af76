"""Turn a Hugging Face sequence classifier into a bundle, which then serves without PyTorch."""

import shutil
import warnings
from collections.abc import Sequence
from hashlib import file_digest
from logging import ERROR, getLogger
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from mimawari.errors import MimawariError
from mimawari.events.scores import TOXICITY_HEADS, ScoreName, Threshold
from mimawari.progress import step
from mimawari.scoring.build import serving_bundle
from mimawari.scoring.bundle import CLASSIFIER, CLASSIFIER_TOKENIZER, TOKENIZER, TOPICS, Bundle, Classifier
from mimawari.scoring.classifier import ClassifierEncoder
from mimawari.scoring.windows import Windows

_USUAL_LABELS: dict[str, ScoreName] = {
    **{head: head for head in TOXICITY_HEADS},
    "toxic": "toxicity",
    "severe_toxic": "toxicity",
    "severe_toxicity": "toxicity",
    "obscene": "profanity",
    "threat": "violence",
    "identity_hate": "hate",
    "identity_attack": "hate",
    "sexual_explicit": "sexual",
}
_LONGEST = 512
_TRIALS = ["A trial.", "Another trial, which is longer than the first, 見回り。", "And a third one."]


class _FromIds(nn.Module):
    """Takes windows as the `bert` stage gets them."""

    def __init__(self, model: nn.Module, padding: int) -> None:
        super().__init__()
        self.model, self._padding = model, padding

    def forward(self, ids: Tensor) -> Tensor:
        real = ids >= 0
        logits: Tensor = self.model(torch.where(real, ids, self._padding).long(), attention_mask=real.long()).logits
        return logits


def import_classifier(name: str, mapping: Sequence[str], out: Path) -> Bundle:
    """Relevance and conflict stay the default bundle's. Nothing is hidden until a policy says from which score."""
    if out.exists() and any(out.iterdir()):
        raise MimawariError(f"{out} is not empty. Name a new folder.")
    config = _load(AutoConfig, name)
    labels = _labels([config.id2label[index] for index in range(config.num_labels)], mapping)
    model, tokenizer = _load(AutoModelForSequenceClassification, name, dtype=torch.float32), _load(AutoTokenizer, name)
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_padding()
    backend.no_truncation()
    model.config.pad_token_id = padding = tokenizer.pad_token_id or config.pad_token_id or 0
    usual = serving_bundle()
    with TemporaryDirectory() as scratch, step(f"Converting {name} to ONNX"):
        graph = Path(scratch, CLASSIFIER)
        _export(_FromIds(model, padding).eval(), backend, graph)
        with graph.open("rb") as file:
            digest = file_digest(file, "sha256").hexdigest()
        # RoBERTa's first two positions are not for tokens.
        window = min(_LONGEST, tokenizer.model_max_length, getattr(config, "max_position_embeddings", 2**20) - 2)
        exclusive = config.num_labels > 1 and config.problem_type != "multi_label_classification"
        classifier = Classifier(name=name, digest=digest, labels=labels, exclusive=exclusive, window=window)
        thresholds = dict.fromkeys(labels, Threshold(review=0.5))
        thresholds["off_topic"] = usual.manifest.thresholds["off_topic"]
        weights = {
            key: value for key, value in usual.weights("").items() if key.startswith(("relevance.", "conflict."))
        }
        bundle = Bundle.write(out, replace(usual.manifest, classifier=classifier, thresholds=thresholds), weights)
        for file_name in (TOKENIZER, TOPICS):
            shutil.copyfile(usual.folder / file_name, out / file_name)
        backend.save(str(out / CLASSIFIER_TOKENIZER), pretty=False)
        shutil.move(graph, out / CLASSIFIER)
    return bundle


def _load(kind: Any, name: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise MimawariError(f"Cannot load {name} as a sequence classifier: {error}") from error


def _labels(names: list[str], mapping: Sequence[str]) -> dict[ScoreName, list[int]]:
    """By score, the labels that count towards it. Any kind of abuse is toxicity, unless a label says that itself."""
    known = [name.casefold() for name in names]
    pairs = [each.casefold().rpartition("=")[::2] for each in mapping]
    labels: dict[ScoreName, list[int]] = {}
    for label, score in dict.fromkeys(
        pairs or [(name, _USUAL_LABELS[name]) for name in known if name in _USUAL_LABELS]
    ):
        if label not in known or score not in TOXICITY_HEADS:
            raise MimawariError(
                f"Write each --label as LABEL=SCORE, with a label from {', '.join(names)} "
                f"and a score from {', '.join(TOXICITY_HEADS)}."
            )
        labels.setdefault(score, []).append(known.index(label))
    abuse = sorted({index for score, indices in labels.items() if score != "profanity" for index in indices})
    if not abuse:
        raise MimawariError(f"Say which of its labels ({', '.join(names)}) mean abuse: --label {names[-1]}=toxicity.")
    labels.setdefault("toxicity", abuse)
    return labels


def _export(model: nn.Module, tokenizer: Tokenizer, file: Path) -> None:
    """Checked on another shape than it was traced with, since a trace can fix a length without saying so."""
    traced, other = (torch.from_numpy(Windows(tokenizer, _TRIALS[:count], 32 + count).ids) for count in (2, 3))
    getLogger("torch.onnx").setLevel(ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            shapes = {"ids": {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}}
            torch.onnx.export(model, (traced,), file, dynamic_shapes=shapes, external_data=False, verbose=False)
        served, _ = ClassifierEncoder(file)(other.numpy())
    except Exception as error:  # The exporter and the runtime raise many kinds of their own.
        raise MimawariError(f"This classifier cannot be converted to one ONNX file of under 2 GB: {error}") from error
    if not np.allclose(served, model(other).detach().numpy(), atol=0.01):
        raise MimawariError("This classifier gives other scores once converted to ONNX, so it cannot be served.")
