"""Forecasts of daily prices."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedchronos.forecasting.base import FEDERATED, PRIOR, BaseForecaster, Learned
from fedchronos.forecasting.finishing import Finish, delayed, finish, reshaped, run_share
from fedchronos.forecasting.forecasts import Forecasts, flag_words
from fedchronos.forecasting.head import HEAD_DAYS, Head
from fedchronos.forecasting.recipes import recipe_of
from fedchronos.forecasting.summary import summarise
from fedchronos.forecasting.windows import IMPLAUSIBLE, Windows
from fedchronos.models.backbone import LEVELS, Backbone
from fedchronos.panel import TYPO_JUDGES, Panel
from fedchronos.prior import Prior
from fedchronos.progress import progress
from fedchronos.settings import DEFAULT_HORIZON

# Past forecasts start on fixed days of the calendar, so that neighbouring origins share them.
PAST_FORECASTS, PAST_STRIDE = 16, 32
THIN_REPORTS, STALE_DAYS = 30, 14
FLAGGED_WIDTH = 1.25
CASES_AT_ONCE, WINDOWS_AT_ONCE = 512, 512

Predictor = Callable[[Windows], Tensor]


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


def _by_head(head: Head, days: int) -> Predictor:
    return lambda windows: head(summarise(windows), torch.arange(1, days + 1))[0]


def _predict(panel: Panel, curves: np.ndarray, reports: np.ndarray, predictor: Predictor) -> Tensor:
    """Return the quantiles for an array of reports, each computed once."""
    distinct, where = np.unique(reports, return_inverse=True)
    parts = np.split(distinct, range(WINDOWS_AT_ONCE, len(distinct), WINDOWS_AT_ONCE))
    return torch.cat([predictor(Windows(panel, some, curves[panel.owner[some]])) for some in parts])[where]


class Forecaster(BaseForecaster[Panel]):
    def __init__(
        self, prior: Prior, backbone: Backbone, run: Learned | None = None, context: int | None = None
    ) -> None:
        super().__init__(prior, run)
        self.recipe = recipe_of(prior, backbone, context or prior.card.context)
        self.finishes = not prior.card.plain  # the paper's recipe takes the model at its word
        # A trained head makes most of the prior's forecast at a hundredth of its cost, so it stands in for the past.
        self.stand_in = _by_head(Head.of(prior.head), DEFAULT_HORIZON) if prior.head else None

    def _laid_out(self, table: pd.DataFrame) -> Panel:
        return Panel.of(table, mend_typos=not self.prior.card.plain)

    def _forecasts(self, line: Panel, report: np.ndarray, origin: np.ndarray, horizon: int) -> Forecasts[Panel]:
        curves, flags = self.prior.curves(line.series["commodity"]), _flags(line, report, origin)
        extra_width = np.where(np.any(list(flags.values()), axis=0) & self.finishes, FLAGGED_WIDTH, 1)
        chunks = [slice(first, first + CASES_AT_ONCE) for first in range(0, len(report), CASES_AT_ONCE)]
        parts = [
            self._cases(line, curves, report[chunk], origin[chunk], extra_width[chunk], horizon)
            for chunk in progress(chunks, "Forecasting")
        ]
        quantiles, share, trust = (np.concatenate(part) for part in zip(*parts, strict=True))
        method = np.where(trust == 0, self.kind.fallback, np.where(share > 0, FEDERATED, PRIOR))
        return Forecasts(
            line, report, origin, quantiles, method, share.astype(float).round(1), trust, flag_words(flags)
        )

    def _under(self, adapter: np.ndarray, days: int = HEAD_DAYS) -> Predictor:
        weights = torch.tensor(adapter, device=self.recipe.backbone.device)
        return lambda windows: self.recipe.quantiles(windows, weights)[:, :days]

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
        # Where the run is judged, it is against the whole prior.
        judged = valid & (
            (day >= self.run.judged_from) & (origin >= self.run.used_from)[:, None] if self.run else False
        )
        whole = self._under(self.prior.starter, DEFAULT_HORIZON)
        for chosen, predictor in ((judged, whole), (valid & ~judged, self.stand_in or whole)):
            if chosen.any():
                prior[chosen] = _predict(panel, curves, earlier[chosen], predictor)
        run = prior.clone()
        if self.run and judged.any():
            run[judged] = _predict(panel, curves, earlier[judged], self._under(self.run.adapter, DEFAULT_HORIZON))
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
        parts = [(modelled - share, self._under(self.prior.starter)), (~modelled, _by_head(Head.of({}), HEAD_DAYS))]
        for weight, predictor in parts + ([(share, self._under(self.run.adapter))] if self.run else []):
            if len(cases := np.flatnonzero(weight)):
                predicted, rows = _predict(panel, curves, report[cases], predictor), torch.from_numpy(cases)
                moves[rows] += torch.from_numpy(weight[cases, None, None]) * delayed(predicted, delay[rows], horizon)
        return _prices(reshaped(moves, trust, width), panel.log_price[report]), share, trust.numpy()
