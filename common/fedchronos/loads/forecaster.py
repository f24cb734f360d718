"""Hourly forecasts of building loads, each checked against its own usual week and calibrated on its own past."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedchronos.forecasting.base import FEDERATED, NO_CUT_OFF, PRIOR, BaseForecaster, Learned
from fedchronos.forecasting.finishing import finish, reshaped
from fedchronos.forecasting.forecasts import Forecasts, flag_words
from fedchronos.kinds import LOADS
from fedchronos.loads.recipe import LoadRecipe, contexts, expected
from fedchronos.loads.rhythm import DAY, WEEK, repeated, usual_week
from fedchronos.models.backbone import LEVELS, Backbone
from fedchronos.prior import Prior
from fedchronos.progress import progress
from fedchronos.reading.names import building_key
from fedchronos.timeline import Timeline, last_step
from fedchronos.training.difficulty import typical_size

# Past forecasts start at fixed hours, so that neighbouring origins share them.
PAST_FORECASTS, PAST_STRIDE, PAST_HOURS = 8, LOADS.stride, 64
# They hardly overlap, so a few of them already say how wide a building's band should be.
PRESUMED_WIDTH = 3.0
FURTHEST_BEYOND = 0.5  # of the context's range, outside that range
# A model that is fed its own smooth forecast grows surer, when it should grow less sure.
FED_BACK_WIDTH = 1.1
CASES_AT_ONCE, DECIMALS = 512, 5


def widened(quantiles: Tensor, block: int) -> Tensor:
    """Make the band of each ``block`` of hours after the first at least FED_BACK_WIDTH of the first's, on average."""
    blocks = quantiles.unflatten(1, (-1, block))
    widths = (blocks[..., 8] - blocks[..., 0]).mean(-1)
    factors = (FED_BACK_WIDTH * widths[:, :1] / widths).nan_to_num(1, posinf=1).clamp(min=1)
    factors[:, 0] = 1
    return reshaped(blocks.flatten(0, 1), torch.ones(factors.numel()), factors.flatten()).view_as(quantiles)


