"""What a deployed site does with its prices at home: judge the adapters it receives, and forecast with the best."""

import logging
import math

import numpy as np
import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.evaluation import Backtest, scored_days
from fedchronos.forecasting.base import Learned
from fedchronos.forecasting.forecaster import Forecaster
from fedchronos.models.backbone import load_backbone
from fedchronos.panel import day_numbers
from fedchronos.prior import Prior
from fedchronos.storage import read_record
from fedchronos_client.home import SiteHome, SiteSettings
from fedchronos_client.shelf import Received, Shelf

JUDGED_DAYS, JUDGED_STRIDE = 365, 14
LEAST_JUDGED_DATES = 20
log = logging.getLogger(__name__)


class Desk:
    def __init__(self, home: SiteHome) -> None:
        self.settings = read_record(SiteSettings, home.settings)
        self.prior, self.shelf = Prior.read(home.prior), Shelf(home.adapters)
        if not (model := home.folder / self.settings.model).is_dir():  # any other name would be looked up on the hub
            raise FedChronosError(f"the base model's folder {model} is missing")
        self.source = self.prior.base_model(str(model))
        self.backbone = load_backbone(self.source, self.settings.device)
        try:
            self._untrained = Forecaster(self.prior, self.backbone)
        except RuntimeError as error:  # found any later, it would turn every release into a zero that is paid for
            raise FedChronosError(
                f"this release of FedChronos cannot use {home.prior}: install the release that the operator runs"
            ) from error

    def forecaster(self, entry: Received | None, *, scoring: bool = False) -> Forecaster:
        """Forecast with an adapter from the shelf or, without one, with the prior."""
        if entry is None:
            return self._untrained
        terms = entry.delivery
        days = day_numbers([terms.trained_until, terms.trained_until if scoring else terms.used_from]).tolist()
        return Forecaster(self.prior, self.backbone, Learned(self.shelf.adapter(terms), *days), terms.context)

    def errors(self, prices: pd.DataFrame, *entries: Received | None) -> list[float] | None:
        """Score each as a share of the last price's error, on recent days that none trained on; None if too few."""
        forecasters = [self.forecaster(entry, scoring=True) for entry in entries]
        first, last = day_numbers([prices["date"].min(), prices["date"].max()])
        cut_offs = [each.run.judged_from for each in forecasters if each.run]
        start = max(first, last - JUDGED_DAYS, forecasters[0].prior_from, *cut_offs)
        if np.count_nonzero(np.unique(day_numbers(prices["date"])) > start) < LEAST_JUDGED_DATES:
            return None
        forecasts = [each.forecast(prices, np.arange(start, last, JUDGED_STRIDE)) for each in forecasters]
        if scored_days(forecasts[0]).empty:
            return None
        # Averages pass over NaN, so an adapter that overflows would otherwise be scored on its other days alone.
        return [
            Backtest.of(each).overall["rel_mae"] if np.isfinite(each.quantiles).all() else math.inf
            for each in forecasts
        ]

    def judge(self, prices: pd.DataFrame) -> None:
        """Adopt the waiting adapter if it errs less than what is in use. With too few days to tell, it waits on."""
        contents = self.shelf.contents()
        if (waiting := contents.last("waiting")) is None:
            return
        if (errors := self.errors(prices, waiting, contents.in_use)) is None:
            log.info("A new adapter waits for more prices after %s to be judged on.", waiting.delivery.trained_until)
            return
        state = "adopted" if errors[0] < errors[1] else "rejected"
        error, before = (error if math.isfinite(error) else None for error in errors)
        self.shelf.replace(waiting, waiting.but(state=state, error=error, error_before=before))
        log.info("The new adapter is %s: its error is %.3f of the last price's, against %.3f.", state, *errors)

    def best(self, prices: pd.DataFrame) -> Forecaster:
        try:
            self.judge(prices)
        except (FedChronosError, OSError) as error:
            log.error("The new adapter could not be judged, so it is not used: %s", error)
        return self.forecaster(self.shelf.contents().in_use)
