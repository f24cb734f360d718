"""Many series laid end to end, so that any batch of windows is one indexing operation."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedchronos.kinds import Kind, kind_of

LONGEST_WINDOW = 2048


def step_numbers(times: object, kind: Kind) -> np.ndarray:
    """Count days or hours from the start of 1970."""
    return np.asarray(times, dtype=f"datetime64[{kind.step}]").astype(np.int64)


def last_step(day: date, kind: Kind) -> int:
    return int(step_numbers(day, kind)) + kind.steps_a_day - 1


def span(table: pd.DataFrame) -> tuple[int, int]:
    """Number a table's first and last step."""
    kind = kind_of(table)
    first, last = step_numbers([table[kind.time].min(), table[kind.time].max()], kind).tolist()
    return first, last


@dataclass(frozen=True)
class Timeline:
    """A *report* is one reported step, a day or an hour, of one series; reports are numbered series by series."""

    kind: Kind
    series: pd.DataFrame  # one row a series
    owner: np.ndarray  # [reports] row of ``series``
    time: np.ndarray  # [reports] step number
    value: np.ndarray  # [reports] as reported
    first: np.ndarray  # [series] number of the first report
    last: np.ndarray  # [series]

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Timeline":
        """Lay out one row per series and reported step."""
        kind = kind_of(table)
        group = table.groupby(kind.series, observed=True, dropna=False).ngroup().to_numpy()
        time = step_numbers(table[kind.time], kind)
        order = np.lexsort((time, group))
        first = np.flatnonzero(np.diff(group[order], prepend=-1))
        series = table.iloc[order[first]][kind.series].reset_index(drop=True)
        value, last = table[kind.value].to_numpy(dtype=float)[order], np.append(first[1:], len(order)) - 1
        return cls(kind, series, group[order], time[order], value, first, last)

    def moments(self, steps: np.ndarray) -> np.ndarray:
        return steps.astype(f"datetime64[{self.kind.step}]")

    @cached_property
    def rank(self) -> np.ndarray:
        """How many reports of its series came before each report."""
        return np.arange(len(self.time)) - self.first[self.owner]

    @cached_property
    def age(self) -> np.ndarray:
        """Steps from its series' first report to each report."""
        return self.time - self.time[self.first][self.owner]

    @cached_property
    def _slot(self) -> np.ndarray:
        spans = self.age[self.last] + 1
        return LONGEST_WINDOW + (np.cumsum(spans) - spans)[self.owner] + self.age

    @property
    def _modelled(self) -> np.ndarray:
        """What windows show of each report."""
        return self.value

    @cached_property
    def _dense(self) -> Tensor:
        dense = np.full(self._slot[-1] + 1 + LONGEST_WINDOW, np.nan, dtype=np.float32)
        dense[self._slot] = self._modelled
        return torch.from_numpy(dense)

    def latest(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Find each series' last report at or before a step; -1 where there is none."""
        first, last = self.first[series], self.last[series]
        slots = self._slot[first] + np.minimum(steps, self.time[last]) - self.time[first]
        return np.where(steps >= self.time[first], np.searchsorted(self._slot, slots, side="right") - 1, -1)

    def cases(self, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pair each series with each origin by which it has reported; return the last reports, and the origins."""
        series, origin = (axis.ravel() for axis in np.meshgrid(self.series.index, np.unique(origins), indexing="ij"))
        report = self.latest(series, origin)
        return report[report >= 0], origin[report >= 0]

    def history(self, reports: np.ndarray, steps: int) -> Tensor:
        """Return [reports, steps] values that end on each report; NaN where nothing was reported."""
        windows = self._dense.unfold(0, steps, 1)[self._slot[reports] - steps + 1]
        return windows.masked_fill_(torch.from_numpy(np.arange(steps)[::-1] > self.age[reports, None]), torch.nan)

    def future(self, reports: np.ndarray, steps: int, until: int | np.ndarray | None = None) -> Tensor:
        """Return [reports, steps] values that follow each report; NaN where unreported or after ``until``."""
        end = self.time[self.last[self.owner[reports]]]
        known = (end if until is None else np.minimum(end, until)) - self.time[reports]
        windows = self._dense.unfold(0, steps, 1)[self._slot[reports] + 1]
        return windows.masked_fill_(torch.from_numpy(np.arange(steps) >= known[:, None]), torch.nan)
