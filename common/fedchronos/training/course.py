"""One site's windows: which to train on, which to be judged on, and how much they prove."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch

from fedchronos.forecasting.recipes import Batch, Recipe, recipe_of
from fedchronos.forecasting.season import YEAR_DAYS
from fedchronos.forecasting.windows import Windows
from fedchronos.kinds import LOADS, require_kind, up_to
from fedchronos.loads.recipe import LoadRecipe
from fedchronos.loads.rhythm import WEEK
from fedchronos.models.backbone import Backbone
from fedchronos.panel import Panel
from fedchronos.prior import Prior
from fedchronos.protocol import Lesson
from fedchronos.reading.strays import last_regular_day
from fedchronos.timeline import Timeline, last_step
from fedchronos.training.trainer import join

LEAST_EARLIER_REPORTS = {"prices": 8, "loads": WEEK}
HELD_BACK_WINDOWS = 32
# Markets share their price cycles, so what a site knows grows with its years, not with its rows.
HALF_EVIDENCE_YEARS = 4.0


def teachable(panel: Timeline, until: int, horizon: int) -> np.ndarray:
    """Mark the reports that have some past, and a later report within the horizon and by ``until``."""
    following = np.roll(panel.time, -1)
    has_next = np.roll(panel.owner, -1) == panel.owner
    has_next[-1] = False
    return (
        has_next
        & (panel.rank >= LEAST_EARLIER_REPORTS[panel.kind.name])
        & (following <= np.minimum(panel.time + horizon, until))
    )


@dataclass(frozen=True)
class Course:
    recipe: Recipe | LoadRecipe
    panel: Timeline
    batch: Callable[[np.ndarray, int], Batch]  # the windows that end on some reports, knowing nothing after a step
    train_until: int
    judge_until: int

    @classmethod
    def of(cls, table: pd.DataFrame, prior: Prior, backbone: Backbone, lesson: Lesson) -> "Course | None":
        """Return None if nothing was reported by the lesson's last day."""
        if (table := up_to(table, lesson.until)).empty:
            return None
        kind = require_kind(table, prior.card.kind)
        # The run's last day may come from other sites' files, on which this site's update must not depend.
        # The paper's protocol, which makes no such promise, splits all series on one calendar.
        last_day = lesson.until if prior.card.plain else last_regular_day(table)
        table, until = up_to(table, last_day), last_step(last_day, kind)
        ends = until - lesson.held_back_days * kind.steps_a_day, until
        if kind is LOADS:
            line, loads = Timeline.of(table), LoadRecipe(backbone, lesson.context)
            return cls(loads, line, partial(loads.batch, line), *ends)
        panel, recipe = Panel.of(table, mend_typos=not prior.card.plain), recipe_of(prior, backbone, lesson.context)
        curves = prior.curves(panel.series["commodity"])

        def batch(reports: np.ndarray, until: int) -> Batch:
            return recipe.batch(Windows(panel, reports, curves[panel.owner[reports]]), until)

        return cls(recipe, panel, batch, *ends)

    @cached_property
    def reports(self) -> np.ndarray:
        """The reports on which training windows end."""
        return np.flatnonzero(teachable(self.panel, self.train_until, self.recipe.backbone.horizon))

    @property
    def evidence(self) -> float:
        """The share of its update that a site can vouch for, from 0 towards 1."""
        if self.panel.kind is LOADS:  # every week shows a building's whole cycle
            return 1.0
        years = len(np.unique(self.panel.time[self.reports] // 30)) * 30 / YEAR_DAYS
        return years**2 / (years**2 + HALF_EVIDENCE_YEARS**2)

    def steps(self, lesson: Lesson) -> int:
        return lesson.steps or lesson.epochs * self._steps_per_epoch(lesson.batch_size)

    def _steps_per_epoch(self, batch_size: int) -> int:
        return math.ceil(len(self.reports) / batch_size)

    def batches(self, batch_size: int, seed: Sequence[int]) -> Iterator[Batch]:
        """Go through the windows in a new order each epoch, without end; an epoch's last batch is topped up."""
        generator = np.random.default_rng(seed)
        while True:
            order = np.resize(generator.permutation(self.reports), (self._steps_per_epoch(batch_size), batch_size))
            for reports in order:
                yield self.batch(reports, self.train_until)

    @cached_property
    def _held_back(self) -> Batch | None:
        """A fixed, even sample of the windows whose targets all lie after the training days."""
        known = teachable(self.panel, self.judge_until, self.recipe.backbone.horizon)
        reports = np.flatnonzero(known & (self.panel.time >= self.train_until))
        if not len(reports):
            return None
        sample = reports[:: math.ceil(len(reports) / HELD_BACK_WINDOWS)]
        return self.batch(sample, self.judge_until)

    @torch.no_grad()
    def held_back_loss(self, adapter: np.ndarray) -> tuple[int, float]:
        """Return the number of held-back windows, and the adapter's mean loss on them."""
        if self._held_back is None:
            return 0, 0.0
        device = self.recipe.backbone.device
        losses = self.recipe.loss(join([self._held_back], device), torch.tensor(adapter, device=device)[None])
        return len(losses), float(losses.mean())
