"""The `bert` stage: windows of token ids to vectors."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mimawari.scoring.bundle import ENCODER, Array, Bundle
from mimawari.scoring.windows import by_length


class Encoder:
    """One single-threaded ONNX Runtime call per core.

    That beats one call over all cores, and no thread spins while Kafka or the database wants its core.
    """

    def __init__(self, bundle: Bundle) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It keeps a plan for every shape seen.
        # Higher levels fuse in SkipLayerNormalization, whose CPU kernel is several times slower.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        self._session = onnxruntime.InferenceSession(
            bundle.folder / ENCODER, options, providers=["CPUExecutionProvider"]
        )
        self._width = self._session.get_outputs()[0].shape[1]
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._threads = ThreadPoolExecutor(cores, "encoder")

    def __call__(self, ids: Array) -> tuple[Array, Array]:
        """Each window's vector, and each token's logit of being part of abuse.

        A vector is the mean of the tokens, then their mean weighted towards the abusive ones.
        """
        vectors = np.empty((len(ids), self._width), np.float32)
        marks = np.full(ids.shape, -1e4, np.float32)

        def encode(group: tuple[Array, int]) -> None:
            rows, width = group
            vectors[rows], marks[rows, :width] = self._session.run(None, {"ids": ids[rows, :width]})

        list(self._threads.map(encode, by_length(ids)))
        return vectors, marks
