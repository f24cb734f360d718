"""What a series learns from its own past forecasts, at home and at no cost in privacy.

Arrays hold moves: forecasts are [cases, past, steps, LEVELS], and truth is [cases, past, steps] with NaN where unknown.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fedchronos_common.quantiles import HIGH, LOW, MEDIAN, pinball

SHRINKAGES = torch.tensor([1.0, 0.75, 0.5, 0.25, 0.0])
# Past forecasts overlap and share one year's luck. So the judgement starts from a presumption, worth this many of them,
# that the model is as good as on the archive's held-back years.
PRESUMED_SHRINKAGE = 6.0
USUAL_WIDTH = 1.05
# The run's adapter is dropped once it has erred more than the prior's by this much of one past forecast.
# A season shows its worth only over a whole year, so a run that has learned any gets more benefit of the doubt.
RUN_MARGIN, SEASONS_MARGIN = 0.03, 0.5


class Calibration(NamedTuple):
    use_run: Tensor  # [cases] bool
    shrinkage: Tensor  # [cases] the share of the model's move that is kept
    width: Tensor  # [cases] factor on the band

    @classmethod
    def none(cls, cases: int) -> "Calibration":
        return cls(torch.ones(cases, dtype=torch.bool), torch.ones(cases), torch.ones(cases))


def _width(forecasts: Tensor, truth: Tensor, shrinkage: Tensor) -> Tensor:
    """Return the factor with which the 80% band would have held 80% of the values."""
    median = forecasts[..., MEDIAN]
    miss = truth - shrinkage[:, None, None] * median
    reach = torch.where(miss > 0, forecasts[..., HIGH] - median, forecasts[..., LOW] - median)
    needed = (miss.abs() / reach.abs().clamp(min=1e-6)).flatten(1).nanquantile(0.8, dim=1)
    return needed.nan_to_num(USUAL_WIDTH).clamp(0.25, 4)


def calibrate(
    prior: Tensor, run: Tensor, truth: Tensor, presumed_width: float, run_margin: float = RUN_MARGIN
) -> Calibration:
    """Judge past forecasts. ``run`` repeats ``prior`` at origins where the run's adapter may not be judged."""
    # Complete forecasts count as one each, recent ones by the share of their days that has passed.
    observed = (~truth.isnan()).sum(-1)
    evidence = observed.sum(-1) / observed.amax(-1).clamp(min=8)
    naive = truth.abs().nansum((1, 2)) + 1e-3 * observed.sum(-1) + 1e-9

    def score(median: Tensor) -> Tensor:
        return (truth - median).abs().nansum((-2, -1)) / naive * evidence

    def band_score(quantiles: Tensor) -> Tensor:
        return pinball(truth[..., None] - quantiles).nansum((-2, -1)) / naive * evidence

    # Noise can leave the median alone and blow up the band.
    use_run = score(run[..., MEDIAN]) <= score(prior[..., MEDIAN]) + run_margin
    use_run &= band_score(run) <= band_score(prior) + run_margin
    chosen = torch.where(use_run[:, None, None, None], run, prior)
    shrinkages = SHRINKAGES[:, None]
    shrinkage = SHRINKAGES[
        (score(shrinkages[..., None, None] * chosen[..., MEDIAN]) + PRESUMED_SHRINKAGE * (1 - shrinkages) ** 2).argmin(
            0
        )
    ]
    own = evidence / (evidence + presumed_width)
    return Calibration(use_run, shrinkage, _width(chosen, truth, shrinkage) ** own * USUAL_WIDTH ** (1 - own))
