import dataclasses

import numpy as np
import pytest
import torch

from fedchronos_client import site as site_module
from fedchronos_client.ledger import FILES
from fedchronos_client.site import train_sites
from fedchronos_common.privacy.masks import MaskKey
from fedchronos_common.privacy.release import open_sum
from fedchronos_common.protocol import PaperNoise, Refusal, ReleasePlan, Reply, Request
from federating import set_up


def under(site, **policy):
    return dataclasses.replace(site, gate=dataclasses.replace(site.gate, policy=site.gate.policy.but(**policy)))


@pytest.fixture
def federation(prices, tmp_path, quick):
    run, grid = set_up(prices, tmp_path / "run", epsilon=50, **quick)
    keys = [grid.simulation.enrol(node).public for node in range(4)]
    request = Request(
        run=run.record.id,
        round=1,
        attempt=1,
        model=run.record.versions.model_sha256,
        prior=run.record.versions.prior,
        config=run.record.settings.config(prior_context=64, clip=1),
        release=ReleasePlan(cohort=tuple(sorted(keys)), clip=1, noise_multiplier=0.2, colluders=1),
    )
    return [grid.simulation.site(node) for node in range(4)], request, run.prior.initial_adapter


def test_a_site_refuses_what_its_policy_forbids_and_is_not_charged(federation):
    (site, other, *_), request, adapter = federation
    plan = request.release

    def with_plan(**terms):
        return request.but(release=plan.but(**terms))

    for asked, refusal in [
        (request.but(release=None), Refusal.NOT_PRIVATE),
        (request.but(release=None, paper_noise=PaperNoise(clip=1, noise_multiplier=9)), Refusal.NOT_PRIVATE),
        (request.but(model="0" * 64), Refusal.OTHER_MODEL),
        (request.but(prior="0" * 64), Refusal.OTHER_MODEL),
        (with_plan(cohort=sorted([site.gate.key.public, other.gate.key.public])), Refusal.COHORT_TOO_SMALL),
        (with_plan(cohort=sorted([*plan.cohort, MaskKey().public])), Refusal.UNKNOWN_COHORT),
        (with_plan(cohort=[key for key in plan.cohort if key != site.gate.key.public]), Refusal.UNKNOWN_COHORT),
        (with_plan(noise_multiplier=0.1), Refusal.TOO_LITTLE_NOISE),
    ]:
        assert site.train(asked, adapter) == refusal
    wary = under(site, colluders=2)
    assert wary.train(request, adapter) == Refusal.TOO_LITTLE_NOISE
    assert site.evaluate(request, adapter) == site.evaluate(request.but(release=None), adapter) == Refusal.NOT_PRIVATE
    assert site.train(request, adapter[1:]) == site.train(request, adapter * np.nan) == Refusal.BAD_REQUEST
    assert site.gate.ledger.entries() == []


def test_a_repeat_is_free_and_any_other_request_counts_against_the_budget(federation):
    (site, *_), request, adapter = federation
    np.testing.assert_array_equal(site.train(request, adapter).array, site.train(request, adapter).array)
    assert site.train(request.but(attempt=2), adapter) == Refusal.OVER_BUDGET
    assert site.train(request.but(run="f" * 32), adapter) == Refusal.OVER_BUDGET
    assert site.train(request, adapter + np.float32(1e-3)) == Refusal.OVER_BUDGET


def test_a_site_without_its_ledger_releases_nothing(federation):
    (site, *_), request, adapter = federation
    for name in FILES:
        (site.gate.ledger.folder / name).unlink()
    assert site.train(request, adapter) == Refusal.LEDGER


BAD_UPDATES = {
    "not a number": lambda updates: updates * np.nan,
    "wrong shape": lambda updates: updates[:, 1:],
    "impossible size": lambda updates: updates + 1e6,
    "a crash": lambda _: float("price 1234.5"),
}


@pytest.fixture(params=BAD_UPDATES)
def broken_training(request, monkeypatch):
    real = site_module.train

    def train(*arguments, **options):
        updates, losses = real(*arguments, **options)
        return BAD_UPDATES[request.param](updates), losses

    monkeypatch.setattr(site_module, "train", train)


def test_in_a_private_run_a_bad_update_leaves_as_a_sealed_zero(federation, broken_training, monkeypatch):
    sites, request, adapter = federation
    monkeypatch.setattr("fedchronos_common.privacy.release.gaussian", lambda size, _: np.zeros(size))
    replies = train_sites(sites, request, adapter)
    assert all(isinstance(reply, Reply) and reply.array.all() and reply[1:] == (None, None) for reply in replies)
    assert not open_sum([reply.array for reply in replies], request.release)[:8].any()  # seasons follow


def test_without_privacy_a_bad_update_does_not_leave(federation, broken_training):
    (site, *_), request, adapter = federation
    site = under(site, allow_no_privacy=True)
    assert site.train(request.but(release=None), adapter) in (Refusal.BAD_UPDATE, Refusal.SITE_FAULT)


def test_windows_prepared_for_several_steps_at_once_are_those_of_each_step(federation):
    (site, *_), request, _ = federation
    config = request.config.but(steps=3)
    dataset = site.dataset(config)
    together, apart = site_module._batches(dataset, config, [7]), dataset.batches(config.batch_size, [7])
    for _ in range(5):
        torch.testing.assert_close(next(together), next(apart), equal_nan=True)
