"""Each method of the study, from the same prices to forecasts at the same origins."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedchronos import baselines
from fedchronos.cores import in_groups
from fedchronos.forecasting.base import NO_CUT_OFF, Learned
from fedchronos.forecasting.forecaster import Forecaster
from fedchronos.forecasting.forecasts import Forecasts
from fedchronos.models.backbone import Backbone, load_backbone
from fedchronos.models.source import ModelSource
from fedchronos.panel import day_numbers
from fedchronos.prior import Prior
from fedchronos.progress import progress
from fedchronos.protocol import Lesson, PaperNoise
from fedchronos.runs import Run
from fedchronos.settings import TrainSettings
from fedchronos.sites import site_id, split_sites
from fedchronos.starting import open_forecaster
from fedchronos.training.course import Course
from fedchronos.training.pretraining import blank_prior
from fedchronos.training.trainer import train
from fedchronos_cli.engines.local import LocalGrid
from fedchronos_cli.study.catalogue import METHODS
from fedchronos_cli.study.records import Plan
from fedchronos_client.simulation import Simulation
from fedchronos_client.site import Site
from fedchronos_server.cohort import Cohort
from fedchronos_server.rounds import Federation

Outcome = tuple[list[Forecasts], dict[str, Any]]  # forecasts, and further fields of the ``Result``
NEVER_CLIPS = 1e9
EARLY_STOPPING_PATIENCE = 5


class _SeededSimulation(Simulation):
    """Sites whose noise repeats. That voids the privacy, which a study on one person's own data does not need."""

    preprocesses = False  # the study has done so once, for all methods

    def site(self, node: int) -> Site:
        new, site = node not in self._sites, super().site(node)
        if new:
            site.entropy = np.random.default_rng([self._run.record.settings.seed, node]).bytes
        return site


class _WatchedFederation(Federation):
    """The product's rounds, with the held-back loss that no server of a noisy run could see."""

    def __init__(self, run: Run, simulation: Simulation, method: str) -> None:
        grid: Any = LocalGrid(simulation)
        super().__init__(run, Cohort.gather(grid, len(simulation.names), np.inf))
        self.simulation, self.method, self.losses, self.best = simulation, method, list[float](), self.latest

    def _watch(self, adapter: np.ndarray) -> None:
        sites = map(self.simulation.site, range(len(self.simulation.names)))
        courses = filter(None, (site.course(self._request().lesson) for site in sites))
        windows, losses = np.array([course.held_back_loss(adapter) for course in courses]).T
        self.losses.append(float(windows @ losses / max(windows.sum(), 1)))
        self.best = adapter if self.losses[-1] == min(self.losses) else self.best

    def _charge(self) -> dict[str, Any]:
        if not self.losses:
            self._watch(self.latest)
        terms = super()._charge()
        if self.method.startswith("noise-unclipped"):
            noise = terms["paper_noise"]
            terms["paper_noise"] = PaperNoise(
                clip=NEVER_CLIPS, noise_multiplier=noise.clip * noise.noise_multiplier / NEVER_CLIPS
            )
        return terms

    def _accept(self, adapter: np.ndarray, number: int, changes: dict[str, Any]) -> None:
        super()._accept(adapter, number, changes)
        self._watch(adapter)

    def _reason_to_stop(self) -> str | None:
        since_best = len(self.losses) - 1 - int(np.argmin(self.losses or [0]))
        if self.method == "early-stopping" and since_best >= EARLY_STOPPING_PATIENCE:
            return "the held-back days stopped improving"
        return super()._reason_to_stop()


