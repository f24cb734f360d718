"""What a deployed site does with its prices at home: judge the adapters it receives, and forecast with the best."""

import logging
import math
from datetime import timedelta

import numpy as np
import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.evaluation import Backtest, scored_days
from fedchronos.forecasting.base import AnyForecaster, Learned
from fedchronos.models.backbone import load_backbone
from fedchronos.prior import Prior
from fedchronos.protocol import Delivery
from fedchronos.reading.strays import last_regular_day
from fedchronos.starting import forecaster_of
from fedchronos.storage import read_record
from fedchronos.timeline import last_step, span
from fedchronos_client.home import SiteHome, SiteSettings
from fedchronos_client.shelf import Received, Shelf

JUDGED_DAYS = 365
LEAST_JUDGED_DATES = 20
LEAST_GAIN = 0.001  # of the naive error. An adapter that changes nothing can score this much better
log = logging.getLogger(__name__)


class Desk:
    def __init__(self, home: SiteHome) -> None:
        self.settings = read_record(SiteSettings, home.settings)
        self.prior = Prior.read(home.prior)
        self.shelf = Shelf(home.adapters, self.prior.fingerprint)
        if not (model := home.folder / self.settings.model).is_dir():  # any other name would be looked up on the hub
            raise FedChronosError(f"the base model's folder {model} is missing")
        self.source = self.prior.base_model(str(model))
        self.backbone = load_backbone(self.source, self.settings.device)
        try:
            self._untrained = forecaster_of(self.prior, self.backbone)
        except RuntimeError as error:  # found any later, it would turn every release into a zero that is paid for
            raise FedChronosError(
                f"this release of FedChronos cannot use {home.prior}: install the release that the operator runs"
            ) from error

    def forecaster(self, entry: Received | None, *, scoring: bool = False) -> AnyForecaster:
        """Forecast with an adapter from the shelf or, without one, with the prior."""
        if entry is None:
            return self._untrained
        terms = entry.delivery
        ends = terms.trained_until, terms.trained_until if scoring else terms.used_from
        steps = [last_step(day, self._untrained.kind) for day in ends]
        return forecaster_of(self.prior, self.backbone, Learned(self.shelf.adapter(terms), *steps), terms.context)

    def errors(self, prices: pd.DataFrame, *entries: Received | None, score: str = "rel_pinball") -> list[float] | None:
        """Score each as a share of the naive error, on recent days that none trained on; None if too few."""
        forecasters = [self.forecaster(entry, scoring=True) for entry in entries]
        kind, (first, last) = self._untrained.kind, span(prices)
        cut_offs = [each.run.judged_from for each in forecasters if each.run]
        start = max(first, last - JUDGED_DAYS * kind.steps_a_day, self._untrained.cut_off(prices), *cut_offs)
        if prices[kind.time][prices[kind.time] > kind.when(start)].dt.normalize().nunique() < LEAST_JUDGED_DATES:
            return None
        forecasts = [each.forecast(prices, np.arange(start, last, kind.stride)) for each in forecasters]
        if scored_days(forecasts[0]).empty:
            return None
        # Averages pass over NaN, so an adapter that overflows would otherwise be scored on its other days alone.
        return [
            Backtest.of(each).overall[score] if np.isfinite(each.quantiles).all() else math.inf for each in forecasts
        ]

    def receive(self, delivery: Delivery, adapter: np.ndarray, run_name: str, table: pd.DataFrame | None) -> None:
        """Keep an adapter for judging. A site whose data end early has held its own last days back from it."""
        if table is not None:
            last = last_regular_day(table)
            trained_until = last - timedelta(self._untrained.kind.held_back_days)
            if trained_until < delivery.trained_until:
                delivery = delivery.but(trained_until=trained_until, used_from=min(delivery.used_from, last))
        self.shelf.receive(delivery, adapter, run_name)

    def judge(self, prices: pd.DataFrame) -> None:
        """Adopt the waiting adapter if its quantiles err less than those in use. With too few days, it waits on."""
        contents = self.shelf.contents()
        if (waiting := contents.last("waiting")) is None:
            return
        if (errors := self.errors(prices, waiting, contents.in_use)) is None:
            log.info("A new adapter waits for more data after %s to be judged on.", waiting.delivery.trained_until)
            return
        state = "adopted" if errors[0] < errors[1] - LEAST_GAIN else "rejected"
        error, before = (error if math.isfinite(error) else None for error in errors)
        self.shelf.replace(waiting, waiting.but(state=state, error=error, error_before=before))
        naive = self._untrained.kind.naive
        verdict = "The adapter of run %s is %s: its quantiles' error is %.3f of the %s's, against %.3f."
        log.info(verdict, waiting.name, state, errors[0], naive, errors[1])

    def best(self, prices: pd.DataFrame | None) -> AnyForecaster:
        try:
            if prices is not None:
                self.judge(prices)
        except (FedChronosError, OSError) as error:
            log.error("The new adapter could not be judged, so it is not used: %s", error)
        return self.forecaster(self.shelf.contents().in_use)
