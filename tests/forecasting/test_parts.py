import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from fedchronos.commodities import find_commodity
from fedchronos.evaluation import Backtest
from fedchronos.forecasting.finishing import finish
from fedchronos.forecasting.forecasts import Forecasts
from fedchronos.forecasting.season import fit_curve, harmonics, weekly_changes
from fedchronos.forecasting.summary import summarise
from fedchronos.forecasting.windows import Windows
from fedchronos.panel import Panel, day_numbers
from fedchronos.prior import SHIPPED_PRIOR, Prior


def table(days, prices, market="M"):
    dates = np.asarray(days).astype("datetime64[D]")
    return pd.DataFrame({"state": "", "market": market, "commodity": "C", "unit": "", "date": dates, "price": prices})


@given(st.lists(st.sets(st.integers(0, 80), min_size=1), min_size=1, max_size=3), st.integers(0, 80))
def test_windows_hold_their_own_series_days_and_nothing_else(markets, until):
    panel = Panel.of(
        pd.concat(table(sorted(days), 1000.0 * (n + 1) + np.sort(list(days)), str(n)) for n, days in enumerate(markets))
    )
    reports = np.arange(len(panel.time))
    windows = torch.cat([panel.history(reports, 30), panel.future(reports, 20, until)], 1).exp()
    for window, owner, today, rank in zip(windows, panel.owner, panel.time, panel.rank, strict=True):
        oldest = today if rank < 4 else 0  # the first reports are not looked back on until they are settled
        expected = [
            1000 * (owner + 1) + day if day in markets[owner] and oldest <= day <= max(today, until) else np.nan
            for day in range(today - 29, today + 21)
        ]
        np.testing.assert_allclose(window, expected, rtol=1e-5)


def test_a_mirrored_summary_is_that_of_the_inverted_prices():
    prices, curves = np.exp(np.random.default_rng(0).normal(0, 0.02, 2000).cumsum()), np.full((2, 10), 0.03)
    reports = np.array([900, 1999])
    upright, inverted = (Panel.of(table(np.arange(2000), values)) for values in (prices, 1 / prices))
    mirrored = summarise(Windows(upright, reports, curves)).mirrored(-torch.ones(2, 1))
    torch.testing.assert_close(mirrored, summarise(Windows(inverted, reports, -curves)), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("years", "kept"), [(2, 0.5), (18, 0.9)])
def test_a_season_is_shrunk_by_its_years(years, kept):
    days, curve = np.arange(round(365.25 * years)), np.array([0.3, 0, 0, 0, 0, 0, 0.1, 0, 0, 0])
    panel = Panel.of(pd.concat(table(days, np.exp(harmonics(days) @ curve), str(n)) for n in range(60)))
    np.testing.assert_allclose(fit_curve(weekly_changes(panel, np.zeros(60))), kept * curve, atol=0.01)


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("Ragi (Finger Millet)", "Ragi"),
        ("Arhar (Tur/Red Gram)(Whole)", "Arhar/Tur"),
        ("Green Gram (Moong)(Whole)", "Moong(Green Gram)"),
        ("Bajra(Pearl Millet/Cumbu)", "Bajra"),
        ("Sesamum(Sesame,Gingelly,Til)", "Sesamum"),
        ("Cowpea (Lobia/Karamani)", "Cowpea(Lobia)"),
        ("Green Gram Dal (Moong Dal)", "Green Gram Dal (Moong Dal)"),
        ("Cotton", "Cotton(Lint)"),
        ("Soybean", "Soyabean"),
        (" onions", "Onion"),
        ("Onion Green", None),
        ("Coriander(Leaves)", None),
        ("Cowpea(Veg)", None),
        ("Cotton Seed", None),
        ("Arhar Dal(Tur Dal)", None),
    ],
)
def test_the_portals_names_find_their_curve_and_no_other(name, known):
    assert find_commodity(name, Prior.read(SHIPPED_PRIOR).card.seasons) == known


def test_the_shipped_prior_is_small_and_holds_no_pickle():
    files = [path for path in SHIPPED_PRIOR.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 5e6
    assert {path.suffix for path in files} == {".json", ".safetensors"}


def past(median, spread=0.1):
    return (median + spread * torch.tensor(norm.ppf(np.arange(1, 10) / 10)).float()).expand(1, 16, 64, 9)


def outcomes(mean, spread):
    return mean + spread * torch.randn(1, 16, 64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("prior", "run", "use_run", "trust"),
    [(0.2, 0.2, True, 1), (0.2, 0.4, False, 1), (0.4, 0.2, True, 1), (-0.3, -0.3, True, 0)],
)
def test_a_series_falls_back_where_its_own_past_says_so(prior, run, use_run, trust):
    verdict = finish(past(prior), past(run), outcomes(0.2, 0.1))
    assert (verdict.use_run.item(), verdict.trust.item()) == (use_run, trust)


def test_a_band_moves_towards_the_width_that_its_past_needed():
    narrow, right, wide = (finish(past(0), past(0), outcomes(0, spread)).width.item() for spread in (0.04, 0.1, 0.25))
    assert narrow < 0.8 < right < 1.2 < wide


def test_the_metrics_on_a_case_worked_by_hand():
    panel = Panel.of(table([0, 1, 3, 4, 6, 9], [100.0, 110, 100, 120, 80, 999]))
    report, origin = panel.cases(day_numbers(["1970-01-04"]))
    quantiles = np.broadcast_to(110 + 5 * np.arange(-4.0, 5), (1, 4, 9))
    scores = Backtest.of(Forecasts.unremarkable(panel, report, origin, quantiles, "")).overall
    expected = {"days": 2, "mae": 20, "rmse": 500**0.5, "mape": (100 / 12 + 37.5) / 2, "mase": 2, "coverage_80": 0.5}
    expected |= {"cv_rmse": 500**0.5 / 100, "pinball": (30 + 105) / 9, "last_price_mae": 20, "last_price_rmse": 20}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
