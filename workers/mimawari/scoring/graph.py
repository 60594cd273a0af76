"""Write a BERT encoder as an int8 ONNX graph, straight from its weights and without PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from mimawari.events.scores import TOXICITY_HEADS
from mimawari.scoring.bundle import Array
from mimawari.scoring.encoder import NEVER

_RUNTIME = "com.microsoft"
# Seven-bit weights: without VNNI, x86 sums pairs of products in 16 bits, which eight would overflow.
_WEIGHT_STEPS = 63
_SMOOTHING = 0.85
"""The share of a channel's range that the weights take over. At a half, most of what GELU gives rounds to zero."""


class _Graph:
    def __init__(self, weight: Callable[[str], Array], epsilon: float) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weight, self._epsilon = weight, epsilon

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [f"n{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def norm(self, values: str, name: str) -> str:
        gain, bias = (self.constant(self._weight(f"{name}.LayerNorm.{part}")) for part in ("weight", "bias"))
        return self.op("LayerNormalization", values, gain, bias, epsilon=self._epsilon)

    def linears(self, values: str, *names: str) -> list[str]:
        """Int8 linear layers over one input.

        The input's scales are fixed in training, not taken from the batch, so a comment's score does
        not depend on what it is batched with. Each channel's range is split between input and weights
        (SmoothQuant), since BERT's few huge channels would leave the rest no precision.
        """
        weights = [self._weight(f"{name}.weight") for name in names]
        reach = np.maximum(self._weight(f"{names[0]}.reach"), 1e-3)
        largest = np.maximum(np.abs(np.concatenate(weights)).max(axis=0), 1e-3)
        smoothing = reach**_SMOOTHING / largest ** (1 - _SMOOTHING)
        scale, zero = self.constant((reach / smoothing).max() / 127), self.constant(128, np.uint8)
        quantised = self.op("QuantizeLinear", self.op("Mul", values, self.constant(1 / smoothing)), scale, zero)
        outputs = []
        for name, weight in zip(names, weights, strict=True):
            steps, scales = quantise_rows(weight * smoothing, _WEIGHT_STEPS)
            operands = self.constant(steps.T, np.int8), scale, self.constant(scales), zero, ""
            bias = self.constant(self._weight(f"{name}.bias"))
            outputs.append(self.op("MatMulIntegerToFloat", quantised, *operands, bias, domain=_RUNTIME))
        return outputs


def quantise_rows(matrix: Array, steps: int) -> tuple[Array, Array]:
    """Int8 values within ±`steps`, and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-8) / steps
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales.astype(np.float32)


def encoder_graph(merged: dict[str, Any], layers: int) -> onnx.ModelProto:
    """The graph that `Encoder` runs."""

    def weight(name: str) -> Array:
        return np.asarray(merged[name], np.float32)

    graph = _Graph(weight, merged["epsilon"])
    mask = graph.op("GreaterOrEqual", "ids", graph.constant(0, np.int32))
    attended = graph.op("Cast", mask, to=TensorProto.INT32)
    hidden = _embed(graph, merged)
    for layer in (f"encoder.layer.{number}" for number in range(layers)):
        heads = graph.linears(hidden, *(f"{layer}.attention.self.{part}" for part in ("query", "key", "value")))
        context = graph.op("MultiHeadAttention", *heads, "", attended, num_heads=merged["heads"], domain=_RUNTIME)
        (mixed,) = graph.linears(context, f"{layer}.attention.output.dense")
        hidden = graph.norm(graph.op("Add", mixed, hidden), f"{layer}.attention.output")
        (wide,) = graph.linears(hidden, f"{layer}.intermediate.dense")
        (narrow,) = graph.linears(graph.op("Gelu", wide, domain=_RUNTIME), f"{layer}.output.dense")
        hidden = graph.norm(graph.op("Add", narrow, hidden), f"{layer}.output")
    vectors, marks = _pool(graph, weight, hidden, mask)

    inputs = [helper.make_tensor_value_info("ids", TensorProto.INT32, ["windows", "tokens"])]
    outputs = [
        helper.make_tensor_value_info(vectors, TensorProto.FLOAT, ["windows", 2 * merged["words"].shape[1]]),
        helper.make_tensor_value_info(marks, TensorProto.FLOAT, ["windows", "tokens", len(TOXICITY_HEADS)]),
    ]
    return helper.make_model(
        helper.make_graph(graph.nodes, "encoder", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)],
        ir_version=9,
    )


def _embed(graph: _Graph, merged: dict[str, Any]) -> str:
    # Padding is -1, which Gather reads as the last row; the mask keeps it from mattering.
    words = graph.op("Cast", graph.op("Gather", graph.constant(merged["words"], np.int8), "ids"), to=TensorProto.FLOAT)
    words = graph.op("Mul", words, graph.op("Gather", graph.constant(merged["words.scale"][:, None]), "ids"))
    table = graph.constant(merged["positions"])
    used = graph.op("Slice", table, graph.constant([0], np.int64), graph.op("Shape", "ids", start=1))
    return graph.norm(graph.op("Add", words, used), "embeddings")


def _pool(graph: _Graph, weight: Callable[[str], Array], hidden: str, mask: str) -> tuple[str, str]:
    never, second_axis = graph.constant(NEVER), graph.constant([1], np.int64)
    logits = graph.op("MatMul", hidden, graph.constant(weight("marks.weight").T))
    logits = graph.op("Add", logits, graph.constant(weight("marks.bias")))
    marks = graph.op("Where", graph.op("Unsqueeze", mask, graph.constant([2], np.int64)), logits, never)
    abusive = graph.op("Gather", marks, graph.constant(0, np.int64), axis=2)
    even = graph.op("Where", mask, graph.constant(0), never)
    shares = graph.op("Concat", *(graph.op("Unsqueeze", each, second_axis) for each in (even, abusive)), axis=1)
    return graph.op("Flatten", graph.op("MatMul", graph.op("Softmax", shares), hidden)), marks
