"""What `forecast` gives for buildings, finishing included, beside Chronos-2 on the windows of the study of curricula.

python benchmarks/loads.py [PRIOR ...]

Each PRIOR is a folder from `pretrain`. The base model as published is always scored too.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fedchronos.evaluation import Backtest
from fedchronos.forecasting.forecasts import Forecasts
from fedchronos.kinds import LOADS
from fedchronos.starting import open_forecaster
from fedchronos_cli import api
from fedchronos_cli.load_study import rivals
from fedchronos_cli.load_study.exam import LONGEST, Exam
from processes import data_folder

CONTEXT = 512


def by_building(exam: Exam, mean: torch.Tensor) -> pd.DataFrame:
    scores = pd.DataFrame(map(dict, exam.scores(mean, "zero")))
    return scores.pivot_table("cv_rmse", "building", "horizon")


def finished(exam: Exam, prior: Path | None) -> list[Forecasts]:
    forecaster = open_forecaster(prior, device="cpu", kind=LOADS)
    return [
        forecaster.forecast(exam.loads[exam.loads["building"] == name], exam.origin[exam.owner == series], LONGEST)
        for series, name in enumerate(exam.line.series["building"])
    ]


def main() -> None:
    exam = Exam(api.prepare(data_folder() / "energy" / "metered_test.parquet"), CONTEXT)
    peer = by_building(exam, rivals.chronos_2(exam, "amazon/chronos-2", torch.device("cpu")))
    print("Chronos-2:", *peer.mean().round(3))
    for prior in [None, *map(Path, sys.argv[1:])]:
        parts = finished(exam, prior)
        ours = by_building(exam, torch.from_numpy(np.concatenate([part.mean for part in parts])))
        better, coverage = (ours.mean(axis=1) < peer.mean(axis=1)).sum(), Backtest.of(*parts).overall["coverage_80"]
        remarks = f"better than Chronos-2 on {better} of {len(peer)} buildings; {coverage:.0%} in the 80% band"
        print(f"{prior or 'No prior'}:", *ours.mean().round(3), f"({remarks})")


if __name__ == "__main__":
    main()
