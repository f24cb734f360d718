"""What the folder of a study of loads holds, and its summary."""

from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fedchronos.experiments.loads.catalogue import CHRONOS_2, FINE_TUNED, METHODS, PRETRAINED, VARIANTS
from fedchronos.experiments.results import RESULTS, resampled
from fedchronos_common.records import Record
from fedchronos_common.settings import PretrainSettings
from fedchronos_common.storage import read_record
from fedchronos_common.tasks.loads.task import GOOD_CV_RMSE

LOAD_PLAN_FILE = "load_comparison.json"
HORIZONS = (24, 96, 192)
ALL = "all"
Shots = Literal["zero", "few", "half"]  # how much of a test building a method has learned from


class Job(NamedTuple):
    method: str
    share: float  # of the training buildings
    seed: int

    def path(self, folder: Path) -> Path:
        return folder / RESULTS / f"{self.method}.{100 * self.share:g}.{self.seed}.json"


class LoadPlan(Record):
    format: int = 1
    data_sha256: dict[str, str]
    buildings: dict[str, int]
    families: dict[str, PretrainSettings]
    chronos_2: str
    windows: int  # that every method is scored on


class Score(Record):
    shots: Shots
    site: str
    building: str
    horizon: int
    cv_rmse: float


class LoadResult(Record):
    format: int = 1
    job: Job
    device: str
    versions: dict[str, str]
    encoder_rank_correlation: float | None = None
    scores: list[Score]


def read_load_results(folder: Path) -> list[LoadResult]:
    found = [read_record(LoadResult, path) for path in (folder / RESULTS).glob("*.json")]
    return sorted(found, key=lambda result: (METHODS.index(result.job.method), result.job))


def _baselines(method: str, share: float, shots: str) -> dict[str, tuple[str, float, str]]:
    baselines = {"chronos_2": (CHRONOS_2, 1.0, "zero")}
    if method in VARIANTS:
        family, _ = VARIANTS[method]
        baselines["pretrained"] = f"{family}-{PRETRAINED}", 1.0, shots
        baselines |= {
            variant.replace("-", "_"): (f"{family}-{variant}", share, shots) for variant in (FINE_TUNED, "plain")
        }
    return baselines


def load_summary(results: list[LoadResult]) -> pd.DataFrame:
    """Average over buildings and seeds, with 95% intervals from resampling both.

    A gain is the per cent less CV-RMSE than a baseline's, on the same resampled buildings.
    """
    seeds: dict[tuple[str, float, str], list[pd.DataFrame]] = defaultdict(list)
    for result in results:
        table = pd.DataFrame(map(dict, result.scores))
        for shots, own in table.groupby("shots", sort=False):
            wide = own.pivot_table("cv_rmse", ["site", "building"], "horizon")
            seeds[result.job.method, result.job.share, str(shots)].append(wide.assign(**{ALL: wide.mean(axis=1)}))
    tables = next(iter(seeds.values()))
    sites, horizons, rows = tables[0].index.get_level_values("site"), tables[0].columns, []
    for site in [ALL, *filter(None, sites.unique())]:
        chosen = (sites == site) | (site == ALL)
        scores = {key: np.stack(each)[:, chosen] for key, each in seeds.items()}  # [seeds, buildings, horizons]
        means = {key: resampled(own, np.arange(chosen.sum())) for key, own in scores.items()}
        for key, own in means.items():
            figures = {"cv_rmse": own}
            figures |= {
                f"gain_over_{name}": 100 * (1 - own / means[baseline])
                for name, baseline in _baselines(*key).items()
                if baseline in means and baseline != key
            }
            columns = {"horizon": horizons, "share_under_0.3": (scores[key] < GOOD_CV_RMSE).mean((0, 1))}
            for name, draws in figures.items():
                low, high = np.quantile(draws[1:], [0.025, 0.975], axis=0)
                columns |= {name: draws[0], f"{name}_low": low, f"{name}_high": high}
            names = dict(zip(("method", "share", "shots"), key, strict=True))
            rows.append(
                pd.DataFrame(names | {"site": site, "buildings": chosen.sum(), "seeds": len(scores[key])} | columns)
            )
    return pd.concat(rows, ignore_index=True)
