"""The training loop: warm-up and decay, progress, and a checkpoint after each epoch."""

from collections.abc import Callable
from pathlib import Path
from random import Random

import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn

from mimawari.learning.recipe import Recipe

Step = Callable[[], Tensor]
"""Computes the loss of one batch."""


def trained(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


def descend(module: nn.Module, steps_of: Callable[[Random], list[Step]], recipe: Recipe, checkpoint: Path) -> None:
    """Train, going on from `checkpoint` if it exists."""
    parameters, epochs = trained(module), recipe.epochs
    optimiser = torch.optim.AdamW(parameters.values(), recipe.rate, weight_decay=0.02, fused=True)
    finished = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, "cpu", weights_only=True)
        module.load_state_dict(saved["module"], strict=False)
        optimiser.load_state_dict(saved["optimiser"])
        finished = saved["epochs"]
    module.train()
    for epoch in range(finished, epochs):
        steps = steps_of(Random(f"{recipe.seed} {epoch}"))
        for number, loss in enumerate(track(steps, f"Epoch {epoch + 1} of {epochs}", console=Console(stderr=True))):
            done = (epoch + (number + 1) / len(steps)) / epochs
            optimiser.param_groups[0]["lr"] = recipe.rate * min(done / 0.04, 1.001 - done)
            torch.autograd.backward(loss())
            nn.utils.clip_grad_norm_(parameters.values(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        partly = checkpoint.with_suffix(".part")
        torch.save({"module": parameters, "optimiser": optimiser.state_dict(), "epochs": epoch + 1}, partly)
        partly.replace(checkpoint)
    module.eval()
