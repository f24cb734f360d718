"""One model's arms of the study: pre-trained, fine-tuned, and under each curriculum; then few-shot from each."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd
import torch

from fedchronos.cores import in_groups
from fedchronos.errors import FedChronosError
from fedchronos.forecasting.recipes import Batch
from fedchronos.kinds import LOADS
from fedchronos.loads.pretraining import Buildings, learner, pool_of
from fedchronos.loads.recipe import LoadRecipe, expected
from fedchronos.models.backbone import load_backbone
from fedchronos.models.source import find_model
from fedchronos.progress import progress
from fedchronos.settings import Curriculum, PretrainSettings
from fedchronos.training.curriculum import Pool
from fedchronos.training.starter import fit_starters, schedule
from fedchronos.training.trainer import train
from fedchronos_cli.load_study.catalogue import ARMS, PRETRAINED, REAL_ONLY
from fedchronos_cli.load_study.exam import LONGEST, Exam
from fedchronos_cli.load_study.records import Job, Score

FEW_SHOT_SHARE = 0.1
# Few-shot training takes these shares of the steps, the batch and the learning rate.
FEW_SHOT_STEPS, FEW_SHOT_BATCH, FEW_SHOT_RATE = 0.03, 0.5, 0.15
log = logging.getLogger(__name__)


def some_buildings(loads: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    """Draw a share of the buildings. A larger share holds every smaller one."""
    number = loads.groupby(LOADS.series, observed=True).ngroup()
    order = np.random.default_rng(seed).permutation(number.max() + 1)
    return loads[number.isin(order[: max(round(share * len(order)), 1)])]


class Family:
    def __init__(
        self, settings: PretrainSettings, real: pd.DataFrame, simulated: pd.DataFrame | None, exam: Exam, device: str
    ) -> None:
        self.settings, self._real, self._simulated, self._exam = settings, real, simulated, exam
        source = find_model(settings.model)
        self._recipe = self._predictor = learner(source, settings, device)
        if settings.tuning == "lora":
            self._predictor = LoadRecipe(load_backbone(source, device), settings.context)

    def _pool(self, share: float, settings: PretrainSettings) -> Pool:
        real = Buildings(some_buildings(self._real, share, settings.seed), self._recipe)
        simulated = None if self._simulated is None else some_buildings(self._simulated, share, settings.seed)
        return pool_of(real, simulated, settings)

    def adapters(self, jobs: Sequence[Job]) -> list[tuple[np.ndarray, float | None]]:
        """Train the jobs of one seed, on a GPU all at once. Each comes with its encoder's rank correlation, if any."""
        settings, arms = self.settings.but(seed=jobs[0].seed), {job: ARMS[job.method][1] for job in jobs}
        trained = [job for job in jobs if arms[job] != PRETRAINED]
        pools = {share: self._pool(share, settings) for share in {job.share for job in trained}}

        def stream(job: Job) -> Iterator[Batch]:
            curriculum: Any = arms[job] if arms[job] in get_args(Curriculum) else "none"
            return pools[job.share].batches(curriculum, real_only=arms[job] == REAL_ONLY)

        def fit(streams: Sequence[Iterator[Batch]]) -> list[np.ndarray]:
            return list(fit_starters(self._recipe, streams, settings))

        backbone = self._recipe.backbone
        found = dict(
            zip(trained, in_groups(fit, list(map(stream, trained)), backbone.device, settings.batch_size), strict=True)
        )
        return [
            (
                found.get(job, backbone.layout.fresh(job.seed)),
                pools[job.share].encoder_correlation if arms[job] == "contrastive" else None,
            )
            for job in jobs
        ]

    def zero_shot(self, adapter: np.ndarray) -> list[Score]:
        return self._exam.scores(expected(self._predictor.forecast(self._exam.context, adapter, LONGEST)), "zero")

    @cached_property
    def _beginnings(self) -> Buildings | None:
        try:
            return Buildings(self._exam.beginnings(FEW_SHOT_SHARE), self._recipe)
        except FedChronosError:
            log.warning("No test building has over a week of readings in its first tenth, so few-shot is left out.")
            return None

    def few_shot(self, adapter: np.ndarray, seed: int) -> list[Score]:
        """Train on from ``adapter`` for each building alone. One whose beginning is too short keeps it as it is."""
        exam, own, settings = self._exam, self._beginnings, self.settings
        if own is None:
            return []
        rates = schedule(FEW_SHOT_RATE * settings.learning_rate, max(round(FEW_SHOT_STEPS * settings.steps), 1))
        batch_size = max(round(FEW_SHOT_BATCH * settings.batch_size), 1)
        bar = progress(own.owners, "Few-shot")

        def fit(buildings: Sequence[int]) -> list[np.ndarray]:
            streams = [own.alone(one, batch_size, np.random.default_rng([seed, one])) for one in buildings]
            updates, _ = train(self._recipe, adapter, streams, rates)
            bar.update(len(buildings))
            return list(updates)

        with bar:
            updates = in_groups(fit, range(len(own.owners)), self._recipe.backbone.device, batch_size)
        changes = dict(zip(own.owners, updates, strict=True))
        parts = [
            self._predictor.forecast(exam.context[exam.owner == series], adapter + changes.get(series, 0), LONGEST)
            for series in np.unique(exam.owner)
        ]
        return exam.scores(expected(torch.cat(parts)), "few")
