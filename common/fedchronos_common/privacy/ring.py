"""Who shares a mask with whom. In a large cohort, each site does so with its nearest neighbours on a ring.

That is Harary's graph: with r neighbours on either side, it stays connected without any 2r - 1 sites.
docs/privacy.md has the proof. Sites that disagree on these rules cannot be summed, so a change needs a new request.
"""

from collections.abc import Sequence

from fedchronos_common.protocol import ReleasePlan

# If all its neighbours collude, a site is left with its own small share of the noise. Hence far more than t needs.
LEAST_REACH = 16


def _reach(colluders: int) -> int:
    return max(LEAST_REACH, colluders // 2 + 1)


def ring_is_sparser(sites: int, colluders: int) -> bool:
    """Tell whether the ring leaves out any pair."""
    return 2 * _reach(colluders) < sites - 1


def neighbours(plan: ReleasePlan, key: str) -> Sequence[str]:
    """Return the keys with which the site that holds ``key`` shares masks."""
    place, sites = plan.place(key), len(plan.cohort)
    if place is None:
        raise ValueError("the site is not in the cohort")
    if not (plan.ring and ring_is_sparser(sites, plan.colluders)):
        return plan.cohort[:place] + plan.cohort[place + 1 :]
    reach = _reach(plan.colluders)
    return [plan.cohort[(place + step) % sites] for step in range(-reach, reach + 1) if step]
