"""Forecast tables from price tables. Each series is forecast from its own past alone."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedchronos.errors import FedChronosError
from fedchronos.forecasting.finishing import Finish, delayed, finish, reshaped, run_share
from fedchronos.forecasting.head import HEAD_DAYS, Head
from fedchronos.forecasting.recipes import recipe_of
from fedchronos.forecasting.summary import summarise
from fedchronos.forecasting.windows import IMPLAUSIBLE, Windows
from fedchronos.models.backbone import LEVELS, Backbone
from fedchronos.panel import TYPO_JUDGES, Panel, day_numbers
from fedchronos.prior import Prior
from fedchronos.progress import progress
from fedchronos.settings import DEFAULT_HORIZON, LONGEST_HORIZON

QUANTILE_COLUMNS = [f"{level:.1f}" for level in LEVELS]
FEDERATED, PRIOR, LAST_PRICE = "federated", "prior", "last price"
# Past forecasts start on fixed days of the calendar, so that neighbouring origins share them.
PAST_FORECASTS, PAST_STRIDE = 16, 32
THIN_REPORTS, STALE_DAYS = 30, 14
FLAGGED_WIDTH = 1.25
CASES_AT_ONCE, WINDOWS_AT_ONCE = 512, 64
MOST_ROWS = 20_000_000
NO_CUT_OFF = -(2**31)
log = logging.getLogger(__name__)


class Learned(NamedTuple):
    """A run's adapter, with the day numbers from which it may be judged and used."""

    adapter: np.ndarray
    judged_from: int
    used_from: int


@dataclass(frozen=True)
class Forecasts:
    """One case for each series and origin that has an earlier price."""

    panel: Panel
    report: np.ndarray  # [cases] the last report by the origin
    origin: np.ndarray  # [cases] day number
    quantiles: np.ndarray  # [cases, horizon, 9] prices
    method: np.ndarray  # [cases]
    run_share: np.ndarray  # [cases]
    trust: np.ndarray  # [cases]
    flags: np.ndarray  # [cases]

    @classmethod
    def unremarkable(
        cls, panel: Panel, report: np.ndarray, origin: np.ndarray, quantiles: np.ndarray, method: str
    ) -> "Forecasts":
        """Wrap the quantiles of another forecaster, which neither judges nor flags its own."""
        cases = len(report)
        return cls(
            panel,
            report,
            origin,
            quantiles,
            np.full(cases, method),
            np.zeros(cases),
            np.ones(cases),
            np.full(cases, ""),
        )

    def table(self) -> pd.DataFrame:
        cases, horizon, _ = self.quantiles.shape
        series = self.panel.series.iloc[self.panel.owner[self.report]].reset_index(drop=True)
        table = (
            series.assign(
                origin=self.origin.astype("datetime64[D]"),
                method=self.method,
                run_share=self.run_share,
                trust=self.trust,
                flags=self.flags,
                last_date=self.panel.time[self.report].astype("datetime64[D]"),
                last_price=self.panel.value[self.report],
            )
            .iloc[np.arange(cases).repeat(horizon)]
            .reset_index(drop=True)
        )
        table["date"] = (self.origin[:, None] + np.arange(1, horizon + 1)).ravel().astype("datetime64[D]")
        table[QUANTILE_COLUMNS] = self.quantiles.reshape(-1, len(LEVELS))
        first = ["state", "market", "commodity", "origin", "date", *QUANTILE_COLUMNS]
        return table[first + [column for column in table.columns if column not in first]]


def _flags(panel: Panel, report: np.ndarray, origin: np.ndarray) -> dict[str, np.ndarray]:
    year_before = np.maximum(
        panel.latest(panel.owner[report], panel.time[report] - 365), report - panel.rank[report] - 1
    )
    return {
        "thin": report - year_before < THIN_REPORTS,
        "stale": origin - panel.time[report] > STALE_DAYS,
        "suspect-price": panel.suspect[report],
    }


def _prices(moves: Tensor, log_anchor: np.ndarray) -> np.ndarray:
    """Turn log moves into prices, in paise, or finer where the unit makes prices small."""
    anchor = np.exp(log_anchor.astype(float))[:, None, None]
    steps = 10 ** np.maximum(2, 3 - np.floor(np.log10(anchor) + 1e-6))
    return np.rint(anchor * np.exp(moves.clamp(-IMPLAUSIBLE, IMPLAUSIBLE).double().numpy()) * steps) / steps


