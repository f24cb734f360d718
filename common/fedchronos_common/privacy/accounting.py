"""Exact accounting of Gaussian releases without sampling, by Opacus (Dong, Roth and Su: Gaussian differential privacy).

A release with noise multiplier z *costs* 1 / z**2. Costs add up, and the root of their sum is the mu of the whole.
"""

import math
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.metadata import distribution
from statistics import NormalDist
from types import ModuleType

# Root finders stop on either side of the root, and costs are summed in floating point: each result is pushed to the
# safe side by far more than that. Planning leaves the most room, so that a planned run always fits its budget.
_REPORT_MARGIN, _BUDGET_MARGIN, _PLAN_MARGIN = 1e-9, 1e-7, 1e-6
_LARGEST_EXACT_EPSILON = 500  # Opacus searches no further


@cache
def _opacus_gdp() -> ModuleType:
    """Load Opacus' module for Gaussian privacy alone. Its package imports PyTorch, of which a server needs nothing."""
    path = distribution("opacus").locate_file("opacus/accountants/analysis/gdp.py")
    loader = SourceFileLoader("opacus_gdp", str(path))
    loader.exec_module(module := ModuleType(loader.name))
    return module


def _delta(*, epsilon: float, mu: float) -> float:
    """Return the smallest delta that mu-Gaussian privacy gives at an epsilon."""
    return float(_opacus_gdp().delta_eps_mu(eps=epsilon, mu=mu))


def release_cost(noise_multiplier: float) -> float:
    return noise_multiplier**-2


def epsilon_spent(cost: float, *, delta: float) -> float:
    """Return an epsilon that is never below the true one."""
    mu = math.sqrt(cost)
    if mu == 0 or _delta(epsilon=0, mu=mu) <= delta:
        return 0.0
    tail_bound = cost / 2 + mu * math.sqrt(2 * math.log(1 / delta))
    if tail_bound >= _LARGEST_EXACT_EPSILON:
        return tail_bound
    epsilon = _opacus_gdp().eps_from_mu(mu=mu, delta=delta)
    return float(epsilon) * (1 + _REPORT_MARGIN) + _REPORT_MARGIN / 100


def epsilon_against_other_data(cost: float, *, delta: float) -> float:
    """Return the epsilon against other data in a site's place, whose update may be two clipping norms away."""
    return epsilon_spent(4 * cost, delta=delta)


def best_guess(cost: float) -> float:
    """Return how often the best possible test tells two neighbouring data sets apart, given even odds."""
    return NormalDist().cdf(math.sqrt(cost) / 2)


@cache
def cost_allowed(*, epsilon: float, delta: float) -> float:
    """Return the total cost that stays within (epsilon, delta)."""
    from scipy.optimize import brentq

    mu = brentq(lambda mu: _delta(epsilon=epsilon, mu=mu) - delta, 1e-6, 100, xtol=1e-15)
    return float(mu**2 * (1 - _BUDGET_MARGIN))


def noise_multiplier_for(*, epsilon: float, delta: float, releases: int) -> float:
    return math.sqrt(releases / cost_allowed(epsilon=epsilon, delta=delta)) * (1 + _PLAN_MARGIN)


def classical_noise_multiplier(*, epsilon: float, delta: float) -> float:
    """The FedChronos paper's calibration of a single round."""
    return math.sqrt(2 * math.log(1.25 / delta)) / epsilon


def rounded_up(epsilon: float) -> str:
    return f"{math.ceil(epsilon * 1000) / 1000:g}"
