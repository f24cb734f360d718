"""The head: a small network that reads a summary and says how far to go towards each level and along each season.

It outputs weights, never prices, so it works alike for any commodity and unit. Untrained, it repeats the last price.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from fedchronos_common.tasks.prices.summary import FEATURES, PATHS, PRICE_LEVELS, WEEKS_AHEAD, Summary

HEAD_DAYS = 192
KNOTS = (1, 3, 7, 14, 28, 45, 64, 110, HEAD_DAYS)
HIDDEN = 128
DROPOUT = 0.3
# Per knot: a weight for each level, the drift and each path; one for the weekday; four for the widths.
_MOVES = PRICE_LEVELS + 1 + PATHS
_OUTPUTS = _MOVES + 1 + 4
# Shoulder and tail below the median, then above it. Any positive mixture of these rows is ordered.
_BELOW = torch.tensor([[-0.7, -0.6, -0.45, -0.22, 0, 0, 0, 0, 0], [-0.8, -0.3, -0.05, 0, 0, 0, 0, 0, 0]])
_SHAPES = torch.cat([_BELOW, -_BELOW.flip(1)])


@cache
def interpolation(knots: tuple[int, ...]) -> Tensor:
    """Return the [knots, HEAD_DAYS + 1] matrix that draws straight lines between values at ``knots``."""
    return torch.tensor(
        np.stack([np.interp(np.arange(HEAD_DAYS + 1), knots, row) for row in np.eye(len(knots))])
    ).float()


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(FEATURES, HIDDEN), nn.SiLU(), nn.Dropout(DROPOUT))
        self.departure = nn.Parameter(torch.zeros(HIDDEN, _OUTPUTS * len(KNOTS)))
        self.usual = nn.Parameter(torch.zeros(_OUTPUTS, len(KNOTS)))

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> "Head":
        """Restore a trained head or, from no arrays, make an untrained one."""
        head = cls()
        if arrays:
            head.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return head.requires_grad_(False).eval()

    def forward(self, summary: Summary, days: Tensor) -> tuple[Tensor, Tensor]:
        """Return [windows, days, 9] quantiles of the log move, and how far the weights left their usual values."""
        departure = (self.hidden(summary.features) @ self.departure).unflatten(1, self.usual.shape)
        # The constant factors set how fast each part learns: the usual weights first, the many levels slowly.
        towards, along, weekday, widths = (4 * self.usual + departure).split([PRICE_LEVELS + 1, PATHS, 1, 4], dim=1)
        daily = interpolation(KNOTS)[:, days]
        weeks = interpolation(tuple(range(0, 7 * WEEKS_AHEAD + 1, 7)))[:, days]
        levels = torch.cat([summary.levels, summary.scale[:, None]], 1)
        median = (
            0.3 * (towards * levels[..., None]).sum(1) @ daily
            + ((along @ daily) * (summary.paths @ weeks)).sum(1)
            + (weekday[:, 0] @ daily) * summary.weekday[:, days % 7]
        )
        spreads = (widths @ daily).exp() * summary.scale[:, None, None] * (days / 28) ** 0.4
        return median[..., None] + spreads.mT @ _SHAPES, departure[:, :_MOVES].square().mean()
