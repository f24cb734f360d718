import math

import pytest
from dp_accounting import get_epsilon_gaussian
from dp_accounting.pld.privacy_loss_mechanism import GaussianPrivacyLoss
from hypothesis import example, given
from hypothesis import strategies as st
from opacus.accountants.analysis.gdp import eps_from_mu

from fedchronos_common.privacy import accounting


@given(
    epsilon=st.floats(math.log(0.01), math.log(50)).map(math.exp),
    delta=st.sampled_from([1e-3, 1e-5, 1e-9]),
    planned=st.integers(1, 200),
    share=st.floats(0.01, 1),
)
@example(epsilon=0.01, delta=1e-5, planned=4, share=1)
@example(epsilon=50, delta=1e-5, planned=4, share=1)
def test_the_reported_spend_is_never_below_the_true_one_nor_above_the_budget(epsilon, delta, planned, share):
    noise = accounting.noise_multiplier_for(epsilon=epsilon, delta=delta, releases=planned)
    made = math.ceil(planned * share)
    cost = made * accounting.release_cost(noise)
    reported = accounting.epsilon_spent(cost, delta=delta)
    assert GaussianPrivacyLoss(noise / math.sqrt(made)).get_delta_for_epsilon(reported) <= delta
    assert reported == pytest.approx(get_epsilon_gaussian(noise / math.sqrt(made), delta), rel=1e-5, abs=1e-9)
    assert not reported or 0 < reported - eps_from_mu(mu=math.sqrt(cost), delta=delta) < 1e-7
    assert reported <= epsilon
    assert cost <= accounting.cost_allowed(epsilon=epsilon, delta=delta)
    assert made < planned or reported > 0.9999 * epsilon


def test_the_papers_five_a_round_composes_to_about_57():
    noise = accounting.classical_noise_multiplier(epsilon=5, delta=1e-5)
    assert accounting.epsilon_spent(50 * accounting.release_cost(noise), delta=1e-5) == pytest.approx(57, abs=1)


def test_a_spend_beyond_the_exact_range_is_still_an_upper_bound():
    assert GaussianPrivacyLoss(1 / 40).get_delta_for_epsilon(accounting.epsilon_spent(1600, delta=1e-5)) <= 1e-5
