from datetime import date

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from audit import no_noise
from fedchronos_common.privacy.masks import MaskKey
from fedchronos_common.privacy.release import open_sum, seal
from fedchronos_common.privacy.ring import neighbours, ring_is_sparser
from fedchronos_common.protocol import LocalTrainConfig, ReleasePlan, Request

KEYS = [MaskKey.from_secret(bytes([number]) * 32) for number in range(1, 41)]


def plan_of(keys, **terms):
    return ReleasePlan(
        cohort=tuple(sorted(keys)), **{"clip": 0.5, "noise_multiplier": 1.7837365, "colluders": 1} | terms
    )


def graph(sites, colluders):
    plan = plan_of([f"{number:064x}" for number in range(sites)], colluders=colluders, ring=True)
    joined = np.zeros((sites, sites), dtype=int)
    for number, key in enumerate(plan.cohort):
        np.add.at(joined[number], [int(peer, 16) for peer in neighbours(plan, key)], 1)
    return joined


@given(sites=st.integers(2, 200), colluders=st.integers(1, 90), seed=st.integers(0, 2**32))
@example(sites=33, colluders=1, seed=0)
@example(sites=34, colluders=31, seed=0)
@example(sites=200, colluders=32, seed=0)
@example(sites=200, colluders=33, seed=0)
def test_the_honest_sites_stay_connected_without_any_t_sites(sites, colluders, seed):
    joined, generator = graph(sites, colluders), np.random.default_rng(seed)
    np.testing.assert_array_equal(joined, joined.T)
    assert (joined.max(), joined.trace()) == (1, 0)
    assert ring_is_sparser(sites, colluders) == (joined.sum() < sites * (sites - 1))
    gone = min(max(colluders, 31), sites - 1)
    # Chance hardly ever cuts a ring. What would is two unbroken stretches, so those are tried at every distance.
    stretches = (np.r_[: gone // 2, gone // 2 + gap : gone + gap] for gap in range(1, sites - gone + 1))
    for removed in (*stretches, generator.permutation(sites)[:gone]):
        honest = np.setdiff1d(np.arange(sites), (removed + seed) % sites)
        assert connected_components(joined[np.ix_(honest, honest)])[0] == 1


@pytest.mark.parametrize(("sites", "colluders", "peers"), [(15, 1, 14), (33, 1, 32), (1050, 1, 32), (150, 40, 42)])
def test_a_sites_peers_do_not_grow_with_a_large_cohort(sites, colluders, peers):
    assert set(graph(sites, colluders).sum(1)) == {peers}


def test_a_rings_masks_cancel_in_the_whole_sum_and_in_no_stretch_of_it():
    keys, updates = sorted(KEYS, key=lambda key: key.public), np.random.default_rng(0).uniform(-0.1, 0.1, (40, 8))
    plan = plan_of([key.public for key in keys], ring=True)
    sealed = [seal(update, plan, key, bytes(32), no_noise) for update, key in zip(updates, keys, strict=True)]
    np.testing.assert_allclose(open_sum(sealed, plan), updates.sum(0), atol=1e-5)
    assert all(open_sum(sealed[:count], plan) is None for count in range(1, 40))
    assert not np.any(sealed[0] == seal(updates[0], plan.but(ring=False), keys[0], bytes(32), no_noise))


@pytest.mark.parametrize(
    ("sites", "digest", "sealed"),
    [(15, "cb5df8a756018ab1", 11224371058990199194), (40, "f9efd9b5e72bf9cc", 7239223915598450208)],
)
def test_a_request_of_all_pairs_has_the_digest_and_the_mask_that_stored_ledgers_hold(sites, digest, sealed):
    plan = plan_of([key.public for key in KEYS[:sites]])
    config = LocalTrainConfig(
        until=date(2025, 1, 1), held_back_days=0, context=16, batch_size=1, steps=1, learning_rate=1e-5, seed=0
    )
    request = Request(run="a" * 32, round=1, attempt=1, model="m", prior="p", config=config, release=plan)
    found = request.digest(np.zeros(2))
    assert found.hex().startswith(digest)
    assert seal(np.zeros(1), plan, KEYS[0], found, no_noise).tolist() == [sealed]
    assert request.but(release=plan.but(ring=True)).digest(np.zeros(2)) != found
