"""Seasonal curves: a few harmonics of the year per commodity, in log price."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fedchronos_common.data.schema import YEAR_DAYS
from fedchronos_common.tasks.prices.commodities import find_commodity

if TYPE_CHECKING:  # a server estimates seasons, and imports no PyTorch
    from fedchronos_common.tasks.prices.panel import Panel

HARMONICS = 5
# A curve is shrunk by years / (years + SHRINK_YEARS): a year or two of prices is mostly weather.
SHRINK_YEARS = 2.0
WEEKS_A_YEAR = YEAR_DAYS / 7
LARGEST_WEEKLY_CHANGE = 0.7
# The usual size of each cosine and sine, beside their root mean square: the yearly wave is the largest.
_FALL = np.tile(1 / np.arange(1, HARMONICS + 1), 2)
HARMONIC_SIZES = _FALL / np.sqrt(np.square(_FALL).mean())


def harmonics(days: np.ndarray) -> np.ndarray:
    """Return [..., 2 * HARMONICS] cosines, then sines, of the time of year."""
    angle = (2 * np.pi / YEAR_DAYS) * np.asarray(days)[..., None] * np.arange(1, HARMONICS + 1)
    return np.concatenate([np.cos(angle), np.sin(angle)], axis=-1)


def seen_from(curves: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Shift [windows, 2 * HARMONICS] curves in time, so that each window's own day becomes day zero."""
    (cos, sin), (a, b) = np.split(harmonics(days), 2, axis=-1), np.split(curves, 2, axis=-1)
    return np.concatenate([a * cos + b * sin, b * cos - a * sin], axis=-1).astype(np.float32)


def weekly_changes(panel: Panel, commodity: np.ndarray) -> pd.DataFrame:
    """Average the markets' change of log price per week and commodity, of which each series has one."""
    reports = pd.DataFrame({"series": panel.owner, "week": panel.time // 7, "log_price": panel.settled})
    weeks = reports.groupby(["series", "week"], as_index=False)["log_price"].median()
    steps = weeks.groupby("series")[["week", "log_price"]].diff()
    weeks["change"] = steps["log_price"].clip(-LARGEST_WEEKLY_CHANGE, LARGEST_WEEKLY_CHANGE)
    weeks["commodity"] = commodity[weeks["series"]]
    by_week = weeks[steps["week"] == 1].groupby(["commodity", "week"], as_index=False)
    return by_week.agg(change=("change", "mean"), markets=("change", "size"))


def weekly_steps(weeks: np.ndarray) -> np.ndarray:
    """Return how much each harmonic changes from the week before."""
    days = np.asarray(weeks) * 7 + 3
    return harmonics(days) - harmonics(days - 7)


def _week_weights(changes: pd.DataFrame) -> pd.Series:
    """Markets share their shocks, so a week counts at most once however many of them reported."""
    return changes["markets"] / (changes["markets"] + 2)


def fit_curve(changes: pd.DataFrame, shrink_years: float = SHRINK_YEARS) -> np.ndarray:
    """Fit one commodity's curve to its rows of ``weekly_changes``, by ridge regression."""
    design = weekly_steps(changes["week"].to_numpy())
    weighted = design.T * _week_weights(changes).to_numpy()
    one_year = WEEKS_A_YEAR * np.square(weekly_steps(np.arange(365) / 7)).mean(axis=0)
    return np.linalg.solve(
        weighted @ design + np.diag(shrink_years * one_year), weighted @ changes["change"].to_numpy()
    )


def confidence_of(changes: pd.DataFrame) -> float:
    """Tell, from 0 to 1, how many years of ``weekly_changes`` a curve rests on."""
    years = float(_week_weights(changes).sum()) / WEEKS_A_YEAR
    return years / (years + SHRINK_YEARS)


def look_up(by_crop: Mapping[str, Any], commodities: Iterable[str], missing: Any) -> np.ndarray:
    """Return what is known of each commodity under any of its names, or else ``missing``."""
    names = list(commodities)
    known = {name: find_commodity(name, by_crop) for name in set(names)}
    return np.array([by_crop.get(known[name] or "", missing) for name in names])


def curves_of(seasons: Mapping[str, list[float]], commodities: Iterable[str]) -> np.ndarray:
    return look_up(seasons, commodities, [0.0] * 2 * HARMONICS)
