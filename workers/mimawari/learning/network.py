"""The trainable model: a frozen base with low-rank adapters, and the heads."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel

from mimawari.events.scores import TOXICITY_HEADS
from mimawari.scoring.bundle import Array

_RANK = 48
_TOWER = 128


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
        # Dropout inside the encoder costs a third of a CPU's training speed.
        self.bert: Any = AutoModel.from_pretrained(
            base,
            num_hidden_layers=layers,
            add_pooling_layer=False,
            attention_probs_dropout_prob=0.0,
            hidden_dropout_prob=0.0,
            attn_implementation="eager",  # The fused kernel's backward pass is slow on a CPU.
            dtype=torch.float32,
        )
        embeddings = self.bert.embeddings
        self._words = embeddings.word_embeddings.weight.detach()[rows]
        embeddings.word_embeddings = None
        for name, parameter in self.bert.named_parameters():
            parameter.requires_grad_(name.endswith("bias") or "LayerNorm" in name)
        self._linears = {
            name: _Adapted(module) for name, module in self.bert.named_modules() if isinstance(module, nn.Linear)
        }
        for name, adapted in self._linears.items():
            self.bert.set_submodule(name, adapted)
        width = self.bert.config.hidden_size
        self.marks = nn.Linear(width, 1)
        self.toxicity = nn.Linear(2 * width, len(TOXICITY_HEADS))
        self.alone = nn.Linear(width, 1)
        self.comment, self.article = (nn.Linear(width, _TOWER, bias=False) for _ in range(2))
        self.article.load_state_dict(self.comment.state_dict())
        nn.init.constant_(self.marks.bias, -3)
        nn.init.constant_(self.toxicity.bias, -2)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """What `Encoder` gives for the same ids."""
        mask = ids >= 0
        words = nn.functional.dropout(self._words[ids], 0.1, self.training)
        # Mixed precision is several times faster where the CPU has bfloat16, and far slower where not.
        fast = self.training and torch.cpu._is_avx512_bf16_supported()
        with torch.autocast("cpu", torch.bfloat16, enabled=fast):
            hidden = self.bert(inputs_embeds=words, attention_mask=mask).last_hidden_state.float()
        marks = self.marks(hidden)[..., 0].masked_fill(~mask, -1e4)
        shares = torch.stack([torch.zeros_like(marks).masked_fill(~mask, -1e4), marks], dim=1).softmax(-1)
        return (shares @ hidden).flatten(1), marks

    @torch.no_grad()
    def export(self, samples: list[Tensor]) -> dict[str, Array]:
        """What was trained, by its names in a bundle, with each layer's input range over `samples`."""
        encoder: dict[str, Tensor] = {f"marks.{name}": value for name, value in self.marks.named_parameters()}
        for name, parameter in self.bert.named_parameters():
            if parameter.requires_grad:
                encoder[name] = parameter
        hooks = []
        for name, linear in self._linears.items():
            reach = encoder[f"{name}.reach"] = torch.zeros(linear.weight.shape[1])

            def widen(_: nn.Module, inputs: tuple[Tensor], reach: Tensor = reach) -> None:
                torch.maximum(reach, inputs[0].abs().amax(dim=(0, 1)), out=reach)

            hooks.append(linear.register_forward_pre_hook(widen))
        self.eval()
        for ids in samples:
            self(ids)
        for hook in hooks:
            hook.remove()
        heads = {
            "toxicity.weight": self.toxicity.weight,
            "toxicity.bias": self.toxicity.bias,
            "relevance.comment": self.comment.weight,
            "relevance.article": self.article.weight,
            "relevance.alone": self.alone.weight[0],
        }
        return {f"encoder.{name}": value.numpy().astype(np.float16) for name, value in encoder.items()} | {
            name: value.detach().numpy() for name, value in heads.items()
        }
