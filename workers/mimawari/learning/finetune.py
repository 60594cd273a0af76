"""Train the encoder on toxicity and evidence."""

from functools import partial
from itertools import zip_longest
from random import Random

import numpy as np
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from mimawari.evaluation.examples import Example
from mimawari.events.scores import TOXICITY_HEADS
from mimawari.learning.descent import Step
from mimawari.learning.mixture import Mixture
from mimawari.learning.network import Network
from mimawari.learning.pieces import span_kinds, targets
from mimawari.scoring.bundle import Array
from mimawari.scoring.windows import PADDING, by_length, first_windows

BATCH_TOKENS = 4096


class Finetuning:
    def __init__(self, network: Network, tokenizer: Tokenizer, mixture: Mixture) -> None:
        self._network, self._tokenizer, self._mixture = network, tokenizer, mixture

    def steps(self, random: Random) -> list[Step]:
        examples = self._mixture.epoch(random)
        random.shuffle(examples)
        ids = first_windows(self._tokenizer, [each.text for each in examples])
        labels, marks = np.array([targets(each) for each in examples], np.float32), self._marks(examples, ids)
        steps: list[Step] = [
            partial(self._loss, ids[rows, :width], labels[rows], marks[rows, :width])
            for rows, width in by_length(ids, BATCH_TOKENS)
        ]
        random.shuffle(steps)
        return steps

    def samples(self, count: int) -> list[Array]:
        """Batches like those that will be served, to measure ranges on."""
        examples = Random(0).choices(self._mixture.everything(), k=count)
        ids = first_windows(self._tokenizer, [each.text for each in examples])
        return [ids[rows, :width] for rows, width in by_length(ids, BATCH_TOKENS)]

    def _marks(self, examples: list[Example], ids: Array) -> Array:
        """Each token's target of being part of abuse and, if it is, of each kind. NaN where that is not known."""
        known = np.array([each.spans is not None for each in examples])
        marks = np.full((*ids.shape, len(TOXICITY_HEADS)), np.nan, np.float16)
        marks[(ids != PADDING) & known[:, None], 0] = 0
        rows = [row for row, each in enumerate(examples) if each.spans]
        encodings = self._tokenizer.encode_batch([examples[row].text for row in rows])
        for row, encoding in zip(rows, encodings, strict=True):
            firsts, lasts = np.array(encoding.offsets[: ids.shape[1] - 1]).T
            for (start, end), kinds in zip_longest(examples[row].spans or (), span_kinds(examples[row])):
                inside = np.flatnonzero((start < lasts) & (firsts < end))
                marks[row, inside, 0] = 1 if examples[row].level == 2 else 0.6
                if kinds:
                    marks[row, inside, 1:] = [head in kinds for head in TOXICITY_HEADS[1:]]
        return marks

    def _loss(self, ids: Array, labels: Array, token_labels: Array) -> Tensor:
        network = self._network
        vectors, marks = network(ids)
        heads = _known_loss(network.toxicity(functional.dropout(vectors, 0.1)), network.tensor(labels))
        marked = _known_loss(marks, network.tensor(token_labels).float())
        tokens = marked[..., 0].sum() + 0.3 * marked[..., 1:].sum()
        # Summed over a fixed divisor: a mean would make a batch of few long comments count for more.
        return (32 * (heads[:, 0].sum() + 0.4 * heads[:, 1:].sum()) + 6 * tokens) / BATCH_TOKENS


def _known_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, wanted.nan_to_num(), reduction="none") * ~wanted.isnan()
