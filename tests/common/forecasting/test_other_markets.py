"""Each series draws on a causal index of its crop."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedchronos
from fedchronos.simulated import simulate_prices
from fedchronos_common.artifacts.publication import StoredPublication, to_publication
from fedchronos_common.data.market_index import MarketIndex
from fedchronos_common.forecasting.factory import default_forecaster
from fedchronos_common.tasks.prices.task import PRICES

ORIGIN = pd.Timestamp("2025-06-30")


@pytest.fixture(scope="module")
def markets():
    table = simulate_prices(markets=8, years=3)
    table = table[table["commodity"] == "Onion"]
    own = table["market"] == table["market"].iloc[0]
    return table[own], table[~own]


def medians(own, **options):
    return fedchronos.forecast(own, origins=ORIGIN, markets=own["market"].iloc[0], **options)["0.5"].to_numpy()


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 200), st.floats(-3, 3)), min_size=1, unique_by=lambda row: row[:2]
    ),
    st.integers(0, 200),
)
def test_the_index_of_a_day_knows_no_later_one(rows, until):
    series, day, price = map(np.array, zip(*[(4, 0, 0.0), *rows], strict=True))
    group, early = np.array([0, 0, 0, 1, 1]), day <= until
    whole, cut = (
        MarketIndex.of_groups(series, day, price, group),
        MarketIndex.of_groups(series[early], day[early], price[early], group),
    )
    days = np.tile(np.arange(until + 1), (2, 1))
    np.testing.assert_array_equal(whole.read(np.arange(2), days), cut.read(np.arange(2), days))


def test_the_index_follows_shared_moves_whoever_reports_in_whatever_unit():
    generator = np.random.default_rng(0)
    shared, offsets = generator.normal(0, 0.02, 300).cumsum(), np.log([1, 100, 3, 0.5, 7])
    series, day = np.nonzero((generator.random((5, 300)) < 0.6) | (np.arange(300) == 0))
    index = MarketIndex.of_groups(series, day, shared[day] + offsets[series], np.zeros(5, int))
    np.testing.assert_allclose(index.level[0, day], shared[day] - shared[0], atol=1e-5)


def test_a_reference_counts_as_other_markets_in_the_files_do_and_nothing_after_the_origin_does(markets):
    own, others = markets
    together, alone = medians(pd.concat(markets)), medians(pd.concat(markets), alone=True)
    np.testing.assert_array_equal(alone, medians(own))
    assert np.abs(together / alone - 1).max() > 0.005
    np.testing.assert_allclose(medians(own, reference=others[others["date"] <= ORIGIN]), together, rtol=1e-5)
    np.testing.assert_allclose(medians(own, reference=pd.concat(markets)), together, rtol=1e-5)
    assert set(fedchronos.forecast(own, reference=others)["market"]) == set(own["market"])


def test_a_market_is_expected_to_follow_the_others(markets):
    own, others = markets
    risen = others.assign(price=others["price"] * np.where(others["date"] > ORIGIN - pd.Timedelta(days=5), 1.25, 1))
    assert medians(own, reference=risen)[13] > 1.03 * medians(own, reference=others)[13]


def test_an_index_that_is_missing_or_too_thin_or_old_changes_nothing(markets):
    own, others = markets
    for useless in (
        others.assign(commodity="Kiwi"),
        others.groupby("market").head(5),
        others.tail(1).assign(date=ORIGIN),
    ):
        np.testing.assert_allclose(medians(own, reference=useless), medians(own), rtol=1e-5)


def test_a_young_series_takes_its_season_from_the_index():
    days = pd.date_range(end=ORIGIN + pd.Timedelta(days=64), periods=6 * 365)
    truth = pd.DataFrame(
        {"commodity": "Kiwi", "date": days, "price": np.exp(7 + 0.4 * np.sin(days.day_of_year / 58.1))}
    )
    others, young = pd.concat(truth.assign(market=name) for name in "ABC"), truth.assign(market="New").tail(64 + 60)
    errors = [
        np.abs(medians(young, **options) - young["price"].tail(64)).mean() for options in ({"reference": others}, {})
    ]
    assert errors[0] < 0.5 * errors[1]


def test_loads_have_no_reference(loads):
    with pytest.raises(fedchronos.FedChronosError, match="is for prices"):
        fedchronos.forecast(loads, reference=loads)


def test_a_market_does_not_take_its_own_public_prices_for_other_markets(markets):
    own, _ = markets
    copy = own.assign(market=own["market"].str.upper(), state="")
    np.testing.assert_allclose(medians(own, reference=copy), medians(own), rtol=1e-5)
    published = StoredPublication.of(*to_publication(PRICES.index([copy]))).index()
    forecasts = replace(default_forecaster(PRICES), index=published).forecast(own, PRICES.step_numbers([ORIGIN]))
    np.testing.assert_allclose(forecasts.table()["0.5"], medians(own), rtol=1e-5)


def test_a_reference_need_not_share_the_headings_of_the_files(markets):
    own, others = markets
    renamed = medians(own.rename(columns={"price": "Bhav"}), columns={"price": "Bhav"}, reference=others)
    np.testing.assert_array_equal(renamed, medians(own, reference=others))
