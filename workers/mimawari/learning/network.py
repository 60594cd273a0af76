"""The trainable encoder: a frozen base with low-rank adapters, and the heads. It trains on a GPU if there is one."""

from logging import ERROR
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel
from transformers.utils import logging

from mimawari.events.scores import TOXICITY_HEADS
from mimawari.learning.descent import trained
from mimawari.scoring.bundle import Array
from mimawari.scoring.encoder import NEVER, has_gpu
from mimawari.scoring.graph import quantise_rows

_RANK = 48


class _Adapted(nn.Module):
    """A frozen linear layer plus a trained one of low rank."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.down = nn.Parameter(torch.randn(_RANK, linear.in_features) / linear.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(linear.out_features, _RANK))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        frozen = nn.functional.linear(rows, self.weight, self.bias)
        return torch.addmm(frozen, rows @ self.down.T, self.up.T).view(*inputs.shape[:-1], -1)


class Network(nn.Module):
    def __init__(self, base: Path, layers: int, rows: list[int]) -> None:
        super().__init__()
        self._device = "cuda" if has_gpu() else "cpu"
        logging.set_verbosity(ERROR)  # The base's upper layers are left out on purpose.
        self.bert: Any = AutoModel.from_pretrained(
            base,
            num_hidden_layers=layers,
            add_pooling_layer=False,
            attention_probs_dropout_prob=0.0,
            hidden_dropout_prob=0.1,
            attn_implementation="eager",  # The fused kernel's backward pass is slow on a CPU.
            dtype=torch.float32,
        )
        embeddings = self.bert.embeddings
        self.words: Tensor = embeddings.word_embeddings.weight.detach()[rows].to(self._device)
        embeddings.word_embeddings = None
        for name, parameter in self.bert.named_parameters():
            parameter.requires_grad_(name.endswith("bias") or "LayerNorm" in name)
        self._linears = {
            name: _Adapted(module) for name, module in self.bert.named_modules() if isinstance(module, nn.Linear)
        }
        for name, adapted in self._linears.items():
            self.bert.set_submodule(name, adapted)
        width = self.bert.config.hidden_size
        self.marks = nn.Linear(width, len(TOXICITY_HEADS))
        self.toxicity = nn.Linear(2 * width, len(TOXICITY_HEADS))
        nn.init.constant_(self.marks.bias[:1], -3)
        nn.init.constant_(self.toxicity.bias, -2)
        self.to(self._device)

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)

    def hidden(self, words: Tensor, mask: Tensor) -> Tensor:
        # Mixed precision is several times faster where the CPU has bfloat16, and far slower where not.
        fast = self.training and (words.is_cuda or torch.cpu._is_avx512_bf16_supported())
        with torch.autocast(self._device, torch.bfloat16, enabled=fast):
            additive = torch.where(mask, 0.0, NEVER)[:, None, None]
            states: Tensor = self.bert.encoder(self.bert.embeddings(inputs_embeds=words), additive).last_hidden_state
        return states.float()

    def forward(self, ids: Array) -> tuple[Tensor, Tensor]:
        """What `Encoder` gives for the same ids."""
        tokens = self.tensor(ids)
        mask = tokens >= 0
        hidden = self.hidden(nn.functional.dropout(self.words[tokens], 0.1, self.training), mask)
        marks = self.marks(hidden).masked_fill(~mask[..., None], NEVER)
        shares = torch.stack([torch.where(mask, 0.0, NEVER), marks[..., 0]], dim=1).softmax(-1)
        return (shares @ hidden).flatten(1), marks

    @torch.no_grad()
    def export(self, samples: list[Array]) -> dict[str, Array]:
        """What was trained, by its names in a bundle, with each layer's input range over `samples`."""
        encoder: dict[str, Tensor] = {**trained(self.bert), **{f"marks.{k}": v for k, v in trained(self.marks).items()}}
        hooks = []
        for name, linear in self._linears.items():
            reach = encoder[f"{name}.reach"] = torch.zeros_like(linear.weight[0])

            def widen(_: nn.Module, inputs: tuple[Tensor], reach: Tensor = reach) -> None:
                torch.maximum(reach, inputs[0].abs().amax(dim=(0, 1)), out=reach)

            hooks.append(linear.register_forward_pre_hook(widen))
        self.eval()
        for ids in samples:
            self(ids)
        for hook in hooks:
            hook.remove()
        heads = {f"toxicity.{name}": value.detach().cpu().numpy() for name, value in trained(self.toxicity).items()}
        arrays = {name: value.cpu().numpy().astype(np.float16) for name, value in encoder.items()}
        for name in [name for name in arrays if name.endswith((".up", ".down"))]:
            arrays[name], arrays[f"{name}.scale"] = quantise_rows(arrays[name].astype(np.float32), 127)
        return heads | {f"encoder.{name}": value for name, value in arrays.items()}
