from itertools import count, repeat
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fedchronos_common.artifacts.prior import Prior
from fedchronos_common.models.loading import load_backbone
from fedchronos_common.tasks.prices.panel import Panel
from fedchronos_common.tasks.prices.task import PRICES
from fedchronos_common.training.trainer import WEIGHT_DECAY, train


@pytest.mark.parametrize("confined", [False, True])
def test_training_sites_in_one_pass_equals_training_them_in_turn(prices, small_prior, confined):
    prior, panel = Prior.read(small_prior), Panel.mended(prices)
    recipe = PRICES.recipe(prior, load_backbone(prior.base_model()), 64)
    batches = [recipe.batch(panel, first + np.arange(200, 500, 50), None) for first in panel.first[:3]]
    subspace = torch.tensor(prior.subspace, device=recipe.backbone.device).float() if confined else None

    def updates(some):
        return train(
            recipe, prior.initial_adapter, list(map(repeat, some)), [1e-3] * 3, proximal_mu=0.1, subspace=subspace
        )[0]

    together = updates(batches)
    np.testing.assert_allclose(together, np.concatenate([updates([batch]) for batch in batches]), atol=5e-5)
    assert np.abs(together[0] - together[1]).max() > 1e-3


def test_the_steps_are_those_of_pytorchs_adamw_and_each_draws_one_batch():
    def loss(batch, adapters):
        return (adapters - batch["goal"]).square().sum(1)

    def batch(step):
        return {"goal": torch.randn(1, 5, generator=torch.Generator().manual_seed(step))}

    rates, drawn = [0.3, 0.1, 0.5, 0.2], count()
    objective = SimpleNamespace(backbone=SimpleNamespace(device=torch.device("cpu")), loss=loss)
    ours, _ = train(objective, np.zeros(5, np.float32), [map(batch, drawn)], rates)

    theirs = torch.zeros(1, 5, requires_grad=True)
    optimiser = torch.optim.AdamW([theirs], weight_decay=WEIGHT_DECAY)
    for step, rate in enumerate(rates):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        loss(batch(step), theirs).backward()
        optimiser.step()
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-6)
    assert next(drawn) == len(rates)
