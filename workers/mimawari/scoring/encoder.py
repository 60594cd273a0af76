"""The `bert` stage: windows of token ids to vectors."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mimawari.events.scores import TOXICITY_HEADS
from mimawari.scoring.bundle import ENCODER, Array, Bundle
from mimawari.scoring.heads import Stage
from mimawari.scoring.windows import by_length

NEVER = -1e4
"""The mark of padding."""


def has_gpu() -> bool:
    """PyTorch takes seconds to import, so it is asked only where NVIDIA's driver is."""
    if not (any(map(Path.exists, [Path("/dev/nvidiactl"), Path("/dev/dxg")])) and find_spec("torch")):
        return False
    import torch

    return torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 0)


def best_encoder(bundle: Bundle) -> Stage:
    if not has_gpu():
        return Encoder(bundle)
    from mimawari.scoring.packed import PackedEncoder

    return PackedEncoder(bundle, "cuda")


class Graph:
    """One single-threaded ONNX Runtime call per core.

    That beats one call over all cores, and no thread spins while Kafka or the database wants its core.
    """

    def __init__(self, file: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It keeps a plan for every shape seen.
        # Higher levels fuse in SkipLayerNormalization, whose CPU kernel is several times slower.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        self._session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        self.width: int = self._session.get_outputs()[0].shape[1]
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._threads = ThreadPoolExecutor(cores, "encoder")

    def run(self, ids: Array) -> Iterator[tuple[Array, int, list[Array]]]:
        """Groups of rows of like length: their numbers, their width, and the graph's outputs."""

        def encode(group: tuple[Array, int]) -> tuple[Array, int, list[Array]]:
            rows, width = group
            return rows, width, self._session.run(None, {"ids": ids[rows, :width]})

        return self._threads.map(encode, by_length(ids))


class Encoder:
    """On the CPU, in int8."""

    def __init__(self, bundle: Bundle) -> None:
        self._graph = Graph(bundle.folder / ENCODER)

    def __call__(self, ids: Array) -> tuple[Array, Array]:
        """Each window's vector, and for each token the logits that it is part of abuse and, if so, of each kind.

        A vector is the mean of the tokens, then their mean weighted towards the abusive ones.
        """
        vectors = np.empty((len(ids), self._graph.width), np.float32)
        marks = np.full((*ids.shape, len(TOXICITY_HEADS)), NEVER, np.float32)
        for rows, width, outputs in self._graph.run(ids):
            vectors[rows], marks[rows, :width] = outputs
        return vectors, marks
