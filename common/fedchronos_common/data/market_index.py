"""A crop's price index over many markets. Each day's value comes from that day and earlier ones alone.

Every market has an offset from the index. Each day, the index moves by the mean of what the markets that reported
say it should be, and then each offset moves a little towards that market's spread.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

OFFSET_HALF_LIFE_DAYS = 56
LARGEST_SURPRISE = 0.25  # in log price: no one market, and no typing error, moves the index by more
LONGEST_SILENCE_DAYS = 90  # a market that was away for longer only learns its new offset


@dataclass(frozen=True)
class MarketIndex:
    first_day: int
    level: np.ndarray  # [groups, days] log price, up to a constant; NaN before a group's first price
    markets: np.ndarray  # [groups, days] how many reported
    crops: tuple[str, ...] = ()  # the key of each group's crop
    members: frozenset[tuple[str, ...]] = frozenset()  # the series that went into it

    @classmethod
    def of_groups(cls, series: np.ndarray, day: np.ndarray, log_price: np.ndarray, group: np.ndarray) -> MarketIndex:
        """Index the observations of numbered series, each of which belongs to a ``group``."""
        first_day, groups = int(day.min()), int(group.max()) + 1
        order = np.argsort((day - first_day).astype(np.uint16), kind="stable")
        series, log_price, starts = series[order], log_price[order], np.cumsum(np.bincount(day - first_day))
        levels = np.full((len(starts), groups), np.nan, np.float32)
        markets = np.zeros_like(levels)
        level, offset, last_seen = np.zeros(groups), np.zeros(len(group)), np.full(len(group), -np.inf)
        for today, (start, end) in enumerate(pairwise([0, *starts])):
            own, price = series[start:end], log_price[start:end]
            where, silence = group[own], today - last_seen[own]
            memory = np.where(silence > LONGEST_SILENCE_DAYS, 0, 0.5 ** (silence / OFFSET_HALF_LIFE_DAYS))
            surprise = (price - offset[own] - level[where]).clip(-LARGEST_SURPRISE, LARGEST_SURPRISE)
            weight = np.bincount(where, memory, groups)
            level += np.bincount(where, memory * surprise, groups) / np.maximum(weight, 1e-9)
            offset[own] += (1 - memory) * (price - level[where] - offset[own])
            last_seen[own], levels[today], markets[today] = today, level, np.bincount(where, minlength=groups)
        levels[~np.logical_or.accumulate(markets > 0)] = np.nan
        return cls(first_day, levels.T.copy(), markets.T.copy())

    def read(self, rows: np.ndarray, days: np.ndarray) -> np.ndarray:
        """Return the level of [windows] groups on [windows, any] days. After its last day, that day's level stays."""
        place = days - self.first_day
        levels = self.level[rows[:, None], place.clip(0, self.level.shape[1] - 1)]
        return np.where((place >= 0) & (rows[:, None] >= 0), levels, np.float32("nan"))

    def reporting(self, rows: np.ndarray, days: np.ndarray) -> np.ndarray:
        place = days - self.first_day
        known = (place >= 0) & (place < self.level.shape[1]) & (rows[:, None] >= 0)
        return self.markets[rows[:, None], place.clip(0, self.level.shape[1] - 1)] * known
