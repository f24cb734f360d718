"""Building a prior from public meter readings, and simulated ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.forecasting.recipes import Batch
from fedchronos.loads.recipe import LoadRecipe
from fedchronos.models.backbone import choose_device, load_backbone, require_trainable
from fedchronos.models.source import TTM, ModelSource, find_model
from fedchronos.models.ttm import WholeTinyTimeMixer
from fedchronos.prior import TUNED_MODEL, Prior, PriorCard
from fedchronos.settings import PretrainSettings
from fedchronos.timeline import Timeline
from fedchronos.training.course import teachable
from fedchronos.training.curriculum import Pool
from fedchronos.training.starter import PRETEND_BATCH, fit_directions, fit_starters, pretend_sites, provenance


class Buildings:
    """Draws windows from a table of loads, each building as often as any other."""

    def __init__(self, loads: pd.DataFrame, recipe: LoadRecipe, called: str = "building") -> None:
        self.line, self.recipe = Timeline.of(loads), recipe
        self._reports = np.flatnonzero(teachable(self.line, int(self.line.time.max()), recipe.hours))
        if not len(self._reports):
            raise FedChronosError(f"no {called} has enough readings to learn from: that takes more than a week of them")
        self.owners, self._first, self._counts = np.unique(
            self.line.owner[self._reports], return_index=True, return_counts=True
        )

    def _batch(self, buildings: np.ndarray, generator: np.random.Generator) -> Batch:
        places = self._first[buildings] + generator.integers(self._counts[buildings])
        return self.recipe.batch(self.line, self._reports[places])

    def draw(self, count: int, generator: np.random.Generator) -> tuple[Batch, np.ndarray]:
        buildings = generator.integers(len(self.owners), size=count)
        return self._batch(buildings, generator), buildings

    def alone(self, building: int, batch_size: int, generator: np.random.Generator) -> Iterator[Batch]:
        while True:
            yield self._batch(np.full(batch_size, building), generator)


def learner(source: ModelSource, settings: PretrainSettings, device: str) -> LoadRecipe:
    if settings.tuning == "lora":
        backbone = load_backbone(source, device, training=True)
        require_trainable(backbone.layout)
        return LoadRecipe(backbone, settings.context)
    if source.pipeline != TTM:
        raise FedChronosError("--tuning full is for Tiny Time Mixer; other models are tuned through LoRA")
    return LoadRecipe(WholeTinyTimeMixer(source.folder, choose_device(device)), settings.context)  # type: ignore[arg-type]


def pool_of(real: Buildings, simulated: pd.DataFrame | None, settings: PretrainSettings) -> Pool:
    made_up = None if simulated is None else Buildings(simulated, real.recipe, "simulated building").draw
    return Pool.drawn(real.recipe, real.draw, made_up, settings)


def build_load_prior(
    loads: pd.DataFrame, simulated: pd.DataFrame | None, settings: PretrainSettings, device: str, folder: Path
) -> Prior:
    """A fully tuned model is written into ``folder``, and becomes the base that a federation's LoRA goes on."""
    source = find_model(settings.model)
    recipe, name = learner(source, settings, device), source.name
    real = Buildings(loads, recipe)
    pool = pool_of(real, simulated, settings)
    (starter,) = fit_starters(recipe, [pool.batches(settings.curriculum)], settings)
    if isinstance(recipe.backbone, WholeTinyTimeMixer):
        recipe.backbone.save(starter, folder / TUNED_MODEL)
        source, name = find_model(str(folder / TUNED_MODEL)), TUNED_MODEL
        recipe = learner(source, settings.but(tuning="lora"), device)
        starter = recipe.backbone.layout.fresh(settings.seed)
    generator = np.random.default_rng(settings.seed)
    buildings = np.resize(generator.permutation(len(real.owners)), pretend_sites(settings)).tolist()
    sites = [
        real.alone(building, PRETEND_BATCH, own)
        for building, own in zip(buildings, generator.spawn(len(buildings)), strict=True)
    ]
    directions, clip = fit_directions(recipe, starter, sites)
    card = PriorCard(
        kind="loads",
        model=name,
        model_sha256=source.sha256,
        until=loads["timestamp"].max().date(),
        buildings=pd.concat([loads, simulated]).groupby("building")["timestamp"].max().dt.date.to_dict(),
        context=settings.context,
        clip=clip,
        built_with=provenance(settings, pool),
        layout=recipe.backbone.layout,
    )
    return Prior(card, starter, directions, {})
