"""Planning a comparison, and running whatever its folder still lacks."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from flwr.app import Array, ArrayRecord
from safetensors.numpy import load_file

from fedchronos import baselines, paper
from fedchronos.errors import FedChronosError
from fedchronos.evaluation import Backtest
from fedchronos.models.backbone import load_backbone, require_trainable
from fedchronos.models.source import FILES, ModelSource, find_model
from fedchronos.panel import SERIES_COLUMNS
from fedchronos.protocol import ADAPTER
from fedchronos.settings import DEFAULT_HORIZON, TrainSettings
from fedchronos.sites import split_sites
from fedchronos.starting import NO_PRIOR, choose_prior, paper_model
from fedchronos.storage import write_record
from fedchronos.tables import write_csv
from fedchronos.training.trainer import train
from fedchronos_cli.pages.sketches import sketches
from fedchronos_cli.study.catalogue import METHODS
from fedchronos_cli.study.folder import check_choices, installed_versions, require_same_plan
from fedchronos_cli.study.methods import Bench
from fedchronos_cli.study.records import PLAN_FILE, SCORES, Plan, Result, Traffic, read_results, result_path, summary

PAPER_POOLED_STEPS = 5000
SHORT_SCHEDULE = {"rounds": 5, "local_steps": 3}
MOST_ORIGINS = 16
RANKS = (2, 4, 8, 16, 32)
REPEATS_EXACTLY = ("last-price", "arima", "zero-shot")
log = logging.getLogger(__name__)


def _traffic(source: ModelSource) -> list[Traffic]:
    layout = load_backbone(source, "cpu").layout
    require_trainable(layout)
    sizes: dict[int | None, int] = {rank: replace(layout, rank=rank).size for rank in RANKS}
    sizes[None] = sum(weights.size for weights in load_file(source.folder / FILES[1]).values())
    return [
        Traffic(
            rank=rank, parameters=size, bytes=ArrayRecord({ADAPTER: Array(np.zeros(size, np.float32))}).count_bytes()
        )
        for rank, size in sizes.items()
    ]


def _set_up(
    prices: pd.DataFrame, preset: str | None, model: str | None, device: str, schedule: dict[str, Any]
) -> Bench:
    first, last = prices["date"].min().date(), prices["date"].max().date()
    until, held_back = paper.split(first, last, has_test_part=True)
    data_sha256 = hashlib.sha256(prices.to_csv(index=False, lineterminator="\n").encode()).hexdigest()
    training = paper.preprocessed(prices, until) if preset else prices[prices["date"] <= pd.Timestamp(until)]
    our_prior, our_model = choose_prior(None, model)
    if our_prior.card.until and our_prior.card.until > until:
        log.warning("The shipped prior has seen later prices than these, so our own method runs without it.")
        our_prior, our_model = choose_prior(NO_PRIOR, model)
    source = paper_model(our_model) if preset and not model else find_model(our_model)
    choices = ({} if preset else SHORT_SCHEDULE) | schedule
    settings = TrainSettings.chosen(preset="paper", epsilon=None, until=until, held_back_days=held_back, **choices)
    weeks = max((last - until).days - DEFAULT_HORIZON, 0) // 7 + 1
    origins = pd.date_range(until, periods=weeks, freq="7D")[:: -(-weeks // MOST_ORIGINS)]
    sites = len(split_sites(training))
    plan = Plan(
        data_sha256=data_sha256,
        preset=preset,
        model=source.name,
        model_sha256=source.sha256,
        prior=our_prior.fingerprint,
        schedule=settings,
        pooled_steps=min(PAPER_POOLED_STEPS, settings.rounds * sites * (settings.local_steps or PAPER_POOLED_STEPS)),
        origins=list(origins.date),
        traffic=_traffic(source),
    )
    kept = prices.merge(training[SERIES_COLUMNS].drop_duplicates())
    return Bench(plan, kept, training, source, replace(our_prior, card=our_prior.card.but(model=our_model)), device)


def _estimate_minutes(bench: Bench, methods: Sequence[str]) -> float:
    """Time two steps of all the sites that train at once, and count the steps that are left."""
    lesson, plan = bench.lesson(), bench.plan
    courses = list(filter(None, bench.courses(list(split_sites(bench.training).values()))))
    if not courses:
        raise FedChronosError("too little history: no series has enough prices in the first 70% of the days")
    together = len(courses) if bench.learner.device.type == "cuda" else 1
    streams, start = (
        [course.batches(lesson.batch_size, [0]) for course in courses[:together]],
        bench.plain_prior(0).starter,
    )
    for _ in range(2):  # the first pass warms up
        began = time.perf_counter()
        train(courses[0].recipe, start, streams, [lesson.learning_rate] * 2)
    seconds = (time.perf_counter() - began) / 2
    federated = plan.schedule.rounds * sum(course.steps(lesson) + 1 for course in courses) / together
    ours = TrainSettings(until=lesson.until)
    steps = {
        "federated": federated,
        "separate": federated,
        "pooled": plan.pooled_steps,
        "baseline": plan.pooled_steps / 4,
    }
    steps["ours"] = 4 * ours.rounds * (ours.local_steps or 1) * len(courses) / together
    return seconds * sum(steps.get(METHODS[method].kind, 0) for method in methods) / 60


def _result(bench: Bench, method: str, seed: int) -> Result:
    began = time.perf_counter()
    forecasts, details = bench.run(method, seed)
    backtest = Backtest.of(*forecasts)
    return Result.checked(
        method=method,
        seed=seed,
        device=str(bench.learner.device),
        versions=installed_versions(),
        seconds=round(time.perf_counter() - began, 1),
        by_series=backtest.by_series[["state", "market", "commodity", *SCORES]].to_dict("records"),
        by_horizon=backtest.by_horizon[["horizon", *SCORES]].to_dict("records"),
        sketches=sketches(*forecasts),
        **details,
    )


def compare(
    prices: pd.DataFrame,
    out: Path,
    *,
    preset: str | None = None,
    seeds: int = 3,
    methods: Sequence[str] = tuple(METHODS),
    model: str | None = None,
    device: str = "auto",
    estimate_only: bool = False,
    **schedule: Any,
) -> pd.DataFrame:
    """Run the methods with seeds 0, 1, ..., and return the summary of all that the folder then holds."""
    check_choices(methods, METHODS, seeds)
    bench = _set_up(prices, preset, model, device, schedule)
    require_same_plan(bench.plan, out / PLAN_FILE)
    # Seed by seed, so that an interrupted comparison already has every method once.
    wanted = [(method, seed) for seed in range(seeds) for method in methods if not (seed and method in REPEATS_EXACTLY)]
    missing = [job for job in wanted if not result_path(out, *job).exists()]
    if ("arima", 0) in missing:
        baselines.statistical("AutoARIMA")  # a missing library stops the study now, not in an hour
    minutes = _estimate_minutes(bench, [method for method, _ in missing])
    log.info(
        "%d of %d runs are left: roughly %.0f minutes. The same command resumes.",
        len(missing),
        len(wanted),
        np.ceil(minutes),
    )
    if estimate_only:
        return pd.DataFrame()
    write_record(bench.plan, out / PLAN_FILE)
    logging.getLogger("flwr").setLevel(logging.WARNING)
    for number, (method, seed) in enumerate(missing, 1):
        log.info("Run %d of %d: %s, seed %d", number, len(missing), method, seed)
        write_record(_result(bench, method, seed), result_path(out, method, seed))
    table = summary(read_results(out))
    write_csv(table, out / "summary.csv")
    return table
