"""The `bert` stage on a GPU: half precision, windows packed end to end, and CUDA graphs for small batches.

It also runs on a CPU, slowly, which is how it is tested without one.
"""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.varlen import varlen_attn

from mimawari.events.scores import TOXICITY_HEADS
from mimawari.scoring.bundle import MERGED, Array, Bundle
from mimawari.scoring.encoder import NEVER
from mimawari.scoring.windows import PADDING, WINDOW

_GRAPH_TOKENS = (128, 512, 1024, 2048, 4096, 8192)
"""Up to here, launching the kernels takes longer than running them, so a batch is padded to a recorded size."""
_MOST_TOKENS = {"cuda": 65_536, "cpu": 1024}
_TOKENS_A_WINDOW = 4
"""A recorded size has room for as many windows as if they were this short."""

Outputs = tuple[Tensor, Tensor]


class PackedEncoder:
    def __init__(self, bundle: Bundle, device: str) -> None:
        self._device, self._lock = torch.device(device), threading.Lock()
        with np.load(bundle.folder / MERGED) as merged:
            self._heads, self._epsilon = int(merged["heads"]), float(merged["epsilon"])
            weights = {name: torch.from_numpy(merged[name]).to(device).half() for name in merged}
        weights["words"] *= weights["words.scale"][:, None]
        self._weights, self._layers = weights, [f"encoder.layer.{number}" for number in range(bundle.manifest.layers)]
        for layer in self._layers:
            for part in ("weight", "bias"):
                thirds = [weights.pop(f"{layer}.attention.self.{each}.{part}") for each in ("query", "key", "value")]
                weights[f"{layer}.attention.self.{part}"] = torch.cat(thirds)
        self._sizes = {tokens: self._record(tokens) for tokens in _GRAPH_TOKENS if tokens <= _MOST_TOKENS[device]}

    @torch.inference_mode()
    def __call__(self, ids: Array) -> tuple[Array, Array]:
        """What `Encoder` gives."""
        vectors = self._host(len(ids), 2 * self._weights["words"].shape[1])
        marks = self._host(*ids.shape, len(TOXICITY_HEADS))
        real = ids != PADDING
        ends, start = real.sum(axis=1).cumsum(), 0
        while start < len(ids):
            before = ends[start - 1] if start else 0
            stop = int(np.searchsorted(ends, before + _MOST_TOKENS[self._device.type], "right"))
            places = np.flatnonzero(real[start:stop])
            with self._lock:  # A recorded graph has one set of buffers.
                tokens = ids[start:stop].ravel()[places]
                pooled, marked = self._run(tokens, places % ids.shape[1], ends[start:stop] - before)
                padded = marked.new_full(marks[start:stop].shape, NEVER)
                padded.flatten(0, 1).index_copy_(0, self._send(places), marked[: len(places)])
                vectors[start:stop].copy_(pooled[: stop - start], non_blocking=True)
                marks[start:stop].copy_(padded, non_blocking=True)
            start = stop
        if self._device.type == "cuda":
            torch.cuda.current_stream().record_event().synchronize()
        return vectors.numpy(), marks.numpy()

    def _host(self, *shape: int) -> Tensor:
        """Pinned, so that the next batch is launched while this one is still being computed and copied."""
        return torch.empty(shape, pin_memory=self._device.type == "cuda")

    def _send(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self._device, non_blocking=True) if self._device.type == "cuda" else tensor

    def _run(self, tokens: Array, positions: Array, ends: Array) -> Outputs:
        needed = max(len(tokens), _TOKENS_A_WINDOW * len(ends))
        size = next((size for size in self._sizes if size >= needed), None)
        count, windows = (size, size // _TOKENS_A_WINDOW) if size else (len(tokens), len(ends))
        # One transfer. Spare windows are empty, and spare tokens belong to none.
        packed = np.zeros(2 * count + 1 + windows, np.int32)
        packed[: len(tokens)], packed[count : count + len(tokens)] = tokens, positions
        packed[2 * count + 1 :] = np.pad(ends, (0, windows - len(ends)), "edge")
        if not size:
            return self._forward(self._send(packed), count)
        buffer, replay = self._sizes[size]
        buffer.copy_(self._send(packed))
        return replay()

    @torch.inference_mode()
    def _record(self, tokens: int) -> tuple[Tensor, Callable[[], Outputs]]:
        buffer = torch.zeros(2 * tokens + 1 + tokens // _TOKENS_A_WINDOW, dtype=torch.int32, device=self._device)
        forward = partial(self._forward, buffer, tokens)
        if self._device.type != "cuda":
            return buffer, forward
        forward()  # Libraries choose and load their kernels on first use, which a recording must not hold.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = forward()

        def replay() -> Outputs:
            graph.replay()
            return outputs

        return buffer, replay

    def _forward(self, packed: Tensor, count: int) -> Outputs:
        tokens, positions, bounds = packed[:count], packed[count : 2 * count], packed[2 * count :]
        weights = self._weights
        hidden = functional.embedding(tokens, weights["words"]) + functional.embedding(positions, weights["positions"])
        hidden = self._norm(hidden, "embeddings")
        for layer in self._layers:
            heads = self._linear(hidden, f"{layer}.attention.self").view(count, 3, self._heads, -1)
            mixed = self._linear(_attend(heads, bounds).flatten(1), f"{layer}.attention.output.dense")
            hidden = self._norm(mixed.add_(hidden), f"{layer}.attention.output")
            wide = functional.gelu(self._linear(hidden, f"{layer}.intermediate.dense"))
            hidden = self._norm(self._linear(wide, f"{layer}.output.dense").add_(hidden), f"{layer}.output")
        marks, hidden = self._linear(hidden, "marks").float(), hidden.float()
        # Spare tokens fall into a last bag, which is dropped.
        bag = partial(functional.embedding_bag, torch.arange(count, dtype=torch.int32, device=self._device))
        means = []
        for shares in (torch.ones_like(marks[:, 0]), marks[:, 0].clamp(-60, 60).exp()):
            sums = bag(hidden, bounds, mode="sum", per_sample_weights=shares)
            means.append((sums / bag(shares[:, None], bounds, mode="sum"))[:-1])
        return torch.cat(means, dim=1), marks

    def _linear(self, values: Tensor, name: str) -> Tensor:
        return functional.linear(values, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _norm(self, values: Tensor, name: str) -> Tensor:
        gain, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(values, gain.shape, gain, bias, self._epsilon)


def _attend(heads: Tensor, bounds: Tensor) -> Tensor:
    """Attention within each window, over [tokens, 3, heads, width]. PyTorch has the packed kernel only for CUDA."""
    if heads.is_cuda:
        query, key, value = heads.unbind(1)
        attended = varlen_attn(query, key, value, bounds, bounds, WINDOW, WINDOW)
        assert isinstance(attended, Tensor)
        return attended
    owners = torch.searchsorted(bounds, torch.arange(len(heads), dtype=bounds.dtype), right=True)
    query, key, value = heads.permute(1, 2, 0, 3)
    return functional.scaled_dot_product_attention(query, key, value, owners[:, None] == owners).transpose(0, 1)
