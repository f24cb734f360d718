"""Public series, as a task prepares them for building a prior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from fedchronos_common.models.backbone import Backbone
from fedchronos_common.tasks.recipe import Batch

Draw = Callable[[int, np.random.Generator], tuple[Batch, np.ndarray]]  # so many windows, and the series of each
PROXY_BATCH = 32


class Rankable(Protocol):
    """A recipe whose windows can be ranked by difficulty."""

    backbone: Backbone

    def loss(self, batch: Batch, adapters: Tensor) -> Tensor: ...

    def values(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the contexts and the targets, in the series' own unit."""

    def predicted(self, batch: Batch, adapters: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Corpus:
    recipe: Rankable  # on which the initial adapter is trained
    real: Draw
    simulated: Draw | None
    proxy_clients: Callable[[int], list[Iterator[Batch]]]  # so many single series, each as a site would train on it
    card: dict[str, Any]  # what the task adds to the prior's card
    head: dict[str, np.ndarray] = field(default_factory=dict)


def cosine_schedule(peak: float, steps: int) -> list[float]:
    """Rise for a tenth of the steps, then fall along a cosine."""
    done = (np.arange(steps) + 0.5) / steps
    return list(peak * np.minimum(10 * done, 1) * (1 + np.cos(np.pi * done)) / 2)
