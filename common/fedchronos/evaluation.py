"""Scores of forecasts on reported days, always beside those of repeating the last price."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.forecasting.forecaster import Forecasts
from fedchronos.models.backbone import LEVELS

HORIZON_ENDS = (7, 14, 30, 64, 128, 192)
METRICS = ["mae", "rmse", "mape", "mase", "cv_rmse", "pinball"]
LAST_PRICE_METRICS = [f"last_price_{metric}" for metric in METRICS]


def scored_days(forecasts: Forecasts) -> pd.DataFrame:
    """List every reported price within a forecast's horizon, as reported, with the errors made on it."""
    panel, report = forecasts.panel, forecasts.report
    counts = panel.latest(panel.owner[report], forecasts.origin + forecasts.quantiles.shape[1]) - report
    case = np.arange(len(report)).repeat(counts)
    later = report[case] + 1 + np.arange(len(case)) - (np.cumsum(counts) - counts)[case]
    ahead, price = panel.time[later] - forecasts.origin[case], panel.value[later]
    miss = price[:, None] - forecasts.quantiles[case, ahead - 1]
    # MASE's unit: the mean change from one report to the next, up to the origin.
    travelled = pd.Series(panel.value).groupby(panel.owner).diff().abs().fillna(0).groupby(panel.owner).cumsum()
    step = (travelled / pd.Series(panel.rank)).where(travelled > 0).to_numpy()
    naive = np.abs(price - panel.value[report[case]])
    return pd.DataFrame(
        {
            "series": panel.owner[later],
            "ahead": ahead,
            "price": price,
            "step": step[report[case]],
            "error": np.abs(miss[:, 4]),
            "pinball": 2 * (miss * (np.array(LEVELS) - (miss < 0))).mean(axis=1),
            "covered": (miss[:, 0] >= 0) & (miss[:, 8] <= 0),
            "last_price_error": naive,
            "last_price_pinball": naive,
        }
    )


def _by_series(days: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    parts = {"price": days["price"], "coverage_80": days["covered"]}
    for who in ("", "last_price_"):
        error = days[f"{who}error"]
        parts |= {
            f"{who}mae": error,
            f"{who}rmse": error**2,
            f"{who}mape": 100 * error / days["price"],
            f"{who}mase": error / days["step"],
            f"{who}pinball": days[f"{who}pinball"],
        }
    groups = pd.DataFrame(parts).groupby([days[key] for key in keys], observed=True)
    scores = groups.mean().assign(days=groups.size())
    for who in ("", "last_price_"):
        scores[f"{who}rmse"] **= 0.5
        scores[f"{who}cv_rmse"] = scores[f"{who}rmse"] / scores["price"]
    floor = scores["price"] / 2000  # keeps the ratio of a series that never moved finite
    scores["rel_mae"] = (scores["mae"] + floor) / (scores["last_price_mae"] + floor)
    return scores[["days", "rel_mae", "coverage_80", *METRICS, *LAST_PRICE_METRICS]]


def _averaged(scores: pd.DataFrame) -> dict[str, float]:
    """Average over series: ratios geometrically, coverage by day, and the rest plainly."""
    return scores.mean().to_dict() | {
        "days": int(scores["days"].sum()),
        "rel_mae": float(np.exp(np.log(scores["rel_mae"]).mean())),
        "coverage_80": float(np.average(scores["coverage_80"], weights=scores["days"])),
    }


@dataclass(frozen=True)
class Backtest:
    origins: list[str]
    overall: dict[str, float]
    by_series: pd.DataFrame
    by_horizon: pd.DataFrame

    @classmethod
    def of(cls, *parts: Forecasts) -> "Backtest":
        """Score forecasts of one horizon; several parts hold different series."""
        series = pd.concat([part.panel.series for part in parts], ignore_index=True)
        offsets = np.cumsum([0, *(len(part.panel.series) for part in parts[:-1])])
        scored = zip(map(scored_days, parts), offsets, strict=True)
        days = pd.concat([own.assign(series=own["series"] + offset) for own, offset in scored], ignore_index=True)
        horizon, origins = parts[0].quantiles.shape[1], np.unique(np.concatenate([part.origin for part in parts]))
        if days.empty:
            raise FedChronosError(
                "no price was reported within the horizon of any origin, so there is nothing to score"
            )
        ends = [0, *(end for end in HORIZON_ENDS if end < horizon), horizon]
        labels = [f"{start + 1}-{end}" for start, end in pairwise(ends)]
        days["horizon"] = pd.cut(days["ahead"], ends, labels=labels)
        by_series = _by_series(days, ["series"])
        bands = _by_series(days, ["horizon", "series"]).groupby("horizon", observed=True)
        return cls(
            origins=[str(day) for day in origins.astype("datetime64[D]")],
            overall=_averaged(by_series),
            by_series=series.join(by_series, how="inner").reset_index(drop=True),
            by_horizon=pd.DataFrame([{"horizon": band, **_averaged(scores)} for band, scores in bands]),
        )
