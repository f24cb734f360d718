import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from audit import audit, no_noise
from fedchronos_common.privacy.masks import MaskKey
from fedchronos_common.privacy.release import gaussian, open_sum, seal
from fedchronos_common.protocol import ReleasePlan

DIGEST = bytes(32)


def cohort(sites, **terms):
    keys = [MaskKey() for _ in range(sites)]
    terms = {"clip": 0.5, "noise_multiplier": 2.0, "colluders": 1} | terms
    return keys, ReleasePlan(cohort=tuple(sorted(key.public for key in keys)), **terms)


def entropy(seed=0):
    return np.random.default_rng(seed).bytes


@given(updates=arrays(float, st.tuples(st.integers(1, 5), st.just(6)), elements=st.floats(-0.2, 0.2)))
def test_masks_cancel_in_the_sum(updates):
    keys, plan = cohort(len(updates))
    sealed = [seal(update, plan, key, DIGEST, no_noise) for update, key in zip(updates, keys, strict=True)]
    np.testing.assert_allclose(open_sum(sealed, plan), updates.sum(0), atol=1e-6)


@given(update=arrays(float, 6, elements=st.floats()), clip=st.floats(1e-6, 1e3))
def test_no_update_moves_the_sum_by_more_than_the_clip(update, clip):
    (key,), plan = cohort(1, clip=clip)
    assert np.linalg.norm(open_sum([seal(update, plan, key, DIGEST, no_noise)], plan)) <= clip


@pytest.mark.parametrize(("sites", "colluders"), [(1, 1), (2, 1), (3, 1), (6, 2), (4, 9)])
def test_the_sites_that_do_not_collude_make_the_full_noise(sites, colluders):
    keys, plan = cohort(sites, colluders=colluders)
    honest, draw = max(sites - colluders, 1), entropy()
    sealed = [seal(np.zeros(20_000), plan, key, DIGEST, draw if n < honest else no_noise) for n, key in enumerate(keys)]
    assert open_sum(sealed, plan).std() == pytest.approx(plan.clip * plan.noise_multiplier, rel=0.02)


def test_the_noise_is_gaussian():
    assert stats.kstest(gaussian(50_000, entropy()), "norm").pvalue > 0.01


def test_a_single_message_and_an_incomplete_sum_look_uniform():
    keys, plan = cohort(3)
    sealed = [seal(np.zeros(20_000), plan, key, DIGEST, no_noise) for key in keys]
    for seen in (sealed[0], sealed[0] + sealed[1]):
        assert stats.chisquare(np.bincount(seen.view(np.uint8))).pvalue > 1e-9
    assert open_sum(sealed[:2], plan) is None


def test_another_request_gets_an_unrelated_mask():
    keys, plan = cohort(3)
    assert not np.any(keys[0].mask(plan.cohort, DIGEST, 100) == keys[0].mask(plan.cohort, b"\1" + DIGEST[1:], 100))


def test_the_largest_allowed_noise_does_not_overflow():
    keys, plan = cohort(5, noise_multiplier=1e6, colluders=4)
    total = open_sum([seal(np.ones(2000), plan, key, DIGEST, entropy(n)) for n, key in enumerate(keys)], plan)
    assert total.std() == pytest.approx(0.5 * 1e6 * 5**0.5, rel=0.1)


def test_the_audit_stays_under_the_claim_and_catches_a_quarter_of_the_noise():
    small = {"epsilon": 3, "trials": 2000, "releases": 1, "sites": 3}
    assert audit(**small, entropy=entropy()) < 3
    assert audit(**small, entropy=entropy(), noise_scale=0.25) > 3
