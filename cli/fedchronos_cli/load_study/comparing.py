"""Planning a study of loads, and running whatever its folder still lacks."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from fedchronos.errors import FedChronosError
from fedchronos.kinds import LOADS
from fedchronos.loads.rhythm import WEEK, repeated, usual_week
from fedchronos.models.backbone import choose_device
from fedchronos.models.source import DEFAULT_MODEL, TTM, find_model
from fedchronos.models.ttm import require_granite
from fedchronos.reading.names import building_key
from fedchronos.settings import PretrainSettings
from fedchronos.storage import write_record
from fedchronos.tables import write_csv
from fedchronos_cli.load_study import rivals
from fedchronos_cli.load_study.arms import Family
from fedchronos_cli.load_study.catalogue import ARMS, CHRONOS_2, METHODS, NAIVE, NEURAL, SHARES, SWEPT_ARMS, TTM_MODEL
from fedchronos_cli.load_study.exam import LONGEST, Exam
from fedchronos_cli.load_study.records import (
    LOAD_PLAN_FILE,
    Job,
    LoadPlan,
    LoadResult,
    Score,
    load_summary,
    read_load_results,
)
from fedchronos_cli.study.folder import check_choices, installed_versions, require_same_plan

HELD_BACK_EVERY = 4
FAMILY_OF = {"ChronosBoltPipeline": "bolt", TTM: "ttm", "Chronos2Pipeline": CHRONOS_2}
log = logging.getLogger(__name__)


def _split(
    loads: pd.DataFrame, simulated: pd.DataFrame | None, test: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    if test is None:
        held_back = loads.groupby("building", observed=True).ngroup() % HELD_BACK_EVERY == 1
        if not held_back.any():
            raise FedChronosError("a study needs two buildings, or more: one to learn from and one to test on")
        log.info("There is no --test, so every fourth building is held back to be scored on.")
        return loads[~held_back], loads[held_back]
    trained = {
        building_key(name) for table in (loads, simulated) if table is not None for name in table["building"].unique()
    }
    if both := [name for name in test["building"].unique() if building_key(name) in trained]:
        raise FedChronosError(f"{both[0]} is in --test and in the training files: a test must be unseen")
    return loads, test


def _models(named: Sequence[str]) -> dict[str, str]:
    models = {"bolt": DEFAULT_MODEL, "ttm": TTM_MODEL, CHRONOS_2: "amazon/chronos-2"}
    for source in map(find_model, named):
        if source.pipeline not in FAMILY_OF:
            raise FedChronosError(
                f"{source.name} is no Chronos-Bolt, Tiny Time Mixer or Chronos-2, which this study compares"
            )
        models[FAMILY_OF[source.pipeline]] = source.name
    return models


@dataclass
class LoadBench:
    plan: LoadPlan
    real: pd.DataFrame
    simulated: pd.DataFrame | None
    exam: Exam
    device: torch.device
    out: Path

    @classmethod
    def of(
        cls,
        loads: pd.DataFrame,
        simulated: pd.DataFrame | None,
        test: pd.DataFrame | None,
        out: Path,
        models: Sequence[str],
        device: str,
        **budget: Any,
    ) -> "LoadBench":
        (real, test), names = _split(loads, simulated, test), _models(models)
        chosen = partial(PretrainSettings.chosen, LOADS, **budget)
        families = {
            "bolt": chosen(model=names["bolt"]),
            "ttm": chosen(True, model=names["ttm"]),
            "ttm-full": chosen(True, model=names["ttm"], tuning="full"),
        }
        exam = Exam(test, families["bolt"].context)
        tables = {
            name: table
            for name, table in (("real", real), ("simulated", simulated), ("test", test))
            if table is not None
        }
        plan = LoadPlan(
            data_sha256={
                name: hashlib.sha256(
                    pd.util.hash_pandas_object(table.astype({"timestamp": "datetime64[s]"}), index=False).to_numpy()
                ).hexdigest()
                for name, table in tables.items()
            },
            buildings={name: table.groupby(LOADS.series, observed=True).ngroups for name, table in tables.items()},
            families=families,
            chronos_2=names[CHRONOS_2],
            windows=len(exam.origin),
        )
        return cls(plan, real, simulated, exam, choose_device(device), out)

    def _keep(self, job: Job, scores: list[Score], correlation: float | None = None) -> None:
        result = LoadResult(
            job=job,
            device=str(self.device),
            versions=installed_versions(),
            encoder_rank_correlation=correlation,
            scores=scores,
        )
        write_record(result, job.path(self.out))

    def run_rival(self, job: Job) -> None:
        exam = self.exam
        if job.method in NEURAL:
            settings = self.plan.families["bolt"].but(seed=job.seed)
            self._keep(job, exam.scores(rivals.from_scratch(NEURAL[job.method], exam, settings, self.device), "half"))
        elif job.method == CHRONOS_2:
            self._keep(job, exam.scores(rivals.chronos_2(exam, self.plan.chronos_2, self.device), "zero"))
        else:
            week = usual_week(exam.context[:, -WEEK:] if job.method == "last-week" else exam.context)
            self._keep(job, exam.scores(repeated(week, LONGEST), "zero"))

    def run_arms(self, jobs: Sequence[Job]) -> None:
        """Run jobs of one family and seed."""
        family = Family(
            self.plan.families[ARMS[jobs[0].method][0]], self.real, self.simulated, self.exam, str(self.device)
        )
        for job, (adapter, correlation) in zip(jobs, family.adapters(jobs), strict=True):
            few = family.few_shot(adapter, job.seed) if job.share == 1 else []
            self._keep(job, family.zero_shot(adapter) + few, correlation)

    def batches(self, methods: Sequence[str], shares: Sequence[float], seeds: int) -> list[list[Job]]:
        """Group the missing jobs that run together: seed by seed, so that an interrupted study has each method once."""
        together: dict[object, list[Job]] = {}
        for seed in range(seeds):
            for method in dict.fromkeys(methods):
                family, arm = ARMS.get(method, (method, ""))
                for share in sorted(set(shares), reverse=True) if arm in SWEPT_ARMS else [1.0]:
                    job = Job(method, float(share), 0 if method in (*NAIVE, CHRONOS_2) else seed)
                    if job.seed == seed and not job.path(self.out).exists():
                        # A CPU gains nothing from more at once, and would lose more to an interruption.
                        together.setdefault((seed, family, self.device.type == "cuda" or share), []).append(job)
        return list(together.values())

    def run(self, jobs: Sequence[Job]) -> None:
        if jobs[0].method in ARMS:
            self.run_arms(jobs)
        else:
            self.run_rival(jobs[0])


def compare_loads(
    loads: pd.DataFrame,
    simulated: pd.DataFrame | None,
    test: pd.DataFrame | None,
    out: Path,
    *,
    seeds: int = 3,
    methods: Sequence[str] = METHODS,
    shares: Sequence[float] = SHARES,
    models: Sequence[str] = (),
    device: str = "auto",
    **budget: Any,
) -> pd.DataFrame:
    """Run the methods with seeds 0, 1, ..., and return the summary of all that the folder then holds."""
    check_choices(methods, METHODS, seeds)
    if not all(0 < share <= 1 for share in shares):
        raise FedChronosError("--shares are shares of the training buildings, above 0 and up to 1")
    if others := sorted(set(budget) - {"steps", "batch_size", "context", "learning_rate"}):
        raise FedChronosError(f"--{others[0].replace('_', '-').removesuffix('-only')} belongs to the study of prices")
    bench = LoadBench.of(loads, simulated, test, out, models, device, **budget)
    require_same_plan(bench.plan, out / LOAD_PLAN_FILE)
    batches = bench.batches(methods, shares, seeds)
    missing = {job.method for jobs in batches for job in jobs}
    # A missing library stops the study now, not in an hour.
    if missing & set(NEURAL):
        rivals.neuralforecast()
    if any(method.startswith("ttm") for method in missing):
        require_granite()
    write_record(bench.plan, out / LOAD_PLAN_FILE)
    for number, jobs in enumerate(batches, 1):
        log.info(
            "Part %d of %d, seed %d: %s. The same command resumes.",
            number,
            len(batches),
            jobs[0].seed,
            ", ".join(dict.fromkeys(job.method for job in jobs)),
        )
        bench.run(jobs)
    table = load_summary(read_load_results(out))
    write_csv(table, out / "summary.csv")
    return table
