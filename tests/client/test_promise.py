"""No site's update depends on another's data, and the noise that is known to be in a release does little harm."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import fedchronos
from fedchronos_client import site
from fedchronos_common.artifacts.prior import Prior
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.forecasting.calibration import calibrate
from fedchronos_common.tasks.prices.task import PRICES


@pytest.mark.parametrize("later", ["2026-01-20", "2026-06-01", "2026-12-01"])
def test_a_row_added_at_one_market_changes_no_other_markets_update(prices, quick, tmp_path, monkeypatch, later):
    updates, after_training = [], site.Site._after_training

    def watched(self, order, learned):
        updates[-1][self.name] = learned.array
        return after_training(self, order, learned)

    monkeypatch.setattr(site.Site, "_after_training", watched)
    extra = prices.tail(1).assign(date=pd.Timestamp(later))
    for number, table in enumerate([prices, pd.concat([prices, extra])]):
        updates.append({})
        fedchronos.train(table, tmp_path / str(number), rounds=1, **quick)
    others = [name for name in updates[0] if extra["market"].iloc[0] not in name]
    assert len(others) == 3
    assert all(updates[0][name].any() and np.array_equal(updates[0][name], updates[1][name]) for name in others)


def test_one_markets_noise_hardly_moves_the_adapter(prices, quick, tmp_path):
    fedchronos.train(prices[prices["market"] == prices["market"].iloc[0]], tmp_path / "run", **quick)
    run = Run.open(tmp_path / "run")
    assert 0 < np.linalg.norm(run.adapter - run.prior.initial_adapter) < run.prior.card.clip


def test_a_series_drops_an_adapter_that_spoils_only_its_band():
    truth = 0.1 * torch.randn(1, 3, 64, generator=torch.Generator().manual_seed(0))
    prior = torch.linspace(-0.13, 0.13, 9).expand(1, 3, 64, 9)
    assert calibrate(prior, prior, truth, 24).use_run.item()
    assert not calibrate(prior, 5 * prior, truth, 24).use_run.item()


def test_a_fingerprint_covers_the_context_and_a_copy_keeps_it(small_prior, tmp_path):
    for number, prior in enumerate(map(Prior.read, (small_prior, PRICES.shipped_prior))):
        assert replace(prior, card=prior.card.but(context=128)).fingerprint != prior.fingerprint
        older = replace(prior, card=prior.card.but(format=2))
        older.write(tmp_path / str(number))
        assert Prior.read(tmp_path / str(number)).fingerprint == older.fingerprint