@dataclass
class Bench:
    plan: Plan
    prices: pd.DataFrame  # as reported: what every method forecasts from, and is scored on
    training: pd.DataFrame  # as the paper's methods train on them
    source: ModelSource
    our_prior: Prior
    device: str

    @cached_property
    def learner(self) -> Backbone:
        return load_backbone(self.source, self.device, training=True)

    @cached_property
    def _predictor(self) -> Backbone:
        return load_backbone(self.source, self.device)

    @cached_property
    def _origins(self) -> np.ndarray:
        return day_numbers(self.plan.origins)

    def lesson(self) -> Lesson:
        return self.plan.schedule.lesson(prior_context=0, clip=0)

    def plain_prior(self, seed: int) -> Prior:
        return blank_prior(self.source, self.learner, context=self.lesson().context, plain=True, seed=seed, core=False)

    def courses(self, tables: list[pd.DataFrame], seed: int = 0) -> list[Course | None]:
        prior = self.plain_prior(seed)
        courses = (Course.of(table, prior, self.learner, self.lesson()) for table in tables)
        return [course if course and len(course.reports) else None for course in courses]

    def _forecast(self, adapter: np.ndarray, prices: pd.DataFrame) -> Forecasts:
        forecaster = Forecaster(self.plain_prior(0), self._predictor, Learned(adapter, NO_CUT_OFF, NO_CUT_OFF))
        return forecaster.forecast(prices, self._origins)

    def run(self, method: str, seed: int) -> Outcome:
        return getattr(self, f"_{METHODS[method].kind}")(method, seed)

    def _baseline(self, method: str, seed: int) -> Outcome:
        lesson = self.lesson()
        if method == "lstm":
            until = int(day_numbers(self.plan.schedule.trained_until))
            baseline = baselines.fit_lstm(
                self.training,
                until,
                days=lesson.context,
                steps=self.plan.pooled_steps,
                batch_size=lesson.batch_size,
                seed=seed,
            )
        else:
            baseline = baselines.statistical("AutoARIMA") if method == "arima" else baselines.last_price
        return [baselines.baseline_forecasts(method, baseline, self.prices, self._origins, lesson.context)], {}

    def _untrained(self, method: str, seed: int) -> Outcome:
        return [self._forecast(self.plain_prior(seed).starter, self.prices)], {}

    def _pooled(self, method: str, seed: int) -> Outcome:
        (course,), lesson, start = self.courses([self.training], seed), self.lesson(), self.plain_prior(seed).starter
        assert course is not None
        rates = progress([lesson.learning_rate] * self.plan.pooled_steps, method)
        (update,), _ = train(course.recipe, start, [course.batches(lesson.batch_size, [seed])], rates)
        return [self._forecast(start + update, self.prices)], {}

    def _separate(self, method: str, seed: int) -> Outcome:
        """Give each market the steps that it takes in a federation, alone."""
        lesson, start, tables = self.lesson(), self.plain_prior(seed).starter, split_sites(self.training)
        courses = {
            name: course
            for name, course in zip(tables, self.courses(list(tables.values()), seed), strict=True)
            if course
        }

        def learn(names: Any) -> list[np.ndarray]:
            stops = [self.plan.schedule.rounds * courses[name].steps(lesson) for name in names]
            streams = [courses[name].batches(lesson.batch_size, [seed, int(site_id(name), 16)]) for name in names]
            rates = progress([lesson.learning_rate] * max(stops), method)
            return list(train(courses[names[0]].recipe, start, streams, rates, stops=stops)[0])

        updates = dict(
            zip(courses, in_groups(learn, list(courses), self.learner.device, lesson.batch_size), strict=True)
        )
        return [self._forecast(start + updates.get(name, 0), own) for name, own in split_sites(self.prices).items()], {}

    def _federate(self, method: str, run: Run, prices: pd.DataFrame) -> tuple[np.ndarray, dict[str, Any]]:
        federation = _WatchedFederation(run, _SeededSimulation(run, prices, self.device), method)
        federation.train()
        history = run.record.history
        return federation.best if method == "early-stopping" else federation.latest, {
            "training_losses": [entry.training_loss for entry in history if entry.training_loss is not None],
            "validation_losses": federation.losses,
            "privacy": None if method.startswith("noise-unclipped") else run.record.privacy,
            "bytes_sent": sum(entry.bytes_down + entry.bytes_up for entry in history),
        }

    def _federated(self, method: str, seed: int) -> Outcome:
        settings = self.plan.schedule.but(seed=seed, **METHODS[method].settings)
        with tempfile.TemporaryDirectory() as folder:
            run = Run.create(Path(folder), settings, self.plain_prior(seed), self.source.name)
            adapter, details = self._federate(method, run, self.training)
        return [self._forecast(adapter, self.prices)], details

    def _ours(self, method: str, seed: int) -> Outcome:
        settings = TrainSettings.chosen(until=self.plan.schedule.until, seed=seed, **METHODS[method].settings)
        with tempfile.TemporaryDirectory() as folder:
            run = Run.create(Path(folder), settings, self.our_prior, self.our_prior.card.model)
            _, details = self._federate(method, run, self.prices)
            return [open_forecaster(run.folder, device=self.device).forecast(self.prices, self._origins)], details
