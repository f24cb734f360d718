"""What the forecasters of prices and of loads share: their limits, and the cut-offs of what they learned from."""

import logging
from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple

import numpy as np
import pandas as pd
import torch

from fedchronos.errors import FedChronosError
from fedchronos.forecasting.forecasts import Forecasts, Line
from fedchronos.kinds import KINDS, require_kind
from fedchronos.prior import Prior
from fedchronos.settings import LONGEST_HORIZON
from fedchronos.timeline import last_step

FEDERATED, PRIOR = "federated", "prior"
MOST_ROWS = 20_000_000
NO_CUT_OFF = -(2**31)
log = logging.getLogger(__name__)


class Learned(NamedTuple):
    """A run's adapter, with the step numbers from which it may be judged and used."""

    adapter: np.ndarray
    judged_from: int
    used_from: int


class BaseForecaster(ABC, Generic[Line]):
    """Each series is forecast from its own past alone."""

    def __init__(self, prior: Prior, run: Learned | None) -> None:
        self.prior, self.run, self.kind = prior, run, KINDS[prior.card.kind]
        self.prior_from = last_step(prior.card.until, self.kind) if prior.card.until else NO_CUT_OFF

    @abstractmethod
    def _laid_out(self, table: pd.DataFrame) -> Line: ...

    @abstractmethod
    def _forecasts(self, line: Line, report: np.ndarray, origin: np.ndarray, horizon: int) -> Forecasts[Line]: ...

    def prior_cut_offs(self, series: pd.DataFrame) -> np.ndarray:
        """Return the first origin from which the prior may be used on each row's series."""
        return np.full(len(series), self.prior_from)

    def cut_off(self, table: pd.DataFrame) -> int:
        """Return the first origin after which nothing in the table was trained on."""
        series = table[require_kind(table, self.kind.name).series].drop_duplicates()
        return max(int(self.prior_cut_offs(series).max()), self.run.used_from if self.run else NO_CUT_OFF)

    def forecast(
        self, table: pd.DataFrame, origins: np.ndarray, horizon: int | None = None, *, quietly: bool = False
    ) -> Forecasts[Line]:
        """Forecast every series from each of the step numbers ``origins``."""
        kind = require_kind(table, self.kind.name)
        horizon = kind.horizon if horizon is None else horizon
        if not 1 <= horizon <= LONGEST_HORIZON:
            raise FedChronosError(f"the horizon must be from 1 to {LONGEST_HORIZON} {kind.steps}, not {horizon}")
        line = self._laid_out(table)
        if len(line.series) * len(origins) * horizon > MOST_ROWS:
            raise FedChronosError(
                f"that would be over {MOST_ROWS:,} forecast {kind.steps}: take fewer origins or {kind.sites} at once"
            )
        report, origin = line.cases(origins)
        if not len(report):
            raise FedChronosError(f"the first {kind.report} is from {kind.when(line.time.min())}, after the origin")
        if not quietly:
            self._say_what_came_too_late(origin, self.prior_cut_offs(line.series)[line.owner[report]])
        with torch.no_grad():
            return self._forecasts(line, report, origin, horizon)

    def _say_what_came_too_late(self, origin: np.ndarray, prior_from: np.ndarray) -> None:
        for first, what, instead in (
            (self.run.used_from if self.run else NO_CUT_OFF, "run", "use the prior"),
            (prior_from, "prior", f"repeat the {self.kind.fallback}"),
        ):
            if (origin < first).any():
                seen = f"{self.kind.name} up to {self.kind.when(np.max(first))}"
                log.warning("The %s has seen %s, so earlier origins %s.", what, seen, instead)


AnyForecaster = BaseForecaster[Any]
