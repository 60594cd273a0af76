"""Train the shared encoder on toxicity, evidence and relevance at once."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from mimawari.events.scores import TOXICITY_HEADS
from mimawari.learning.corpus import Example, Thread
from mimawari.learning.mixture import Mixture
from mimawari.learning.network import Network
from mimawari.scoring.bundle import Array
from mimawari.scoring.windows import PADDING, Windows, by_length

_BATCH_TOKENS = 1536
_RELEVANCE_EVERY = 8
_PEAK_RATE = 1.2e-3


def targets(example: Example) -> list[float]:
    """One target a toxicity head, NaN where the corpus does not say. Borderline counts for less than half."""
    strength = (0.0, 0.4, 1.0)[example.level]
    if example.categories is None:
        return [strength] + [np.nan] * (len(TOXICITY_HEADS) - 1)
    kinds = [strength * (head in example.categories) for head in TOXICITY_HEADS[1:-1]]
    return [strength, *kinds, float("profanity" in example.categories)]


class Trainer:
    def __init__(self, network: Network, tokenizer: Tokenizer, mixture: Mixture) -> None:
        self._network, self._tokenizer, self._mixture = network, tokenizer, mixture

    def run(self, threads: list[Thread], reports: list[Thread], epochs: int, checkpoint: Path) -> None:
        """Train, going on from `checkpoint` if it exists, and saving it after each epoch."""
        network = self._network
        trained = {name: value for name, value in network.named_parameters() if value.requires_grad}
        optimiser = torch.optim.AdamW(trained.values(), _PEAK_RATE, weight_decay=0.02, fused=True)
        finished = 0
        if checkpoint.exists():
            saved = torch.load(checkpoint, weights_only=True)
            network.load_state_dict(saved["network"], strict=False)
            optimiser.load_state_dict(saved["optimiser"])
            finished = saved["epochs"]
        network.train()
        for epoch in range(finished, epochs):
            steps = self._steps(threads, reports, Random(epoch))
            shown = track(steps, f"Epoch {epoch + 1} of {epochs}", console=Console(stderr=True))
            for number, loss in enumerate(shown):
                done = (epoch + (number + 1) / len(steps)) / epochs
                optimiser.param_groups[0]["lr"] = _PEAK_RATE * min(done / 0.04, 1.001 - done)
                torch.autograd.backward(loss())
                torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
                optimiser.step()
                optimiser.zero_grad()
            partly = checkpoint.with_suffix(".part")
            torch.save({"network": trained, "optimiser": optimiser.state_dict(), "epochs": epoch + 1}, partly)
            partly.replace(checkpoint)

    def samples(self, count: int) -> list[Tensor]:
        """Batches like those that will be served, to measure ranges on."""
        examples = self._mixture.epoch(Random(0))
        ids = self._first_windows([each.text for each in Random(0).choices(examples, k=count)])
        return [torch.from_numpy(ids[rows, :width]) for rows, width in by_length(ids)]

    def _steps(self, threads: list[Thread], reports: list[Thread], random: Random) -> list[Callable[[], Tensor]]:
        ids, labels, marks = self._label(self._mixture.epoch(random), random)
        steps: list[Callable[[], Tensor]] = [
            partial(self._comment_loss, ids[rows, :width], labels[rows], marks[rows, :width])
            for rows, width in by_length(ids, _BATCH_TOKENS)
        ]
        for _ in range(1 + len(steps) // _RELEVANCE_EVERY):
            language = random.choice(threads).language
            pool = [thread for thread in threads if thread.language == language]
            pool, size, each = (pool, 8, 4) if random.random() < 0.7 else (reports, 14, 1)
            chosen = random.sample(pool, min(size, len(pool)))
            steps.append(partial(self._relevance_loss, chosen, each, random))
        random.shuffle(steps)
        return steps

    def _label(self, examples: list[Example], random: Random) -> tuple[Array, Array, Array]:
        """For one window of each example whose label is known: ids, head and off-topic targets, token targets."""
        random.shuffle(examples)
        windows = Windows(self._tokenizer, [each.text for each in examples])
        counts = np.diff(windows.firsts, append=len(windows.ids))
        marks = np.full(windows.ids.shape, np.nan, np.float32)
        rows: dict[int, int] = {}
        for row, (owner, encoding, start, end) in enumerate(windows.windows):
            spans, level = examples[owner].spans, examples[owner].level
            if spans is not None:
                inside = [any(a < last and first < b for a, b in spans) for first, last in encoding.offsets[start:end]]
                marks[row, : end - start + 2] = np.array([0, *inside, 0]) * (1.0 if level == 2 else 0.6)
            if level == 0 or counts[owner] == 1 or (marks[row] > 0).any():
                rows.setdefault(owner, row)
        kept = [examples[owner] for owner in rows]
        off_topic = [np.nan if each.on_topic is None else not each.on_topic for each in kept]
        labels = np.column_stack([[targets(each) for each in kept], off_topic]).astype(np.float32)
        return windows.ids[list(rows.values())], labels, marks[list(rows.values())]

    def _comment_loss(self, ids: Array, labels: Array, token_labels: Array) -> Tensor:
        vectors, marks = self._network(torch.from_numpy(ids))
        vectors = functional.dropout(vectors, 0.1)
        alone = self._network.alone(vectors[:, : vectors.shape[1] // 2])
        heads = _known_loss(torch.cat([self._network.toxicity(vectors), alone], dim=1), labels)
        # Summed over a fixed divisor: a mean would make a batch of few long comments count for more.
        comments = (heads[:, 0].sum() + 0.4 * heads[:, 1:-1].sum() + heads[:, -1].sum()) / 48
        return comments + 3 * _known_loss(marks, token_labels).sum() / _BATCH_TOKENS

    def _relevance_loss(self, threads: list[Thread], each: int, random: Random) -> Tensor:
        """Match each comment to its own article among the others."""
        drawn = [(own, remark) for own, t in enumerate(threads) for remark in random.choices(t.remarks, k=each)]
        articles = self._means([thread.lead for thread in threads])
        comments = self._means([remark.text for _, remark in drawn])
        # Heavy dropout on the article side, where there are few articles to learn by heart.
        articles = functional.normalize(self._network.article(functional.dropout(articles, 0.2)))
        cosines = functional.normalize(self._network.comment(comments)) @ articles.T
        on_topic = torch.tensor([remark.on_topic for _, remark in drawn])
        owners = torch.tensor([own for own, _ in drawn])
        matching = functional.cross_entropy(cosines * 12, owners, reduction="none") * on_topic
        return 0.4 * matching.mean()

    def _means(self, texts: Sequence[str]) -> Tensor:
        ids = self._first_windows(texts)
        vectors: Tensor = self._network(torch.from_numpy(ids[:, : (ids != PADDING).sum(axis=1).max()]))[0]
        return vectors[:, : vectors.shape[1] // 2]

    def _first_windows(self, texts: Sequence[str]) -> Array:
        windows = Windows(self._tokenizer, texts)
        ids: Array = windows.ids[windows.firsts]
        return ids


def _known_loss(logits: Tensor, labels: Array) -> Tensor:
    wanted = torch.from_numpy(labels)
    return functional.binary_cross_entropy_with_logits(logits, wanted.nan_to_num(), reduction="none") * ~wanted.isnan()
