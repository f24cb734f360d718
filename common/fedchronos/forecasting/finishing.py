"""What a series learns from its own past forecasts, at home and at no cost in privacy.

Arrays hold moves from what needs no model, the last price or the usual week:
forecasts are [cases, past, days, 9], truth is [cases, past, days] with NaN where unknown.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fedchronos.models.backbone import pinball

TRUSTS = torch.tensor([1.0, 0.75, 0.5, 0.25, 0.0])
# Past forecasts overlap and share one year's luck. Each judgement therefore starts from a presumption, worth this
# many past forecasts: that the model is as good, and its band as wide, as on the archive's held-back years.
PRESUMED_TRUST, PRESUMED_WIDTH = 6.0, 24.0
USUAL_WIDTH = 1.05
# The run's adapter is dropped once it has erred more than the prior's by this much of one past forecast.
RUN_MARGIN = 0.03
# A run's adapter rests on histories like the series' own, and one or two price cycles teach it mostly their accidents.
# Below this age, a series goes only part of the way from the prior's forecast to the run's.
FULL_RUN_DAYS = 4 * 365


class Finish(NamedTuple):
    use_run: Tensor  # [cases] bool
    trust: Tensor  # [cases] the share of the model's move that is kept; 0 is the last price
    width: Tensor  # [cases] factor on the band


def _width(forecasts: Tensor, truth: Tensor, trust: Tensor) -> Tensor:
    """Return the factor with which the 80% band would have held 80% of the prices."""
    median = forecasts[..., 4]
    miss = truth - trust[:, None, None] * median
    reach = torch.where(miss > 0, forecasts[..., 8] - median, forecasts[..., 0] - median)
    needed = (miss.abs() / reach.abs().clamp(min=1e-6)).flatten(1).nanquantile(0.8, dim=1)
    return needed.nan_to_num(USUAL_WIDTH).clamp(0.25, 4)


def finish(prior: Tensor, run: Tensor, truth: Tensor, *, presumed_width: float = PRESUMED_WIDTH) -> Finish:
    """Judge past forecasts. ``run`` repeats ``prior`` at origins where the run's adapter may not be judged."""
    # Complete forecasts count as one each, recent ones by the share of their days that has passed.
    reported = (truth == truth).sum(-1)
    evidence = reported.sum(-1) / reported.amax(-1).clamp(min=8)
    naive = truth.abs().nansum((1, 2)) + 1e-3 * reported.sum(-1) + 1e-9

    def score(median: Tensor) -> Tensor:
        return (truth - median).abs().nansum((-2, -1)) / naive * evidence

    def band_score(quantiles: Tensor) -> Tensor:
        return pinball(truth[..., None] - quantiles).nansum((-2, -1)) / naive * evidence

    # Noise can leave the median alone and blow up the band.
    use_run = score(run[..., 4]) <= score(prior[..., 4]) + RUN_MARGIN
    use_run &= band_score(run) <= band_score(prior) + RUN_MARGIN
    chosen = torch.where(use_run[:, None, None, None], run, prior)
    trusts = TRUSTS[:, None]
    trust = TRUSTS[(score(trusts[..., None, None] * chosen[..., 4]) + PRESUMED_TRUST * (1 - trusts) ** 2).argmin(0)]
    own = evidence / (evidence + presumed_width)
    return Finish(use_run, trust, _width(chosen, truth, trust) ** own * USUAL_WIDTH ** (1 - own))


def run_share(age: Tensor) -> Tensor:
    """Return how much of the run's change to the prior's forecast a series of each age in days takes."""
    return (age / FULL_RUN_DAYS).square().clamp(max=1).round(decimals=1)


def reshaped(quantiles: Tensor, trust: Tensor, width: Tensor) -> Tensor:
    """Apply each case's trust and width to its [cases, days, 9] quantiles."""
    median = quantiles[..., 4:5]
    return trust[:, None, None] * median + width[:, None, None] * (quantiles - median)


def delayed(quantiles: Tensor, delay: Tensor, horizon: int) -> Tensor:
    """Take the ``horizon`` days that begin ``delay`` days after each last report.

    Past the last day that was forecast, the median stays and the band widens as a random walk's does, up to double.
    """
    days, known = delay[:, None] + torch.arange(horizon), quantiles.shape[1]
    taken = quantiles[torch.arange(len(delay))[:, None], days.clamp(max=known - 1)]
    median = taken[..., 4:5]
    return median + (taken - median) * ((days + 1) / known).clamp(1, 4).sqrt()[..., None]
