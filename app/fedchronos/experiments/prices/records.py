"""What a comparison's folder holds: its plan, and one result for each method and seed."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from fedchronos.experiments.prices.catalogue import METHODS
from fedchronos.experiments.results import RESULTS, resampled
from fedchronos_common.artifacts.runs import Spent
from fedchronos_common.evaluation.joining import describe_joining
from fedchronos_common.evaluation.plots import Plot
from fedchronos_common.records import Record
from fedchronos_common.settings import TrainSettings
from fedchronos_common.storage import read_record
from fedchronos_common.tasks.prices.task import PRICES

PLAN_FILE = "comparison.json"
SCORES = ["mae", "rmse", "mape", "rel_mae"]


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


class Result(Record):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    format: int = 1
    method: str
    seed: int
    device: str
    versions: dict[str, str]
    seconds: float
    by_series: list[dict[str, str | float]]
    by_horizon: list[dict[str, str | float]]
    plots: list[Plot] = Field(alias="sketches")
    training_losses: list[float] = Field(default_factory=list)
    validation_losses: list[float] = Field(default_factory=list)  # before round 1, then after each
    privacy: Spent | None = None
    bytes_sent: int | None = None


def result_path(folder: Path, method: str, seed: int) -> Path:
    return folder / RESULTS / f"{method}.{seed}.json"


def read_results(folder: Path) -> dict[str, list[Result]]:
    paths = {method: sorted((folder / RESULTS).glob(f"{method}.*.json")) for method in METHODS}
    return {method: [read_record(Result, path) for path in found] for method, found in paths.items() if found}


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


def what_joining_changed(summary: pd.DataFrame) -> list[str]:
    errors = summary.set_index("method")["rel_mae"]
    ours = errors[errors.index.str.startswith("ours-") & ("prior" in errors)]
    return [f"{method}: {describe_joining(error, errors['prior'], PRICES.naive)}" for method, error in ours.items()]
