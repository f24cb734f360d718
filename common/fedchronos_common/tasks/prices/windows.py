"""A batch of windows: log prices relative to the last one, which is the *anchor*, and the season around it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fedchronos_common.tasks.prices.panel import Panel
from fedchronos_common.tasks.prices.season import HARMONICS, harmonics, seen_from

# Further from the anchor than any market moves: another unit, or a typing error that went unnoticed.
IMPLAUSIBLE = float(np.log(40))


@dataclass(frozen=True)
class Windows:
    panel: Panel
    observations: np.ndarray  # [windows] the observation on which each ends
    curves: np.ndarray  # [windows, 2 * HARMONICS] the season of its commodity, or zeros
    memory: np.ndarray | None = None  # [windows] days past which it pretends to have no history

    @classmethod
    def of(cls, panel: Panel, observations: np.ndarray) -> "Windows":
        if panel.curves is None:
            return cls(panel, observations, np.zeros((len(observations), 2 * HARMONICS)))
        return cls(panel, observations, panel.curves[panel.owner[observations]])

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

    def levels(self, days_back: np.ndarray) -> Tensor:
        return self._relative(self.panel.levels(self.observations, days_back), days_back)

    def last_observations(self, count: int) -> Tensor:
        return self._relative(self.panel.last_observations(self.observations, count)).nan_to_num()

    def moves(self, days: int, until: int | np.ndarray | None = None) -> Tensor:
        """Return what the price did next, as far as that is known by ``until``."""
        return self._relative(self.panel.future(self.observations, days, until))

    def season(self, offsets: np.ndarray) -> Tensor:
        """Return the seasonal move from the anchor's day to each of the days ``offsets`` from it."""
        return self._curves_from_today @ torch.from_numpy((harmonics(offsets) - harmonics(np.zeros(1))).T).float()
