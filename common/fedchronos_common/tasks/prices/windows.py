"""A batch of windows: log prices relative to the last one, which is the *anchor*, and the season around it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedchronos_common.data.market_index import MarketIndex
from fedchronos_common.tasks.prices.panel import Panel
from fedchronos_common.tasks.prices.season import HARMONICS, harmonics, seen_from

# Further from the anchor than any market moves: another unit, or a typing error that went unnoticed.
IMPLAUSIBLE = float(np.log(40))


# An index counts for a window if other markets have reported this often within these days.
LEAST_OTHER_PRICES, FRESH_DAYS = 2, 14


class Others(NamedTuple):
    """Where each window finds the index of its crop."""

    market_index: MarketIndex
    row: np.ndarray  # [windows] or -1
    includes_own: np.ndarray  # [windows]
    known_until: np.ndarray  # [windows] day number


@dataclass(frozen=True)
class Windows:
    panel: Panel
    observations: np.ndarray  # [windows] the observation on which each ends
    curves: np.ndarray  # [windows, 2 * HARMONICS] the season of its commodity, or zeros
    confidence: np.ndarray | None = None  # [windows] in that season
    others: Others | None = None
    memory: np.ndarray | None = None  # [windows] days past which it has no history, for teaching about young series

    @classmethod
    def of(cls, panel: Panel, observations: np.ndarray) -> "Windows":
        own, others = panel.owner[observations], None
        if panel.index is not None and panel.index_row is not None and panel.in_index is not None:
            others = Others(panel.index, panel.index_row[own], panel.in_index[own], panel.time[observations])
        if panel.curves is None or panel.confidence is None:
            return cls(panel, observations, np.zeros((len(own), 2 * HARMONICS)), others=others)
        return cls(panel, observations, panel.curves[own], panel.confidence[own], others)

    @cached_property
    def anchor(self) -> Tensor:
        return torch.from_numpy(self.panel.log_price[self.observations, None])

    @cached_property
    def has_curve(self) -> Tensor:
        return torch.from_numpy(self.curves.any(1))

    @cached_property
    def _curves_from_today(self) -> Tensor:
        return torch.from_numpy(seen_from(self.curves, self.panel.time[self.observations]))

    def _relative(self, log_prices: Tensor, days_back: np.ndarray | None = None) -> Tensor:
        distance = log_prices - self.anchor
        if self.memory is not None and days_back is not None:
            distance.masked_fill_(torch.from_numpy(days_back > self.memory[:, None]), torch.nan)
        return distance.masked_fill_(distance.abs() > IMPLAUSIBLE, torch.nan)

    def history(self, days: int) -> Tensor:
        return self._relative(self.panel.history(self.observations, days), np.arange(days)[::-1])

    @cached_property
    def other_markets(self) -> Tensor:
        """Count the other markets in the index on each of the last [windows, FRESH_DAYS] days, newest first."""
        if self.others is None:
            return torch.zeros(len(self.observations), FRESH_DAYS)
        index, row, includes_own, known_until = self.others
        days = self.panel.time[self.observations, None] - np.arange(FRESH_DAYS)
        own = self.panel.observed(self.observations, FRESH_DAYS) & includes_own[:, None]
        return torch.from_numpy((index.reporting(row, days) - own).clip(0) * (days <= known_until[:, None]))

    @cached_property
    def has_index(self) -> Tensor:
        return self.other_markets.sum(1) >= LEAST_OTHER_PRICES

    def index(self, days_back: np.ndarray) -> Tensor:
        """Return the crop's index relative to its value on the anchor's day; NaN if it is missing, thin or stale."""
        if self.others is None or not self.has_index.any():
            return torch.full((len(self.observations), len(days_back)), torch.nan)
        index, row, _, known_until = self.others
        days = np.minimum(self.panel.time[self.observations, None] - np.append(days_back, 0), known_until[:, None])
        levels = torch.from_numpy(index.read(np.where(self.has_index, row, -1), days))
        return levels[:, :-1] - levels[:, -1:]

    def levels(self, days_back: np.ndarray) -> Tensor:
        """Before its own first price, a series is taken to have followed the index at its usual spread."""
        own = self._relative(self.panel.levels(self.observations, days_back), days_back)
        if not self.has_index.any():
            return own
        index, known = self.index(days_back), ~own.isnan()
        unborn = known.flip(1).cumsum(1).flip(1) == 0
        return torch.where(unborn, index + (own - index).nanmean(1, keepdim=True), own)

    def last_observations(self, count: int) -> Tensor:
        return self._relative(self.panel.last_observations(self.observations, count)).nan_to_num()

    def moves(self, days: int, until: int | np.ndarray | None = None) -> Tensor:
        """Return what the price did next, as far as that is known by ``until``."""
        return self._relative(self.panel.future(self.observations, days, until))

    def season(self, offsets: np.ndarray) -> Tensor:
        """Return the seasonal move from the anchor's day to each of the days ``offsets`` from it."""
        return self._curves_from_today @ torch.from_numpy((harmonics(offsets) - harmonics(np.zeros(1))).T).float()
