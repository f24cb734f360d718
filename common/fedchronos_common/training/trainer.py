"""The one training loop. It carries a leading site axis; a single site is the case of one."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from fedchronos_common.models.backbone import Backbone
from fedchronos_common.tasks.recipe import Batch, join

WEIGHT_DECAY = 0.01


class Objective(Protocol):
    """What training needs of a recipe."""

    @property
    def backbone(self) -> Backbone: ...

    def loss(self, batch: Batch, adapters: Tensor) -> Tensor:
        """Return the [windows] training loss."""


class _AdamW:
    """PyTorch's AdamW on one tensor, by its function: its class imports the compiler, which takes seconds."""

    def __init__(self, weights: Tensor) -> None:
        self.weights, self.steps = weights, weights.new_zeros(())
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)

    def descend(self, loss: Tensor, rate: float) -> None:
        (gradient,) = torch.autograd.grad(loss, self.weights)
        adamw(
            [self.weights.detach()],
            [gradient.contiguous()],
            [self.mean],
            [self.square],
            [],
            [self.steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=WEIGHT_DECAY,
            eps=1e-8,
            maximize=False,
        )


def train(
    recipe: Objective,
    start: np.ndarray,
    streams: Sequence[Iterator[Batch]],
    learning_rates: Collection[float],
    *,
    proximal_mu: float = 0.0,
    subspace: Tensor | None = None,
    stops: Sequence[int] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Take a step of AdamW per learning rate from ``start``, for each site on its own stream of batches.

    Returns each site's update and mean loss. With ``subspace``, an update is its coordinates along them.
    A site with fewer steps than the others, by ``stops``, has its result taken then.
    AdamW works entry by entry, so one optimiser over all sites is the same as one for each.
    """
    device = recipe.backbone.device
    origin = torch.tensor(start, device=device)
    updates = origin.new_zeros(len(streams), len(start if subspace is None else subspace), requires_grad=True)
    optimiser = _AdamW(updates)
    last = torch.tensor(stops or [len(learning_rates)] * len(streams), device=device)
    result, total = torch.zeros_like(updates), origin.new_zeros(len(streams))
    for step, rate in enumerate(learning_rates):
        change = updates if subspace is None else updates @ subspace
        batch = join([next(stream) for stream in streams], device)
        losses = recipe.loss(batch, origin + change).view(len(streams), -1).mean(1)
        proximal = proximal_mu / 2 * change.square().sum() if proximal_mu else 0
        optimiser.descend(losses.sum() + proximal, rate)
        result = torch.where(step < last[:, None], updates.detach(), result)
        total += torch.where(step < last, losses.detach(), 0)
    return result.cpu().numpy(), (total / last).cpu().numpy()
