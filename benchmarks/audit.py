"""An empirical lower bound on epsilon, from releases through the product's own clipping, noise and masks.

python benchmarks/audit.py [--trials N] [--epsilon E]

The adversary is the server with one colluding site, whose noise it subtracts. It must tell a run in which a site sends
an enormous update every time from one in which that site sends zero. Its best test adds up the sums along that update.
"""

import argparse
import math
import os

import numpy as np
from scipy.stats import beta

from fedchronos_common.privacy.accounting import noise_multiplier_for
from fedchronos_common.privacy.masks import MaskKey
from fedchronos_common.privacy.release import Entropy, open_sum, seal
from fedchronos_common.protocol import ReleasePlan
from fedchronos_common.settings import DEFAULT_DELTA, DEFAULT_EPSILON

SUBSPACE_SIZE = 8
CONFIDENCE = 0.95


def no_noise(size: int) -> bytes:
    """Give the bits whose draws are all the median, zero: what is left of a colluder's noise once it is subtracted."""
    return np.full(size // 8, 2**63, dtype="<u8").tobytes()


def observations(
    present: bool, trials: int, releases: int, plan: ReleasePlan, keys: list[MaskKey], entropy: Entropy
) -> np.ndarray:
    target, colluder, *others = keys
    zero, direction = np.zeros(SUBSPACE_SIZE), np.full(SUBSPACE_SIZE, SUBSPACE_SIZE**-0.5)
    seen = np.zeros(trials)
    for trial, _ in np.ndindex(trials, releases):
        digest = entropy(32)
        sealed = [
            seal(1e6 * direction if present else zero, plan, target, digest, entropy),
            seal(zero, plan, colluder, digest, no_noise),
            *(seal(zero, plan, key, digest, entropy) for key in others),
        ]
        total = open_sum(sealed, plan)
        assert total is not None
        seen[trial] += total @ direction / plan.clip
    return seen


def _lower_bound(absent: np.ndarray, present: np.ndarray, threshold: float, delta: float) -> float:
    """Bound both rates by Clopper and Pearson, and use that hits <= e**epsilon * alarms + delta."""
    tail, trials = (1 - CONFIDENCE) / 2, len(absent)
    alarms, hits = int((absent > threshold).sum()), int((present > threshold).sum())
    most_alarms = beta.ppf(1 - tail, alarms + 1, trials - alarms) if alarms < trials else 1.0
    fewest_hits = beta.ppf(tail, hits, trials - hits + 1) if hits else 0.0
    return math.log(max((fewest_hits - delta) / most_alarms, 1.0))


def audit(
    *,
    epsilon: float,
    trials: int,
    releases: int = 4,
    sites: int = 5,
    noise_scale: float = 1.0,
    entropy: Entropy = os.urandom,
) -> float:
    keys = [MaskKey() for _ in range(sites)]
    noise = noise_scale * noise_multiplier_for(epsilon=epsilon, delta=DEFAULT_DELTA, releases=releases)
    plan = ReleasePlan(cohort=tuple(sorted(key.public for key in keys)), clip=0.5, noise_multiplier=noise, colluders=1)
    absent, present = (observations(case, trials, releases, plan, keys, entropy) for case in (False, True))
    # The threshold is chosen on the first quarter, and the bound taken from the rest alone.
    split = trials // 4
    candidates = np.sort(absent[:split])[-50:]
    threshold = max(candidates, key=lambda value: _lower_bound(absent[:split], present[:split], value, DEFAULT_DELTA))
    return _lower_bound(absent[split:], present[split:], threshold, DEFAULT_DELTA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epsilon", type=float, default=DEFAULT_EPSILON)
    parser.add_argument(
        "--trials", type=int, default=8000, help="runs of four releases, with the site and again without"
    )
    args = parser.parse_args()
    for label, scale in (("the real noise", 1.0), ("a quarter of it", 0.25)):
        bound = audit(epsilon=args.epsilon, trials=args.trials, noise_scale=scale)
        print(f"With {label}: epsilon is at least {bound:.2f} at {CONFIDENCE:.0%}; the claim is {args.epsilon:g}")


if __name__ == "__main__":
    main()
