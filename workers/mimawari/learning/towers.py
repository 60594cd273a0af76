"""Train the token vectors of the relevance towers, by matching each comment to its own article among others."""

from collections.abc import Sequence
from random import Random

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from mimawari.evaluation.examples import Thread
from mimawari.events.text import fold
from mimawari.scoring.bundle import Array
from mimawari.scoring.graph import quantise_rows
from mimawari.scoring.relevance import ALONE, WEIGHT
from mimawari.scoring.windows import tokenise

_WIDTH = 128
_THREADS = 256
_PASSES = 20
_DROPPED = 0.25
_RATE = 3e-3
_SHARPNESS = 7


class Towers(nn.Module):
    """Computes the rows of `relevance.topic_table`, for the tokens of a batch."""

    seen: Tensor

    def __init__(self, words: Tensor, tokenizer: Tokenizer) -> None:
        super().__init__()
        self._tokenizer, self._mean = tokenizer, words.cpu().mean(0)
        self._scale = float((words.cpu() - self._mean).norm(dim=1).mean())
        self._words = (words.cpu() - self._mean) / self._scale
        axes = torch.linalg.eigh(self._words.T @ self._words).eigenvectors[:, -_WIDTH:]
        self.projection = nn.Parameter(functional.pad(axes, (0, 2)))
        self.residual = nn.Parameter(torch.zeros(len(words), self.projection.shape[1]))
        self.register_buffer("seen", torch.zeros(len(words), dtype=torch.bool))
        self._gains = torch.tensor([1.0] * axes.shape[1] + [4.0, 12.0])

    def fit(self, threads: Sequence[Thread]) -> None:
        """Batches come from one source at a time, or the language would give the article away."""
        texts = list({text for t in threads for text in (t.lead, *(remark.text for remark in t.remarks))})
        ids = tokenise(self._tokenizer, [fold(text) for text in texts])
        tokens = {text: np.unique(np.array(each, np.int64)) for text, each in zip(texts, ids, strict=True)}
        self._weigh_by_rarity([np.concatenate([tokens[t.lead], *(tokens[r.text] for r in t.remarks)]) for t in threads])
        random, sources = Random(0), dict[str, list[Thread]]()
        for thread in threads:
            sources.setdefault(thread.source, []).append(thread)
        # Each source gets its turn by the root of its size, so that a large one cannot swamp the rest.
        turns = [len(each) ** 0.5 * (0.4 if name == "reports" else 1) for name, each in sources.items()]
        steps = 20 + min(20_000, _PASSES * len(threads) // _THREADS)
        optimisers = torch.optim.Adam([self.projection]), torch.optim.SparseAdam([self.residual], eps=1e-5)
        for number in track(range(steps), "Relevance", console=Console(stderr=True)):
            (source,) = random.choices(list(sources.values()), turns)
            torch.autograd.backward(self._loss(random.sample(source, min(len(source), _THREADS)), tokens, random))
            for optimiser, rate in zip(optimisers, (0.15 * _RATE, _RATE), strict=True):
                optimiser.param_groups[0]["lr"] = rate * min((number + 1) / 20, 1 - number / steps)
                optimiser.step()
                optimiser.zero_grad()

    @torch.no_grad()
    def export(self) -> dict[str, Array]:
        projection, residual = self.projection * self._gains / self._scale, self.residual[self.seen] * self._gains
        steps, scales = quantise_rows(residual[:, :WEIGHT].numpy(), 7)
        return {
            "topics.projection": projection.numpy(),
            "topics.bias": (-self._mean @ projection).numpy(),
            "topics.tokens": self.seen.nonzero()[:, 0].numpy().astype(np.int32),
            "topics.residual": steps,
            "topics.scale": scales.astype(np.float16),
            "topics.residual_scalars": residual[:, WEIGHT:].numpy().astype(np.float16),
        }

    @torch.no_grad()
    def _weigh_by_rarity(self, documents: list[Array]) -> None:
        """Tokens that no earlier training saw start from their inverse document frequency."""
        found = np.concatenate([np.unique(each) for each in documents])
        counts = torch.from_numpy(np.bincount(found, minlength=len(self.seen)))
        rarity = (1 - (counts + 1).log() / np.log(len(documents) + 2)).clamp(min=0.02)
        new = (counts >= 2) & ~self.seen
        self.residual[new, WEIGHT] = (1.2 * rarity.log() / self._gains[WEIGHT])[new]
        self.seen |= new

    def _loss(self, threads: list[Thread], tokens: dict[str, Array], random: Random) -> Tensor:
        # Another comment often stands in for the article: there are few articles, and they would be learnt by heart.
        anchors, drawn, owners = [], [], []
        for owner, thread in enumerate(threads):
            remarks = random.sample(thread.remarks, min(len(thread.remarks), 3 + len(thread.remarks) // 5, 12))
            stands_in = len(remarks) > 2 and remarks[0].on_topic is not False and len(remarks[0].text) >= 30
            anchors.append(remarks.pop(0).text if stands_in and random.random() < 0.3 else thread.lead)
            drawn += remarks
            owners += [owner] * len(remarks)
        vectors, alone = self._towers([tokens[text] for text in (*anchors, *(remark.text for remark in drawn))])
        cosines = vectors[len(anchors) :] @ vectors[: len(anchors)].T
        matching = functional.cross_entropy(_SHARPNESS * cosines, torch.tensor(owners), reduction="none")
        belongs, labelled = torch.tensor([[r.on_topic is not False, r.on_topic is not None] for r in drawn]).T.float()
        spam = functional.binary_cross_entropy_with_logits(alone[len(anchors) :] - 2.5, 1 - belongs, labelled)
        loss: Tensor = (matching * belongs).mean() + 3 * spam
        return loss

    def _towers(self, texts: list[Array]) -> tuple[Tensor, Tensor]:
        """Each text's unit vector and its logit of being spam, with some tokens dropped."""
        owners = np.repeat(np.arange(len(texts)), [len(each) for each in texts])
        kept = (torch.rand(len(owners)) > _DROPPED).numpy()
        distinct, places = torch.unique(torch.from_numpy(np.concatenate(texts)[kept]), return_inverse=True)
        bounds = torch.from_numpy(np.searchsorted(owners[kept], np.arange(len(texts) + 1)))
        residual = functional.embedding(distinct, self.residual, sparse=True) * self.seen[distinct, None]
        rows = (self._words[distinct] @ self.projection + residual) * self._gains
        table = torch.cat([functional.normalize(rows[:, :WEIGHT]) * rows[:, WEIGHT, None].exp(), rows[:, ALONE:]], 1)
        sums = functional.embedding_bag(places, table, bounds, mode="sum", include_last_offset=True)
        return functional.normalize(sums[:, :-1]), sums[:, -1] / (bounds.diff() + 1).sqrt()
