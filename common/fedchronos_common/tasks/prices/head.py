"""The head: a small network that reads a summary and says how far to go towards each level and along each season.

It outputs weights, never prices, so it works alike for any commodity and unit. Untrained, it repeats the last price.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fedchronos_common.tasks.prices.summary import FEATURES, PATHS, PRICE_LEVELS, WEEKS_AHEAD, Summary, summarise
from fedchronos_common.tasks.prices.wide_summary import (
    WIDE_FEATURE_NAMES,
    WIDE_LEVEL_NAMES,
    WIDE_PATH_NAMES,
    summarise_widely,
)
from fedchronos_common.tasks.prices.windows import Windows

HEAD_DAYS = 192
KNOTS = (1, 3, 7, 14, 28, 45, 64, 110, HEAD_DAYS)
HIDDEN = 128
DROPOUT = 0.3
# Shoulder and tail below the median, then above it. Any positive mixture of these rows is ordered.
_BELOW = torch.tensor([[-0.7, -0.6, -0.45, -0.22, 0, 0, 0, 0, 0], [-0.8, -0.3, -0.05, 0, 0, 0, 0, 0, 0]])
_SHAPES = torch.cat([_BELOW, -_BELOW.flip(1)])


@cache
def interpolation(knots: tuple[int, ...]) -> Tensor:
    """Return the [knots, HEAD_DAYS + 1] matrix that draws straight lines between values at ``knots``."""
    return torch.tensor(
        np.stack([np.interp(np.arange(HEAD_DAYS + 1), knots, row) for row in np.eye(len(knots))])
    ).float()


class HeadOutput(NamedTuple):
    quantiles: Tensor  # [windows, days, 9] of the log move
    departure: Tensor  # how far the weights left their usual values
    openness: Tensor  # [windows, days] near 0 where the price is expected to stay put


class Head(nn.Module):
    """The head of the priors of 0.1.0 and 0.2.0, and the untrained one."""

    features, levels, paths, gates = FEATURES, PRICE_LEVELS, PATHS, 0
    backbone_weight = 1.0  # a factor on the base model's share of a forecast

    def __init__(self) -> None:
        super().__init__()
        # Per knot: a weight for each level and the drift, each path, the weekday, the four widths and any gate.
        self._parts = [self.levels + 1, self.paths, 1, 4, self.gates]
        self.hidden = nn.Sequential(nn.Linear(self.features, HIDDEN), nn.SiLU(), nn.Dropout(DROPOUT))
        self.departure = nn.Parameter(torch.zeros(HIDDEN, sum(self._parts) * len(KNOTS)))
        self.usual = nn.Parameter(torch.zeros(sum(self._parts), len(KNOTS)))

    @staticmethod
    def of(arrays: dict[str, np.ndarray]) -> "Head":
        """Restore a trained head or, from no arrays, make an untrained one."""
        head = WideHead() if arrays and arrays["hidden.0.weight"].shape[1] == WideHead.features else Head()
        if arrays:
            head.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return head.requires_grad_(False).eval()

    def summarise(self, windows: Windows) -> Summary:
        return summarise(windows)

    def forward(self, summary: Summary, days: Tensor) -> HeadOutput:
        departure = (self.hidden(summary.features) @ self.departure).unflatten(1, self.usual.shape)
        # The constant factors set how fast each part learns: the usual weights first, the many levels slowly.
        towards, along, weekday, widths, gate = (4 * self.usual + departure).split(self._parts, dim=1)
        daily = interpolation(KNOTS)[:, days]
        weeks = interpolation(tuple(range(0, 7 * WEEKS_AHEAD + 1, 7)))[:, days]
        levels = torch.cat([summary.levels, summary.scale[:, None]], 1)
        median = (
            0.3 * (towards * levels[..., None]).sum(1) @ daily
            + ((along @ daily) * (summary.paths @ weeks)).sum(1)
            + (weekday[:, 0] @ daily) * summary.weekday[:, days % 7]
        )
        # The gate lets it say "no change" outright of a sticky price. Without one, this is 1.
        openness = 2 * (2 * gate.sum(1) @ daily).sigmoid()
        spreads = (widths @ daily).exp() * summary.scale[:, None, None] * (days / 28) ** 0.4
        quantiles = (median * openness)[..., None] + spreads.mT @ _SHAPES
        return HeadOutput(quantiles, departure[:, : self.levels + 1 + self.paths].square().mean(), openness)


class WideHead(Head):
    """Also reads other markets, the series' own harmonic season, and how sticky its price is."""

    features, gates = FEATURES + len(WIDE_FEATURE_NAMES), 1
    levels, paths = PRICE_LEVELS + len(WIDE_LEVEL_NAMES), PATHS + len(WIDE_PATH_NAMES)
    backbone_weight = 0.5  # it leaves the base model less to add

    def __init__(self) -> None:
        super().__init__()
        self.hidden.extend([nn.Linear(HIDDEN, HIDDEN), nn.SiLU()])

    def summarise(self, windows: Windows) -> Summary:
        return summarise_widely(windows)
