"""Host the engine's stages as Triton models. Only Triton's Python backend can import this."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import triton_python_backend_utils as triton

from mimawari.scoring.bundle import Array, Bundle
from mimawari.scoring.engine import Engine, bert_stage, objects, toxicity_stage
from mimawari.scoring.heads import Stage
from mimawari.scoring.relevance import Relevance


class _Hosted:
    """Joins the requests of a dynamic batch, runs one stage on them, and splits the result."""

    def stage(self, bundle: Bundle) -> Stage:
        raise NotImplementedError

    def initialize(self, args: dict[str, str]) -> None:
        _check_numpy()
        config = json.loads(args["model_config"])
        self._inputs, self._outputs = ([port["name"] for port in config[side]] for side in ("input", "output"))
        self.version, self.max_rows = int(args["model_version"]), config["max_batch_size"]
        self._stage = self.stage(Bundle.open(Path(args["model_repository"], args["model_version"], "bundle")))

    def execute(self, requests: list[Any]) -> list[Any]:
        try:
            return self._answer(requests)
        except Exception as error:
            if len(requests) > 1:  # One caller's bad comment must not fail those batched with it.
                return [self.execute([request])[0] for request in requests]
            # Any message but Triton's own could quote a comment.
            cause = str(error) if isinstance(error, triton.TritonModelException) else type(error).__name__
            # While a version loads, one of its models can be ready before another. That is no comment's fault.
            code = triton.TritonError.UNAVAILABLE if "is not ready" in cause else triton.TritonError.INTERNAL
            return [triton.InferenceResponse(error=triton.TritonError(cause, code))]

    def _answer(self, requests: list[Any]) -> list[Any]:
        columns = [[_read(triton.get_input_tensor_by_name(each, name)) for each in requests] for name in self._inputs]
        cuts = np.cumsum([len(part) for part in columns[0]])[:-1]
        results = [np.split(result, cuts) for result in self._stage(*map(np.concatenate, columns))]
        return [triton.InferenceResponse(_tensors(self._outputs, parts)) for parts in zip(*results, strict=True)]


class Bert(_Hosted):
    def stage(self, bundle: Bundle) -> Stage:
        return bert_stage(bundle)


class ToxicityHeads(_Hosted):
    def stage(self, bundle: Bundle) -> Stage:
        return toxicity_stage(bundle)


class RelevanceHead(_Hosted):
    def stage(self, bundle: Bundle) -> Stage:
        return Relevance(bundle)


class Moderate(_Hosted):
    def stage(self, bundle: Bundle) -> Stage:
        engine = Engine(
            bundle,
            self._remote("bert", ["IDS"], ["VECTOR", "MARKS"]),
            self._remote("toxicity", ["VECTOR", "QUICK", "SCRIPT"], ["SCORES"]),
            self._remote("relevance", ["TEXT", "LEAD"], ["OFF_TOPIC", "TOPIC"]),
        )
        model = msgspec.json.encode(bundle.model).decode()
        return lambda texts, leads: (*engine(texts, leads), objects([model] * len(texts)))

    def _remote(self, name: str, inputs: list[str], outputs: list[str]) -> Stage:
        """Call another model at this one's version, so that one decision never mixes two bundles."""

        def call(*arrays: Array) -> tuple[Array, ...]:
            parts = []
            for start in range(0, len(arrays[0]), self.max_rows):
                tensors = _tensors(inputs, [array[start : start + self.max_rows] for array in arrays])
                response = triton.InferenceRequest(
                    model_name=name, model_version=self.version, inputs=tensors, requested_output_names=outputs
                ).exec()
                if response.has_error():
                    raise triton.TritonModelException(f"{name}: {response.error().message()}")
                parts.append([_read(triton.get_output_tensor_by_name(response, each)).copy() for each in outputs])
            return tuple(map(np.concatenate, zip(*parts, strict=True)))

        return call


def _read(tensor: Any) -> Array:
    """Triton has bytes in a column where a stage has a row of strings."""
    array: Array = tensor.as_numpy()
    return objects([value.decode() for value in array.flat]) if array.dtype == object else array


def _tensors(names: list[str], arrays: Sequence[Array]) -> list[Any]:
    tensors = []
    for name, array in zip(names, arrays, strict=True):
        if array.dtype == object:
            array = np.array([value.encode() for value in array], dtype=object)
        tensors.append(triton.Tensor(name, np.ascontiguousarray(array[:, None] if array.ndim == 1 else array)))
    return tensors


def _check_numpy() -> None:
    """A backend built for NumPy 1 misreads the arrays of NumPy 2, and says nothing."""
    sent = np.arange(6, dtype=np.float32).reshape(2, 3)
    received = triton.Tensor.from_dlpack("check", triton.Tensor("check", sent).to_dlpack()).as_numpy()
    if not np.array_equal(sent, received):
        raise RuntimeError(f"This Triton garbles the arrays of NumPy {np.__version__}. Install numpy<2 for it.")
