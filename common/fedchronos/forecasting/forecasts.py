"""Forecasts of either kind of series, and the table that users get."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from fedchronos.models.backbone import LEVELS
from fedchronos.timeline import Timeline

QUANTILE_COLUMNS = [f"{level:.1f}" for level in LEVELS]
Line = TypeVar("Line", bound=Timeline)


@dataclass(frozen=True)
class Forecasts(Generic[Line]):
    """One case for each series and origin that has an earlier report."""

    panel: Line
    report: np.ndarray  # [cases] the last report by the origin
    origin: np.ndarray  # [cases] step number
    quantiles: np.ndarray  # [cases, horizon, 9] in the series' unit
    method: np.ndarray  # [cases]
    run_share: np.ndarray  # [cases]
    trust: np.ndarray  # [cases]
    flags: np.ndarray  # [cases]
    mean: np.ndarray | None = None  # [cases, horizon], where it is forecast apart from the median

    @classmethod
    def unremarkable(
        cls,
        panel: Line,
        report: np.ndarray,
        origin: np.ndarray,
        quantiles: np.ndarray,
        method: str,
        mean: np.ndarray | None = None,
    ) -> "Forecasts[Line]":
        """Wrap the quantiles of another forecaster, which neither judges nor flags its own."""
        methods, flags = np.full(len(report), method), np.full(len(report), "")
        return cls(panel, report, origin, quantiles, methods, np.zeros(len(report)), np.ones(len(report)), flags, mean)

    def table(self) -> pd.DataFrame:
        line, kind, (cases, horizon, _) = self.panel, self.panel.kind, self.quantiles.shape
        series = line.series.iloc[line.owner[self.report]].reset_index(drop=True)
        last = {
            f"last_{kind.time}": line.moments(line.time[self.report]),
            f"last_{kind.value}": line.value[self.report],
        }
        remarks = {"method": self.method, "run_share": self.run_share, "trust": self.trust, "flags": self.flags}
        table = series.assign(origin=line.moments(self.origin), **remarks, **last)
        table = table.iloc[np.arange(cases).repeat(horizon)].reset_index(drop=True)
        table[kind.time] = line.moments((self.origin[:, None] + np.arange(1, horizon + 1)).ravel())
        table[QUANTILE_COLUMNS] = self.quantiles.reshape(-1, len(LEVELS))
        first = [*kind.names, "origin", kind.time, *QUANTILE_COLUMNS]
        if self.mean is not None:
            table["mean"], first = self.mean.ravel(), [*first, "mean"]
        return table[first + [column for column in table.columns if column not in first]]


def flag_words(flags: dict[str, np.ndarray]) -> np.ndarray:
    """Name the flags that each case has."""
    marks = np.stack(list(flags.values()), 1).tolist()
    return np.array([" ".join(name for name, mark in zip(flags, row, strict=True) if mark) for row in marks])