class LoadForecaster(BaseForecaster[Timeline]):
    def __init__(
        self, prior: Prior, backbone: Backbone, run: Learned | None = None, context: int | None = None
    ) -> None:
        super().__init__(prior, run)
        self.recipe = LoadRecipe(backbone, context or prior.card.context)

    def _laid_out(self, table: pd.DataFrame) -> Timeline:
        return Timeline.of(table)

    def prior_cut_offs(self, series: pd.DataFrame) -> np.ndarray:
        """A prior is for other buildings than its own, whatever their years."""
        learned = sorted(self.prior.card.buildings.items(), key=lambda building: building[1])
        ends = {building_key(name): last_step(day, LOADS) for name, day in learned}
        codes, names = pd.factorize(series["building"])
        return np.array([ends.get(building_key(name), NO_CUT_OFF) for name in names])[codes]

    def _usual(self, context: Tensor, hours: int) -> Tensor:
        return repeated(usual_week(context), hours)[..., None]

    def _modelled(self, context: Tensor, adapter: np.ndarray, hours: int) -> Tensor:
        block = self.recipe.backbone.horizon
        return widened(self.recipe.forecast(context, adapter, hours + -hours % block), block)[:, :hours]

    def _past(self, line: Timeline, report: np.ndarray, origin: np.ndarray, first: np.ndarray) -> list[Tensor]:
        """Backtest each case on hours up to its origin: the prior, the run and the truth, less the usual week."""
        starts = (origin[:, None] // PAST_STRIDE - np.arange(PAST_FORECASTS)) * PAST_STRIDE
        earlier = line.latest(line.owner[report, None], starts)
        hour = line.time[earlier]
        valid = (earlier >= 0) & (starts - hour < PAST_STRIDE) & (hour >= first[:, None]) & (earlier < report[:, None])
        valid &= line.rank[earlier] >= WEEK
        truth = torch.full((*valid.shape, PAST_HOURS), torch.nan)
        prior, run = torch.zeros(2, *truth.shape, len(LEVELS))
        if valid.any():
            distinct, where = np.unique(earlier[valid], return_inverse=True)
            context = contexts(line, distinct, line.time[distinct], self.recipe.context)
            usual, size = self._usual(context, PAST_HOURS), typical_size(context, context)[:, None, None]
            until = np.broadcast_to(origin[:, None], valid.shape)[valid]
            truth[valid] = (line.future(earlier[valid], PAST_HOURS, until) - usual[where, :, 0]) / size[where, 0]
            prior[valid] = run[valid] = (
                (self.recipe.forecast(context, self.prior.starter, PAST_HOURS) - usual) / size
            )[where]
            if (
                self.run
                and (judged := valid & (hour >= self.run.judged_from) & (origin >= self.run.used_from)[:, None]).any()
            ):
                rows, where = np.unique(np.searchsorted(distinct, earlier[judged]), return_inverse=True)
                later = self.recipe.forecast(context[rows], self.run.adapter, PAST_HOURS)
                run[judged] = ((later - usual[rows]) / size[rows])[where]
        return [prior, run, truth]

    def _cases(
        self, line: Timeline, report: np.ndarray, origin: np.ndarray, first: np.ndarray, hours: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        verdict = finish(*self._past(line, report, origin, first), presumed_width=PRESUMED_WIDTH)
        modelled = origin >= first
        use_run = modelled & verdict.use_run.numpy() & (origin >= self.run.used_from if self.run else False)
        context = contexts(line, report, origin, self.recipe.context)
        usual = self._usual(context, hours)
        # Without a model, the band is the spread of the changes from day to day.
        changes = torch.cat([context.diff(dim=1)[:, :1], context[:, DAY:] - context[:, :-DAY]], 1)
        spread = changes.quantile(torch.tensor(LEVELS), dim=1).T
        moves = (spread - spread[:, 4:5])[:, None].repeat(1, hours, 1)
        for chosen, adapter in ((use_run, self.run and self.run.adapter), (modelled & ~use_run, self.prior.starter)):
            if adapter is not None and chosen.any():
                moves[chosen] = self._modelled(context[chosen], adapter, hours) - usual[chosen]
        trust = verdict.trust * torch.from_numpy(modelled)
        # An adapted model can go wild on a load unlike all that it learned from. And a building that has not
        # exported lately is not expected to.
        lowest, highest = (extreme[:, None, None] for extreme in context.aminmax(dim=1))
        reach = FURTHEST_BEYOND * (highest - lowest)
        floor = torch.where(lowest < 0, lowest - reach, (lowest - reach).clamp(min=0))
        quantiles = (usual + reshaped(moves, trust, verdict.width)).clamp(floor, highest + reach)
        return quantiles.double().numpy(), use_run.astype(float), trust.numpy()

    def _forecasts(self, line: Timeline, report: np.ndarray, origin: np.ndarray, horizon: int) -> Forecasts[Timeline]:
        first = self.prior_cut_offs(line.series)[line.owner[report]]
        chunks = [slice(start, start + CASES_AT_ONCE) for start in range(0, len(report), CASES_AT_ONCE)]
        parts = [
            self._cases(line, report[some], origin[some], first[some], horizon)
            for some in progress(chunks, "Forecasting")
        ]
        quantiles, share, trust = (np.concatenate(part) for part in zip(*parts, strict=True))
        method = np.where(trust == 0, self.kind.fallback, np.where(share > 0, FEDERATED, PRIOR))
        recent = line.history(report, 2 * WEEK).isfinite().sum(1).numpy()
        flags = flag_words({"thin": recent < WEEK, "stale": origin - line.time[report] > DAY})
        mean = expected(torch.from_numpy(quantiles)).numpy().round(DECIMALS)
        return Forecasts(line, report, origin, quantiles.round(DECIMALS), method, share, trust, flags, mean)