class Forecaster:
    def __init__(
        self, prior: Prior, backbone: Backbone, run: Learned | None = None, context: int | None = None
    ) -> None:
        self.prior, self.run = prior, run
        self.recipe = recipe_of(prior, backbone, context or prior.card.context)
        self.finishes = not prior.card.plain  # the paper's recipe takes the model at its word
        self.prior_from = int(day_numbers(prior.card.until)) if prior.card.until else NO_CUT_OFF

    def forecast(
        self, prices: pd.DataFrame, origins: np.ndarray, horizon: int = DEFAULT_HORIZON, *, quietly: bool = False
    ) -> Forecasts:
        """Forecast every series from each of the day numbers ``origins``."""
        if not 1 <= horizon <= LONGEST_HORIZON:
            raise FedChronosError(f"the horizon must be from 1 to {LONGEST_HORIZON} days, not {horizon}")
        panel = Panel.of(prices, mend_typos=not self.prior.card.plain)
        if len(panel.series) * len(origins) * horizon > MOST_ROWS:
            raise FedChronosError(
                f"that would be over {MOST_ROWS:,} forecast days: take fewer origins or markets at once"
            )
        report, origin = panel.cases(origins)
        if not len(report):
            raise FedChronosError(
                f"the first price is from {panel.time.min().astype('datetime64[D]')}, after the origin"
            )
        if not quietly:
            self._say_what_came_too_late(origin)

        curves, flags = self.prior.curves(panel.series["commodity"]), _flags(panel, report, origin)
        extra_width = np.where(np.any(list(flags.values()), axis=0) & self.finishes, FLAGGED_WIDTH, 1)
        chunks = [slice(first, first + CASES_AT_ONCE) for first in range(0, len(report), CASES_AT_ONCE)]
        with torch.no_grad():
            parts = [
                self._cases(panel, curves, report[chunk], origin[chunk], extra_width[chunk], horizon)
                for chunk in progress(chunks, "Forecasting")
            ]
        quantiles, share, trust = (np.concatenate(part) for part in zip(*parts, strict=True))
        method = np.where(trust == 0, LAST_PRICE, np.where(share > 0, FEDERATED, PRIOR))
        words = [" ".join(name for name, marks in flags.items() if marks[case]) for case in range(len(report))]
        return Forecasts(panel, report, origin, quantiles, method, share.astype(float).round(1), trust, np.array(words))

    def _say_what_came_too_late(self, origin: np.ndarray) -> None:
        for day, what, instead in (
            (self.run.used_from if self.run else NO_CUT_OFF, "run", "use the prior"),
            (self.prior_from, "prior", "repeat the last price"),
        ):
            if origin.min() < day:
                log.warning(
                    "The %s has seen prices up to %s, so earlier origins %s.", what, np.datetime64(day, "D"), instead
                )

    def _predict(self, panel: Panel, curves: np.ndarray, reports: np.ndarray, adapter: np.ndarray | None) -> Tensor:
        """Return the quantiles for an array of reports, each computed once; with no adapter, the untrained head's."""
        distinct, where = np.unique(reports, return_inverse=True)
        parts = []
        for first in range(0, len(distinct), WINDOWS_AT_ONCE):
            some = distinct[first : first + WINDOWS_AT_ONCE]
            windows = Windows(panel, some, curves[panel.owner[some]])
            if adapter is None:
                parts.append(Head.of({})(summarise(windows), torch.arange(1, HEAD_DAYS + 1))[0])
            else:
                parts.append(self.recipe.quantiles(windows, torch.tensor(adapter, device=self.recipe.backbone.device)))
        return torch.cat(parts)[where]

    def past(
        self, panel: Panel, curves: np.ndarray, report: np.ndarray, origin: np.ndarray
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Backtest each case on days up to its origin that the prior, or the run, did not train on."""
        starts = (origin[:, None] // PAST_STRIDE - np.arange(PAST_FORECASTS)) * PAST_STRIDE
        earlier = panel.latest(panel.owner[report, None], starts)
        day = panel.time[earlier]
        valid = (earlier >= 0) & (starts - day < PAST_STRIDE) & (day >= self.prior_from) & (earlier < report[:, None])
        valid &= panel.rank[earlier] >= TYPO_JUDGES
        truth = torch.full((*valid.shape, DEFAULT_HORIZON), torch.nan)
        prior = torch.zeros(*truth.shape, len(LEVELS))
        if valid.any():
            until = np.broadcast_to(origin[:, None], valid.shape)[valid]
            truth[valid] = Windows(panel, earlier[valid], curves[panel.owner[earlier[valid]]]).moves(
                DEFAULT_HORIZON, until
            )
            prior[valid] = self._predict(panel, curves, earlier[valid], self.prior.starter)[:, :DEFAULT_HORIZON]
        run = prior.clone()
        if (
            self.run
            and (judged := valid & (day >= self.run.judged_from) & (origin >= self.run.used_from)[:, None]).any()
        ):
            later = self._predict(panel, curves, earlier[judged], self.run.adapter)
            run[torch.from_numpy(judged)] = later[:, :DEFAULT_HORIZON]
        return prior, run, truth

    def _cases(
        self,
        panel: Panel,
        curves: np.ndarray,
        report: np.ndarray,
        origin: np.ndarray,
        extra_width: np.ndarray,
        horizon: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not self.finishes:
            verdict = Finish(
                torch.ones(len(report), dtype=torch.bool), torch.ones(len(report)), torch.ones(len(report))
            )
        else:
            verdict = finish(*self.past(panel, curves, report, origin))
        # From its first few reports nothing can be told of a series, not even that it is calm.
        modelled = (origin >= self.prior_from) & ((panel.rank[report] >= TYPO_JUDGES - 1) | (not self.finishes))
        use_run = modelled & verdict.use_run.numpy() & (origin >= self.run.used_from if self.run else False)
        trust, width = verdict.trust * torch.from_numpy(modelled), verdict.width * torch.from_numpy(extra_width).float()
        share = use_run * (run_share(torch.from_numpy(panel.age[report])).numpy() if self.finishes else np.float32(1))
        moves, delay = torch.zeros(len(report), horizon, len(LEVELS)), torch.from_numpy(origin - panel.time[report])
        run_adapter = self.run.adapter if self.run else None
        for weight, adapter in ((share, run_adapter), (modelled - share, self.prior.starter), (~modelled, None)):
            if len(cases := np.flatnonzero(weight)):
                predicted, rows = self._predict(panel, curves, report[cases], adapter), torch.from_numpy(cases)
                moves[rows] += torch.from_numpy(weight[cases, None, None]) * delayed(predicted, delay[rows], horizon)
        return _prices(reshaped(moves, trust, width), panel.log_price[report]), share, trust.numpy()
