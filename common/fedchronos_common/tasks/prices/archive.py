"""Windows drawn from public history, made to look as the future will: with a season that has not seen them."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from fedchronos_common.data.market_index import MarketIndex
from fedchronos_common.data.schema import YEAR_DAYS
from fedchronos_common.errors import FedChronosError
from fedchronos_common.tasks.prices.commodities import commodity_key
from fedchronos_common.tasks.prices.panel import Panel
from fedchronos_common.tasks.prices.season import HARMONIC_SIZES, confidence_of, fit_curve, weekly_changes
from fedchronos_common.tasks.prices.windows import Others, Windows

# Commodities, and years within each, are drawn in proportion to these powers of their observations: a year is one price
# cycle however many markets reported it, and potatoes must not drown the other crops.
COMMODITY_POWER, YEAR_POWER = 0.45, 0.3
# This share of windows hides its curve, to teach what to do with a commodity that the prior lacks.
HIDDEN_CURVES = 0.25
# This share forgets all but its last months, since an archive's own short series mostly come from a few years.
SHORT_MEMORIES, SHORT_MEMORY_DAYS = 0.3, (100, 1100)
# This share gets its curve as a federation would learn it: blurred by noise, and shrunk.
BLURRED_CURVES = 0.25
# The shares of windows whose index is of no market, a few, their state, the nation, and only other markets.
INDEX_SHARES = (0.3, 0.35, 0.1, 0.15, 0.1)
FEW_MARKETS, MOST_LATE_DAYS = (2, 18), 10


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
        self.confidence: dict[str, float] = {}
        curves_without = []
        for number, name in enumerate(names.groupby(self._commodity).first()):
            own = changes[changes["commodity"] == number]
            self.seasons[name] = fit_curve(own).round(5).tolist()
            self.confidence[name] = round(confidence_of(own), 3)
            curves_without.append([fit_curve(own[own["year"] != year]) for year in self._years])
        self._curves_without = np.array(curves_without)
        crop = self._commodity[panel.owner[self.observations]]
        crop_year = crop * len(self._years) + _year(panel.time[self.observations]) - self._years[0]
        odds = np.bincount(crop_year)[crop_year] ** (YEAR_POWER - 1)
        self._odds = np.cumsum(odds / np.bincount(crop, odds)[crop] * np.bincount(crop)[crop] ** COMMODITY_POWER)

    @cached_property
    def _indexes(self) -> tuple[MarketIndex, np.ndarray]:
        """Index each series three times: with a few markets of its state, with all of them, and with the nation."""
        panel, generator = self.panel, np.random.default_rng(0)
        state = (
            pd.DataFrame({"crop": self._commodity, "state": panel.series["state"]}).groupby(["crop", "state"]).ngroup()
        )
        order = np.lexsort((generator.random(len(state)), state))
        starts = (np.diff(state.to_numpy()[order], prepend=-1) > 0) | (
            generator.random(len(state)) < 2 / sum(FEW_MARKETS)
        )
        few = (np.cumsum(starts) - 1)[np.argsort(order)]
        groups = np.stack([few, few.max() + 1 + state, few.max() + state.max() + 2 + self._commodity])
        copies = (panel.owner + len(state) * np.arange(3)[:, None]).ravel()
        return MarketIndex.of_groups(
            copies, np.tile(panel.time, 3), np.tile(panel.log_price, 3), groups.ravel()
        ), groups

    def _others(self, observations: np.ndarray, generator: np.random.Generator) -> Others:
        (index, groups), own, count = self._indexes, self.panel.owner[observations], len(observations)
        scope = generator.choice(len(INDEX_SHARES), count, p=INDEX_SHARES)
        # A published index is of other markets, and may be some days old.
        by_crop = np.argsort(self._commodity, kind="stable")
        first, end = (
            np.searchsorted(self._commodity[by_crop], self._commodity[own], side) for side in ("left", "right")
        )
        foreign = groups[generator.integers(2, size=count), by_crop[generator.integers(first, end)]]
        row = np.choose(scope, [np.full(count, -1), *groups[:, own], foreign])
        late = generator.integers(MOST_LATE_DAYS, size=count) * (scope == 4) * (generator.random(count) < 0.5)
        return Others(index, row, (row == groups[:, own]).any(0), self.panel.time[observations] - late)

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return self.observations[np.searchsorted(self._odds, generator.uniform(0, self._odds[-1], count))]

    def windows(self, observations: np.ndarray, hidden: np.ndarray) -> Windows:
        """Give each window the curve fitted without its own year, or none where ``hidden``."""
        year = _year(self.panel.time[observations] + self._horizon // 2) - self._years[0]
        curves = self._curves_without[self._commodity[self.panel.owner[observations]], year]
        confidence = np.array(list(self.confidence.values()))[self._commodity[self.panel.owner[observations]]]
        return Windows(self.panel, observations, curves * ~hidden[:, None], confidence * ~hidden)

    def sample(self, count: int, generator: np.random.Generator) -> Windows:
        memory = np.where(
            generator.random(count) < SHORT_MEMORIES, generator.uniform(*SHORT_MEMORY_DAYS, count), np.inf
        )
        windows = self.windows(self.draw(count, generator), generator.random(count) < HIDDEN_CURVES)
        kept = np.where(generator.random(count) < BLURRED_CURVES, generator.uniform(0.05, 0.9, count), 1)[:, None]
        size = np.sqrt(np.square(windows.curves).mean(1, keepdims=True)) * HARMONIC_SIZES
        curves = kept * windows.curves + np.sqrt(kept * (1 - kept)) * size * generator.standard_normal(size.shape)
        others = self._others(windows.observations, generator)
        return replace(windows, curves=curves, confidence=windows.confidence * kept[:, 0], others=others, memory=memory)
