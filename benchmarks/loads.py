"""What `forecast` gives for buildings, finishing included, beside Chronos-2 on the windows of the study of curricula.

python benchmarks/loads.py [PRIOR ...]

Each PRIOR is a folder from `pretrain`. The base model as published is always scored too.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import fedchronos
from fedchronos.experiments.loads import baselines
from fedchronos.experiments.loads.test_set import LONGEST, TestSet
from fedchronos_common.evaluation.backtest import Backtest
from fedchronos_common.forecasting.factory import default_forecaster, open_forecaster
from fedchronos_common.forecasting.forecasts import Forecasts
from fedchronos_common.tasks.loads.task import LOADS
from processes import data_folder

CONTEXT = 512


def by_building(test_set: TestSet, mean: torch.Tensor) -> pd.DataFrame:
    scores = pd.DataFrame(map(dict, test_set.scores(mean, "zero")))
    return scores.pivot_table("cv_rmse", "building", "horizon")


def calibrated(test_set: TestSet, prior: Path | None) -> list[Forecasts]:
    forecaster = open_forecaster(prior, device="cpu") if prior else default_forecaster(LOADS, device="cpu")
    return [
        forecaster.forecast(
            test_set.loads[test_set.loads["building"] == name], test_set.origin[test_set.owner == series], LONGEST
        )
        for series, name in enumerate(test_set.line.series["building"])
    ]


def main() -> None:
    test_set = TestSet(fedchronos.prepare(data_folder() / "energy" / "metered_test.parquet"), CONTEXT)
    peer = by_building(test_set, baselines.chronos_2(test_set, "amazon/chronos-2", torch.device("cpu")))
    print("Chronos-2:", *peer.mean().round(3))
    for prior in [None, *map(Path, sys.argv[1:])]:
        parts = calibrated(test_set, prior)
        ours = by_building(test_set, torch.from_numpy(np.concatenate([part.mean for part in parts])))
        better, coverage = (ours.mean(axis=1) < peer.mean(axis=1)).sum(), Backtest.of(*parts).overall["coverage_80"]
        remarks = f"better than Chronos-2 on {better} of {len(peer)} buildings; {coverage:.0%} in the 80% band"
        print(f"{prior or 'No prior'}:", *ours.mean().round(3), f"({remarks})")


if __name__ == "__main__":
    main()
