"""Daily prices as the model sees them: in logs, with typing errors mended."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from fedchronos.kinds import PRICES
from fedchronos.timeline import Timeline, step_numbers

SERIES_COLUMNS = PRICES.series
# Real prices hardly ever move fourfold within a few reports; a slipped digit moves them tenfold.
TYPO_DISTANCE = float(np.log(4))
# They do across a closed season, and a move that the next report repeats is likelier real.
LENIENT_TYPO_DISTANCE, CLOSED_DAYS = float(np.log(8)), 30
TYPO_JUDGES = 5
LEVEL_LIFETIME_DAYS = 56


def day_numbers(dates: object) -> np.ndarray:
    """Count days from 1970-01-01."""
    return step_numbers(dates, PRICES)


def trailing_median(values: np.ndarray, rank: np.ndarray, count: int) -> np.ndarray:
    """Take the lower median of each value and those just before it; ``rank`` is its place in its own series."""
    recent = sliding_window_view(np.pad(values, (count - 1, 0)), count)
    known = np.minimum(rank + 1, count)
    ordered = np.sort(np.where(np.arange(count)[::-1] < known[:, None], recent, np.inf), axis=1)
    return ordered[np.arange(len(values)), (known - 1) // 2]


@dataclass(frozen=True)
class Panel(Timeline):
    """What lies behind a report is computed from that report and earlier ones of its series, and from nothing else."""

    log_price: np.ndarray  # [reports] with suspected typing errors replaced by their neighbours' median
    suspect: np.ndarray  # [reports] bool
    settled: np.ndarray  # [reports] ``log_price`` as later windows see it, with the very first reports mended too
    mistyped: np.ndarray  # [reports] ``suspect``, likewise

    @classmethod
    def of(cls, table: pd.DataFrame, *, mend_typos: bool = True) -> "Panel":
        line = Timeline.of(table)
        owner, first, last, number = line.owner, line.first, line.last, np.arange(len(line.owner))
        log_price = np.log(line.value).astype(np.float32)
        typical = trailing_median(log_price, number - first[owner], TYPO_JUDGES)
        # A series' first reports have too few before them to be judged by, so they are judged again by its first five.
        judge = np.maximum(number, np.minimum(first + TYPO_JUDGES - 1, last)[owner])
        reopened = np.diff(line.time, prepend=0) > CLOSED_DAYS
        repeated = np.abs(np.diff(log_price, prepend=0)) < TYPO_DISTANCE / 2
        allowed = np.where((reopened | repeated) & (number > first[owner]), LENIENT_TYPO_DISTANCE, TYPO_DISTANCE)
        suspect, mistyped = (np.abs(log_price - [typical, typical[judge]]) > allowed) & mend_typos
        return cls(
            **vars(line),
            log_price=np.where(suspect, typical, log_price),
            suspect=suspect,
            settled=np.where(mistyped, typical[judge], log_price),
            mistyped=mistyped,
        )

    @cached_property
    def _reach(self) -> np.ndarray:
        """Days that each report may look back: none before its series' first reports are settled."""
        return np.where(self.rank < TYPO_JUDGES - 1, 0, self.age)

    @property
    def _modelled(self) -> np.ndarray:
        return np.where(self.mistyped, np.nan, self.settled)

    @cached_property
    def _level(self) -> np.ndarray:
        level = np.full(len(self._dense), np.nan, dtype=np.float32)
        level[self._slot] = trailing_median(self.settled, self.rank, 3)
        return pd.Series(level).ffill(limit=LEVEL_LIFETIME_DAYS).to_numpy()

    def history(self, reports: np.ndarray, steps: int) -> Tensor:
        windows = super().history(reports, steps)
        windows[torch.from_numpy(self._reach[reports] == 0)] = torch.nan
        windows[:, -1] = torch.from_numpy(self.log_price[reports])
        return windows

    def levels(self, reports: np.ndarray, days_back: np.ndarray) -> Tensor:
        """Return [reports, len(days_back)] denoised log prices, carried across short gaps."""
        levels = self._level.take(self._slot[reports, None] - days_back, mode="clip")
        return torch.from_numpy(np.where(days_back < self._reach[reports, None], levels, np.float32("nan")))

    def last_reports(self, reports: np.ndarray, count: int) -> Tensor:
        """Return [reports, count] log prices, newest first; a short series repeats its oldest."""
        back = np.minimum(np.arange(count), self.rank[reports, None] * (self._reach[reports, None] > 0))
        return torch.from_numpy(
            np.where(back > 0, self.settled[reports[:, None] - back], self.log_price[reports, None])
        )
