"""Holding a request to what a site's owner allows."""

from functools import lru_cache

from fedchronos_common.artifacts.kit import Policy
from fedchronos_common.privacy.accounting import release_cost
from fedchronos_common.protocol import Refusal, RefusedError, ReleasePlan, Request


@lru_cache(maxsize=1)  # all the sites of a simulation ask the same
def _approves(roster: tuple[str, ...], cohort: tuple[str, ...]) -> bool:
    return set(cohort) <= set(roster)


def enforce(policy: Policy, request: Request, own_key: str) -> None:
    """Raise ``RefusedError`` unless the request is allowed; the ledger then checks the budget."""
    if request.model not in policy.models or request.prior not in policy.priors:
        raise RefusedError(Refusal.OTHER_MODEL)
    if request.release is not None:
        _check_release(policy, request.release, own_key)
    elif not policy.allow_no_privacy:
        raise RefusedError(Refusal.NOT_PRIVATE)


def _check_release(policy: Policy, plan: ReleasePlan, own_key: str) -> None:
    if plan.place(own_key) is None or not _approves(policy.roster, plan.cohort):
        raise RefusedError(Refusal.UNKNOWN_COHORT)
    if len(plan.cohort) < policy.smallest_cohort:
        raise RefusedError(Refusal.COHORT_TOO_SMALL)
    if plan.colluders < policy.colluders or release_cost(plan.noise_multiplier) > policy.run_cost:
        raise RefusedError(Refusal.TOO_LITTLE_NOISE)
