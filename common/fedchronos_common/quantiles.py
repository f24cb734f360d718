"""The quantiles that every forecast has, and their loss."""

import torch
from torch import Tensor

LEVELS = tuple(level / 10 for level in range(1, 10))
LOW, MEDIAN, HIGH = (LEVELS.index(level) for level in (0.1, 0.5, 0.9))


def pinball(miss: Tensor) -> Tensor:
    """Turn [..., LEVELS] of truth less quantile into twice the mean pinball loss, comparable to an absolute error."""
    levels = torch.arange(1, len(LEVELS) + 1, device=miss.device) / 10
    return 2 * (miss * (levels - (miss < 0).float())).mean(-1)


def rescaled(quantiles: Tensor, shrinkage: Tensor, width: Tensor) -> Tensor:
    """Multiply each case's median by its ``shrinkage``, and its band by its ``width``, in [cases, steps, LEVELS]."""
    median = quantiles[..., MEDIAN, None]
    return shrinkage[:, None, None] * median + width[:, None, None] * (quantiles - median)
