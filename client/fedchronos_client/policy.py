"""What a site's owner allows. The server has no say in it."""

from functools import lru_cache
from typing import Annotated

from pydantic import Field

from fedchronos.privacy.accounting import cost_allowed, release_cost
from fedchronos.protocol import PublicKey, Refusal, RefusedError, ReleasePlan, Request
from fedchronos.records import Record
from fedchronos.settings import DEFAULT_DELTA, DEFAULT_EPSILON, Delta, Epsilon


@lru_cache(maxsize=1)  # all the sites of a simulation ask the same
def _approves(roster: tuple[str, ...], cohort: tuple[str, ...]) -> bool:
    return set(cohort) <= set(roster)


class Policy(Record):
    format: int = 1
    models: tuple[str, ...]  # SHA-256 of the accepted weights
    priors: tuple[str, ...]  # accepted fingerprints
    roster: tuple[PublicKey, ...]  # the approved mask keys
    run_epsilon: Epsilon = DEFAULT_EPSILON
    lifetime_epsilon: Epsilon = 10.0
    delta: Delta = DEFAULT_DELTA
    smallest_cohort: Annotated[int, Field(ge=1)] = 3
    colluders: Annotated[int, Field(ge=1)] = 1
    allow_no_privacy: bool = False

    @property
    def run_cost(self) -> float:
        return cost_allowed(epsilon=self.run_epsilon, delta=self.delta)

    @property
    def lifetime_cost(self) -> float:
        return cost_allowed(epsilon=self.lifetime_epsilon, delta=self.delta)

    def check(self, request: Request, own_key: str) -> None:
        """Raise ``RefusedError`` unless the request is allowed; the ledger then checks the budget."""
        if request.model not in self.models or request.prior not in self.priors:
            raise RefusedError(Refusal.OTHER_MODEL)
        if request.release is not None:
            self._check_release(request.release, own_key)
        elif not self.allow_no_privacy:
            raise RefusedError(Refusal.NOT_PRIVATE)

    def _check_release(self, plan: ReleasePlan, own_key: str) -> None:
        if plan.place(own_key) is None or not _approves(self.roster, plan.cohort):
            raise RefusedError(Refusal.UNKNOWN_COHORT)
        if len(plan.cohort) < self.smallest_cohort:
            raise RefusedError(Refusal.COHORT_TOO_SMALL)
        if plan.colluders < self.colluders or release_cost(plan.noise_multiplier) > self.run_cost:
            raise RefusedError(Refusal.TOO_LITTLE_NOISE)
