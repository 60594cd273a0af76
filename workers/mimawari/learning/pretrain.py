"""Adapt the encoder and the relevance towers to unlabelled text: masked words and two-tower matching, in stages."""

from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path
from random import Random

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Thread
from mimawari.events.text import fold
from mimawari.learning.descent import Step, descend, trained
from mimawari.learning.network import Network
from mimawari.learning.recipe import Recipe
from mimawari.learning.towers import Towers
from mimawari.scoring.base import fetch_base, served_tokenizer
from mimawari.scoring.bundle import Manifest
from mimawari.scoring.windows import PADDING, first_windows

_FILE = "pretrained.safetensors"
_PAIRS = 48
_TOKENS = 64
_MASKED = 0.15
_RIVALS = 2048
"""Random tokens that a masked one competes with. The whole vocabulary would cost more than the encoder."""


class _Pretraining(nn.Module):
    def __init__(self, network: Network, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.network, self._tokenizer, width = network, tokenizer, network.words.shape[1]
        self.mask = nn.Parameter(torch.zeros(width))
        self.guess = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))
        self.contexts, self.texts = nn.Linear(width, width), nn.Linear(width, width)
        self.texts.load_state_dict(self.contexts.state_dict())
        self.to(network.words.device)

    def steps(self, threads: Sequence[Thread], random: Random) -> list[Step]:
        pairs = [(thread.lead, remark.text) for thread in threads for remark in thread.remarks]
        random.shuffle(pairs)
        return [partial(self._loss, pairs[start : start + _PAIRS]) for start in range(0, len(pairs), _PAIRS)]

    def _loss(self, pairs: list[tuple[str, str]]) -> Tensor:
        contexts = {context: row for row, context in enumerate(dict.fromkeys(context for context, _ in pairs))}
        ids = first_windows(self._tokenizer, [fold(text) for text in (*contexts, *(text for _, text in pairs))])
        ids = ids[:, : min(_TOKENS, (ids != PADDING).sum(axis=1).max())]
        network, tokens = self.network, self.network.tensor(ids).long()
        real = tokens >= 0
        masked = real & (torch.rand_like(tokens, dtype=torch.float32) < _MASKED)
        hidden = network.hidden(torch.where(masked[..., None], self.mask, network.words[tokens]), real)

        rivals = torch.randint(len(network.words), (_RIVALS,), device=tokens.device)
        candidates, answers = torch.unique(torch.cat([tokens[masked], tokens[real], rivals]), return_inverse=True)
        guesses = self.guess(hidden[masked]) @ network.words[candidates].T
        words = functional.cross_entropy(guesses, answers[: len(guesses)], reduction="sum") / max(1, len(guesses))

        means = (hidden * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        left = functional.normalize(self.contexts(functional.dropout(means[: len(contexts)], 0.2)))
        cosines = functional.normalize(self.texts(means[len(contexts) :])) @ left.T
        owners = network.tensor(np.array([contexts[context] for context, _ in pairs]))
        return words + 0.5 * functional.cross_entropy(12 * cosines, owners)


def pretrain(manifest: Manifest, stages: Sequence[Sequence[Thread]], epochs: int, out: Path) -> None:
    """Train on each stage in turn, and write the result to `out`. Resumes if it was interrupted."""
    torch.manual_seed(0)
    network, towers, tokenizer = models(manifest, None)
    pretraining, checkpoints = _Pretraining(network, tokenizer), []
    out.mkdir(parents=True, exist_ok=True)
    run = sha256(repr((manifest, epochs)).encode())
    for threads in stages:
        run.update(repr(threads).encode())
        checkpoints.append(out / f"checkpoint-{run.hexdigest()[:8]}.pt")
        descend(pretraining, partial(pretraining.steps, threads), Recipe(epochs=epochs), checkpoints[-1])
        towers.fit(threads)
    state = {f"network.{name}": value for name, value in trained(network).items()}
    state |= {f"towers.{name}": value for name, value in towers.state_dict().items()}
    save_file({name: value.detach().cpu().contiguous() for name, value in state.items()}, out / _FILE, _about(manifest))
    for checkpoint in checkpoints:
        checkpoint.unlink()


def models(manifest: Manifest, start: Path | None) -> tuple[Network, Towers, Tokenizer]:
    """Fresh from the base, or as pre-training left them in `start`."""
    base = fetch_base(manifest)
    tokenizer, rows = served_tokenizer(base)
    network = Network(base, manifest.layers, rows)
    towers = Towers(network.words, tokenizer)
    if start:
        try:
            with safe_open(start / _FILE, "pt") as file:
                about, state = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise MimawariError(f"{start} was not written by `mimawari model pretrain` ({error}).") from error
        if about != _about(manifest):
            raise MimawariError(f"{start} was made with --base {about['base']} --layers {about['layers']}. Use those.")
        nn.ModuleDict({"network": network, "towers": towers}).load_state_dict(state, strict=False)
    return network, towers, tokenizer


def _about(manifest: Manifest) -> dict[str, str]:
    return {"base": manifest.base, "layers": str(manifest.layers)}
