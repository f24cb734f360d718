"""What a comparison's folder holds: its plan, and one result for each method and seed."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from fedchronos.records import Record
from fedchronos.runs import Spent
from fedchronos.settings import TrainSettings
from fedchronos.storage import read_record
from fedchronos_cli.study.catalogue import METHODS

PLAN_FILE, RESULTS = "comparison.json", "results"
SCORES = ["mae", "rmse", "mape", "rel_mae"]
RESAMPLES = 2000


class Traffic(Record):
    rank: int | None  # None: the whole model
    parameters: int
    bytes: int  # of one array, as Flower sends it


class Plan(Record):
    format: int = 1
    data_sha256: str
    preset: str | None
    model: str
    model_sha256: str
    prior: str  # fingerprint of the prior that our own method starts from
    schedule: TrainSettings  # of the paper's methods
    pooled_steps: int
    origins: list[date]
    traffic: list[Traffic]


class Sketch(Record):
    """One series around the first origin, for a chart. Days count from the origin."""

    title: str
    days: list[int]
    prices: list[float]
    band: list[tuple[float, float, float]]  # the 0.1, 0.5 and 0.9 quantiles of days 1, 2, ...


class Result(Record):
    format: int = 1
    method: str
    seed: int
    device: str
    versions: dict[str, str]
    seconds: float
    by_series: list[dict[str, str | float]]
    by_horizon: list[dict[str, str | float]]
    sketches: list[Sketch]
    training_losses: list[float] = Field(default_factory=list)
    validation_losses: list[float] = Field(default_factory=list)  # before round 1, then after each
    privacy: Spent | None = None
    bytes_sent: int | None = None


def result_path(folder: Path, method: str, seed: int) -> Path:
    return folder / RESULTS / f"{method}.{seed}.json"


def read_results(folder: Path) -> dict[str, list[Result]]:
    paths = {method: sorted((folder / RESULTS).glob(f"{method}.*.json")) for method in METHODS}
    return {method: [read_record(Result, path) for path in found] for method, found in paths.items() if found}


def resampled(scores: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Average [seeds, series, figures]: as they are, then once for each resampling of seeds and of series' groups.

    Every call draws the same groups, so that the results of two methods are paired.
    """
    by_seed, by_group = (
        np.vstack([np.ones(count), np.random.default_rng(stream).multinomial(count, [1 / count] * count, RESAMPLES)])
        for stream, count in enumerate((len(scores), group.max() + 1))
    )
    weights = by_seed[:, :, None] * by_group[:, None, group]
    return np.tensordot(weights, scores, 2) / weights.sum((1, 2))[:, None]


def summary(results: dict[str, list[Result]]) -> pd.DataFrame:
    """Average over series and seeds, with 95% intervals from resampling both markets and seeds."""
    rows = []
    for method, seeds in results.items():
        tables = [pd.DataFrame(result.by_series) for result in seeds]
        scores = np.stack([table[SCORES].to_numpy(dtype=float) for table in tables])  # [seeds, series, SCORES]
        scores[..., -1] = np.log(scores[..., -1])
        market = tables[0].groupby(["state", "market"]).ngroup().to_numpy()
        means = resampled(scores, market)
        figures = np.stack([means[0], *np.quantile(means[1:], [0.025, 0.975], axis=0)])
        figures[:, -1] = np.exp(figures[:, -1])
        names = [f"{score}{end}" for score in SCORES for end in ("", "_low", "_high")]
        spent = seeds[0].privacy
        row = {"method": method, "seeds": len(seeds), "whole_run_epsilon": spent.epsilon if spent else np.nan}
        rows.append(row | dict(zip(names, figures.T.ravel(), strict=True)))
    return pd.DataFrame(rows)
