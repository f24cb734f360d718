"""Windows drawn from public history, made to look as the future will: with a season that has not seen them."""

import numpy as np
import pandas as pd

from fedchronos_common.data.schema import YEAR_DAYS
from fedchronos_common.errors import FedChronosError
from fedchronos_common.tasks.prices.commodities import commodity_key
from fedchronos_common.tasks.prices.panel import Panel
from fedchronos_common.tasks.prices.season import fit_curve, weekly_changes
from fedchronos_common.tasks.prices.windows import Windows

# Commodities, and years within each, are drawn in proportion to these powers of their observations: a year is one price
# cycle however many markets reported it, and potatoes must not drown the other crops.
COMMODITY_POWER, YEAR_POWER = 0.45, 0.3
# This share of windows hides its curve, to teach what to do with a commodity that the prior lacks.
HIDDEN_CURVES = 0.25
# This share forgets all but its last months, since an archive's own short series mostly come from a few years.
SHORT_MEMORIES, SHORT_MEMORY_DAYS = 0.3, (100, 1100)


def _year(days: np.ndarray) -> np.ndarray:
    return (days // YEAR_DAYS).astype(int)


class Archive:
    def __init__(self, prices: pd.DataFrame, horizon: int) -> None:
        self.panel = panel = Panel.mended(prices)
        self.until, self._horizon = int(panel.time.max()), horizon
        self.observations = np.flatnonzero(panel.teachable(self.until, horizon))
        if not len(self.observations):
            raise FedChronosError(
                "no series is long enough to learn from: a prior needs months of prices, better years"
            )
        names = panel.series["commodity"]
        self._commodity, _ = pd.factorize(names.map(commodity_key))
        changes = weekly_changes(panel, self._commodity)
        changes["year"] = _year(changes["week"].to_numpy() * 7 + 3)
        self._years = np.arange(_year(panel.time).min(), _year(panel.time + horizon).max() + 1)
        self.seasons: dict[str, list[float]] = {}
        curves_without = []
        for number, name in enumerate(names.groupby(self._commodity).first()):
            own = changes[changes["commodity"] == number]
            self.seasons[name] = fit_curve(own).round(5).tolist()
            curves_without.append([fit_curve(own[own["year"] != year]) for year in self._years])
        self._curves_without = np.array(curves_without)
        crop = self._commodity[panel.owner[self.observations]]
        crop_year = crop * len(self._years) + _year(panel.time[self.observations]) - self._years[0]
        odds = np.bincount(crop_year)[crop_year] ** (YEAR_POWER - 1)
        self._odds = np.cumsum(odds / np.bincount(crop, odds)[crop] * np.bincount(crop)[crop] ** COMMODITY_POWER)

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return self.observations[np.searchsorted(self._odds, generator.uniform(0, self._odds[-1], count))]

    def windows(self, observations: np.ndarray, hidden: np.ndarray, memory: np.ndarray | None = None) -> Windows:
        """Give each window the curve fitted without its own year, or none where ``hidden``."""
        year = _year(self.panel.time[observations] + self._horizon // 2) - self._years[0]
        curves = self._curves_without[self._commodity[self.panel.owner[observations]], year]
        return Windows(self.panel, observations, curves * ~hidden[:, None], memory)

    def sample(self, count: int, generator: np.random.Generator) -> Windows:
        memory = np.where(
            generator.random(count) < SHORT_MEMORIES, generator.uniform(*SHORT_MEMORY_DAYS, count), np.inf
        )
        return self.windows(self.draw(count, generator), generator.random(count) < HIDDEN_CURVES, memory)
