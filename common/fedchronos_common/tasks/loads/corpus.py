"""Building a prior from public meter readings, and simulated ones."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fedchronos_common.errors import FedChronosError
from fedchronos_common.models.backbone import Backbone
from fedchronos_common.settings import PretrainSettings
from fedchronos_common.tasks.corpus import PROXY_BATCH, Corpus
from fedchronos_common.tasks.loads.recipe import LoadRecipe
from fedchronos_common.tasks.recipe import Batch


class Buildings:
    """Draws windows from a table of loads, each building as often as any other."""

    def __init__(self, loads: pd.DataFrame, recipe: LoadRecipe, called: str = "building") -> None:
        self.line, self.recipe = recipe.lay_out(loads), recipe
        self._observations = np.flatnonzero(self.line.teachable(int(self.line.time.max()), recipe.hours))
        if not len(self._observations):
            raise FedChronosError(f"no {called} has enough readings to learn from: that takes more than a week of them")
        self.owners, self._first, self._counts = np.unique(
            self.line.owner[self._observations], return_index=True, return_counts=True
        )

    def _batch(self, buildings: np.ndarray, generator: np.random.Generator) -> Batch:
        places = self._first[buildings] + generator.integers(self._counts[buildings])
        return self.recipe.batch(self.line, self._observations[places])

    def draw(self, count: int, generator: np.random.Generator) -> tuple[Batch, np.ndarray]:
        buildings = generator.integers(len(self.owners), size=count)
        return self._batch(buildings, generator), buildings

    def alone(self, building: int, batch_size: int, generator: np.random.Generator) -> Iterator[Batch]:
        while True:
            yield self._batch(np.full(batch_size, building), generator)


def load_corpus(
    loads: pd.DataFrame, simulated: pd.DataFrame | None, settings: PretrainSettings, backbone: Backbone
) -> Corpus:
    recipe = LoadRecipe(backbone, settings.context)
    real = Buildings(loads, recipe)
    made_up = None if simulated is None else Buildings(simulated, recipe, "simulated building").draw

    def proxy_clients(count: int) -> list[Iterator[Batch]]:
        generator = np.random.default_rng(settings.seed)
        buildings = np.resize(generator.permutation(len(real.owners)), count).tolist()
        return [real.alone(one, PROXY_BATCH, own) for one, own in zip(buildings, generator.spawn(count), strict=True)]

    last_days = pd.concat([loads, simulated]).groupby("building")["timestamp"].max().dt.date.to_dict()
    return Corpus(recipe, real.draw, made_up, proxy_clients, {"buildings": last_days})
