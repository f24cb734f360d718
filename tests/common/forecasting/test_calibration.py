import numpy as np
import pytest
import torch
from scipy.stats import norm

from fedchronos_common.forecasting.calibration import calibrate


def past(median, spread=0.1):
    return (median + spread * torch.tensor(norm.ppf(np.arange(1, 10) / 10)).float()).expand(1, 16, 64, 9)


def outcomes(mean, spread):
    return mean + spread * torch.randn(1, 16, 64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("prior", "run", "use_run", "trust"),
    [(0.2, 0.2, True, 1), (0.2, 0.4, False, 1), (0.4, 0.2, True, 1), (-0.3, -0.3, True, 0)],
)
def test_a_series_falls_back_where_its_own_past_says_so(prior, run, use_run, trust):
    verdict = calibrate(past(prior), past(run), outcomes(0.2, 0.1), 24)
    assert (verdict.use_run.item(), verdict.shrinkage.item()) == (use_run, trust)


def test_a_band_moves_towards_the_width_that_its_past_needed():
    narrow, right, wide = (
        calibrate(past(0), past(0), outcomes(0, spread), 24).width.item() for spread in (0.04, 0.1, 0.25)
    )
    assert narrow < 0.8 < right < 1.2 < wide
