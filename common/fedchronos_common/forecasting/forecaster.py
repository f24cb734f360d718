"""Forecasts from a prior and, where it has proved itself, a run's adapter."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedchronos_common.artifacts.prior import Prior
from fedchronos_common.data.timeline import Timeline
from fedchronos_common.errors import FedChronosError
from fedchronos_common.forecasting.calibration import Calibration, calibrate
from fedchronos_common.forecasting.forecasts import Forecasts
from fedchronos_common.forecasting.replay import Cases, Learned, replay
from fedchronos_common.models.backbone import Backbone
from fedchronos_common.progress import progress
from fedchronos_common.quantiles import LEVELS, rescaled
from fedchronos_common.settings import LONGEST_HORIZON
from fedchronos_common.tasks import require_task, task_named
from fedchronos_common.tasks.recipe import Recipe
from fedchronos_common.tasks.task import NO_CUT_OFF, Task

MOST_ROWS, CASES_AT_ONCE = 20_000_000, 512
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Forecaster:
    """Each series is forecast from its own past alone."""

    prior: Prior
    backbone: Backbone
    run: Learned | None = None
    context: int | None = None  # None: the prior's

    @property
    def task(self) -> Task:
        return task_named(self.prior.card.kind)

    @cached_property
    def recipe(self) -> Recipe[Any]:
        return self.task.recipe(self.prior, self.backbone, self.context or self.prior.card.context)

    @property
    def run_from(self) -> int:
        return self.run.used_from if self.run else NO_CUT_OFF

    def for_scoring(self) -> "Forecaster":
        """Use the run on its held-back days too, even if it chose its round on them."""
        return replace(self, run=self.run._replace(used_from=self.run.judged_from)) if self.run else self

    def prior_cut_off(self, table: pd.DataFrame) -> int:
        series = table[require_task(table, self.task.name).series].drop_duplicates()
        return int(self.task.prior_cut_offs(self.prior, series).max())

    def cut_off(self, table: pd.DataFrame) -> int:
        """Return the first origin after which nothing in the table was trained on."""
        return max(self.prior_cut_off(table), self.run_from)

    def warn_of_early_origins(self, table: pd.DataFrame, origins: np.ndarray) -> None:
        for first, what, instead in (
            (self.run_from, "run", "use the prior"),
            (self.prior_cut_off(table), "prior", f"repeat the {self.task.fallback}"),
        ):
            if origins.min() < first:
                seen = f"{self.task.name} up to {self.task.when(first)}"
                log.warning("The %s has seen %s, so earlier origins %s.", what, seen, instead)

    def forecast(self, table: pd.DataFrame, origins: np.ndarray, horizon: int | None = None) -> Forecasts:
        """Forecast every series from each of the step numbers ``origins``."""
        task, recipe = require_task(table, self.task.name), self.recipe
        horizon = task.horizon if horizon is None else horizon
        if not 1 <= horizon <= LONGEST_HORIZON:
            raise FedChronosError(f"the horizon must be from 1 to {LONGEST_HORIZON} {task.steps}, not {horizon}")
        line = recipe.lay_out(table)
        if len(line.series) * len(origins) * horizon > MOST_ROWS:
            raise FedChronosError(
                f"that would be over {MOST_ROWS:,} forecast {task.steps}: take fewer origins or {task.sites} at once"
            )
        observation, origin = line.cases(origins)
        if not len(origin):
            raise FedChronosError(
                f"the first {task.observation} is from {task.when(line.time.min())}, after the origin"
            )
        prior_from = task.prior_cut_offs(self.prior, line.series)[line.owner[observation]]
        flags = np.full(len(origin), "", object)
        for name, raised in recipe.flags(line, observation, origin).items():
            flags[raised] += f" {name}"
        extra_width = torch.from_numpy(np.where(flags != "", recipe.flagged_width, 1)).float()
        chunks = [slice(first, first + CASES_AT_ONCE) for first in range(0, len(origin), CASES_AT_ONCE)]
        parts = [
            self._quantiles(line, Cases(observation[some], origin[some], prior_from[some]), extra_width[some], horizon)
            for some in progress(chunks, "Forecasting")
        ]
        quantiles, share, shrinkage = (np.concatenate(part) for part in zip(*parts, strict=True))
        return Forecasts(
            line,
            observation,
            origin,
            quantiles,
            method=np.where(shrinkage == 0, task.fallback, np.where(share > 0, "federated", "prior")),
            run_share=share.astype(float).round(1),
            shrinkage=shrinkage,
            flags=np.char.strip(flags.astype(str)),
            mean=recipe.means(quantiles),
        )

    @torch.no_grad()
    def _quantiles(
        self, line: Timeline, cases: Cases, extra_width: Tensor, horizon: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        recipe, (observation, origin, prior_from) = self.recipe, cases
        found = Calibration.none(len(origin))
        if recipe.replay:
            past = replay(recipe, line, cases, self.prior.initial_adapter, self.run)
            found = calibrate(*past, recipe.replay.presumed_width)
        modelled = (origin >= prior_from) & recipe.can_model(line, observation)
        use_run = modelled & found.use_run.numpy() & (origin >= self.run_from) & (self.run is not None)
        share = use_run * recipe.run_share(line, observation)
        moves = torch.zeros(len(origin), horizon, len(LEVELS))
        run_adapter = self.run.adapter if self.run else None
        for weight, adapter in (
            (modelled - share, self.prior.initial_adapter),
            (~modelled, None),
            (share, run_adapter),
        ):
            if len(some := np.flatnonzero(weight)):
                predicted = recipe.moves(line, observation[some], origin[some], horizon, adapter)
                moves[some] += torch.from_numpy(weight[some, None, None]) * predicted
        shrinkage = found.shrinkage * torch.from_numpy(modelled)
        calibrated = rescaled(moves, shrinkage, found.width * extra_width)
        return recipe.restored(line, observation, origin, calibrated), share, shrinkage.numpy()
