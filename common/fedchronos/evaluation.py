"""Scores of forecasts on what was reported, always beside those of repeating the last price, or the last week."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.forecasting.forecasts import Forecasts
from fedchronos.kinds import LOADS, Kind
from fedchronos.loads.recipe import contexts
from fedchronos.loads.rhythm import WEEK
from fedchronos.models.backbone import LEVELS

HORIZON_ENDS = {"prices": (7, 14, 30, 64, 128), "loads": (24, 96)}
METRICS = ["mae", "rmse", "mape", "mase", "cv_rmse", "pinball"]
GOOD_CV_RMSE = 0.3  # ASHRAE Guideline 14's mark for hourly models


def naive_prefix(kind: Kind) -> str:
    return kind.naive.replace(" ", "_") + "_"


def _naive(forecasts: Forecasts, case: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    line, report = forecasts.panel, forecasts.report
    if line.kind is LOADS:
        return contexts(line, report, forecasts.origin, 3 * WEEK)[:, -WEEK:].numpy()[case, (ahead - 1) % WEEK]
    return line.value[report[case]]


def scored_days(forecasts: Forecasts) -> pd.DataFrame:
    """List every report within a forecast's horizon, as reported, with the errors made on it."""
    line, report = forecasts.panel, forecasts.report
    counts = line.latest(line.owner[report], forecasts.origin + forecasts.quantiles.shape[1]) - report
    case = np.arange(len(report)).repeat(counts)
    later = report[case] + 1 + np.arange(len(case)) - (np.cumsum(counts) - counts)[case]
    ahead, value = line.time[later] - forecasts.origin[case], line.value[later]
    miss = value[:, None] - forecasts.quantiles[case, ahead - 1]
    # MASE's unit: the mean change from one report to the next, up to the origin.
    travelled = pd.Series(line.value).groupby(line.owner).diff().abs().fillna(0).groupby(line.owner).cumsum()
    step = (travelled / pd.Series(line.rank)).where(travelled > 0).to_numpy()
    naive = np.abs(value - _naive(forecasts, case, ahead))
    return pd.DataFrame(
        {
            "series": line.owner[later],
            "ahead": ahead,
            "size": np.abs(value),
            "step": step[report[case]],
            "error": np.abs(miss[:, 4]),
            "square": (miss[:, 4] if forecasts.mean is None else value - forecasts.mean[case, ahead - 1]) ** 2,
            "pinball": 2 * (miss * (np.array(LEVELS) - (miss < 0))).mean(axis=1),
            "covered": (miss[:, 0] >= 0) & (miss[:, 8] <= 0),
            "naive_error": naive,
            "naive_square": naive**2,
            "naive_pinball": naive,
        }
    )


def scores_by(days: pd.DataFrame, keys: list[str], kind: Kind) -> pd.DataFrame:
    """Score groups of ``scored_days``. A true zero has no percentage error, and a series of zeros no CV-RMSE."""
    parts, naive = {"size": days["size"], "coverage_80": days["covered"]}, naive_prefix(kind)
    for who, column in (("", ""), (naive, "naive_")):
        error = days[f"{column}error"]
        parts |= {
            f"{who}mae": error,
            f"{who}rmse": days[f"{column}square"],
            f"{who}mape": 100 * error / days["size"].where(days["size"] > 0),
            f"{who}mase": error / days["step"],
            f"{who}pinball": days[f"{column}pinball"],
        }
    groups = pd.DataFrame(parts).groupby([days[key] for key in keys], observed=True)
    scores = groups.mean().assign(**{kind.steps: groups.size()})
    size = scores["size"].where(scores["size"] > 0)
    for who in ("", naive):
        scores[f"{who}rmse"] **= 0.5
        scores[f"{who}cv_rmse"] = scores[f"{who}rmse"] / size
    floor = size / 2000  # keeps the ratio of a series that never moved finite
    scores["rel_mae"] = (scores["mae"] + floor) / (scores[f"{naive}mae"] + floor)
    scores["rel_pinball"] = (scores["pinball"] + floor) / (scores[f"{naive}pinball"] + floor)
    return scores[
        [kind.steps, "rel_mae", "rel_pinball", "coverage_80", *METRICS, *(naive + metric for metric in METRICS)]
    ]


def _averaged(scores: pd.DataFrame, kind: Kind) -> dict[str, float]:
    """Average over series: ratios geometrically, coverage by step, and the rest plainly."""
    averages = scores.mean(numeric_only=True).to_dict() | {
        kind.steps: int(scores[kind.steps].sum()),
        **{ratio: float(np.exp(np.log(scores[ratio]).mean())) for ratio in ("rel_mae", "rel_pinball")},
        "coverage_80": float(np.average(scores["coverage_80"], weights=scores[kind.steps])),
    }
    if kind is LOADS:
        averages["share_under_0.3"] = float((scores["cv_rmse"].dropna() < GOOD_CV_RMSE).mean())
    return averages


@dataclass(frozen=True)
class Backtest:
    kind: Kind
    origins: list[str]
    overall: dict[str, float]
    by_series: pd.DataFrame
    by_horizon: pd.DataFrame

    @property
    def by_site(self) -> pd.DataFrame:
        """Average the series of each market or campus."""
        keys = self.kind.names[:-1]
        sites = self.by_series.groupby(keys, observed=True)
        return pd.DataFrame([dict(zip(keys, key, strict=True)) | _averaged(own, self.kind) for key, own in sites])

    @classmethod
    def of(cls, *parts: Forecasts) -> "Backtest":
        """Score forecasts of one horizon; several parts hold different series."""
        kind = parts[0].panel.kind
        series = pd.concat([part.panel.series for part in parts], ignore_index=True)
        offsets = np.cumsum([0, *(len(part.panel.series) for part in parts[:-1])])
        scored = zip(map(scored_days, parts), offsets, strict=True)
        days = pd.concat([own.assign(series=own["series"] + offset) for own, offset in scored], ignore_index=True)
        horizon, origins = parts[0].quantiles.shape[1], np.unique(np.concatenate([part.origin for part in parts]))
        if days.empty:
            raise FedChronosError(
                f"no {kind.report} was reported within the horizon of any origin, so there is nothing to score"
            )
        ends = [0, *(end for end in HORIZON_ENDS[kind.name] if end < horizon), horizon]
        labels = [f"{start + 1}-{end}" for start, end in pairwise(ends)]
        days["horizon"] = pd.cut(days["ahead"], ends, labels=labels)
        by_series = scores_by(days, ["series"], kind)
        bands = scores_by(days, ["horizon", "series"], kind).groupby("horizon", observed=True)
        return cls(
            kind=kind,
            origins=list(map(kind.when, origins)),
            overall=_averaged(by_series, kind),
            by_series=series.join(by_series, how="inner").reset_index(drop=True),
            by_horizon=pd.DataFrame([{"horizon": band, **_averaged(scores, kind)} for band, scores in bands]),
        )
