"""One release: a site clips, adds its share of the noise and masks; the server adds up, and the masks cancel."""

import math
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fedchronos_common.privacy.masks import MaskKey
from fedchronos_common.privacy.ring import neighbours
from fedchronos_common.protocol import ReleasePlan

Entropy = Callable[[int], bytes]
# Whole steps per clipping norm: far finer than any noise share, far coarser than the gaps between floats.
STEPS = 2**24
# One draw from 52 bits ends at 8 standard deviations, where a large epsilon still counts on the tail. Eight reach 23.
DRAWS = 8
# Honest noise passes the server's bound in all but exp(-BOUND_DEVIATIONS**2 / 2) of the releases.
BOUND_DEVIATIONS = 7


def gaussian(size: int, entropy: Entropy = os.urandom) -> np.ndarray:
    bits = np.frombuffer(entropy(8 * DRAWS * size), dtype="<u8") >> np.uint64(12)
    return ndtri((bits + 0.5) / 2**52).reshape(DRAWS, size).sum(axis=0) / math.sqrt(DRAWS)


def clipped(update: np.ndarray, norm: float) -> np.ndarray:
    """Scale an update down to ``norm``; one that is not finite becomes zero."""
    update = update.astype(np.float64)
    with np.errstate(over="ignore"):
        length = float(np.linalg.norm(update))
    return update * (norm / max(length, norm)) if math.isfinite(length) else np.zeros_like(update)


def noise_share(plan: ReleasePlan) -> float:
    """Return one site's standard deviation, in clipping norms: the sites that do not collude make the full noise."""
    sites = len(plan.cohort)
    return plan.noise_multiplier / math.sqrt(1 if sites < 3 else max(sites - plan.colluders, 1))


def seal(
    update: np.ndarray, plan: ReleasePlan, key: MaskKey, digest: bytes, entropy: Entropy = os.urandom
) -> np.ndarray:
    """Turn an update into what may leave the site. ``digest`` must never be used for a second update."""
    # Rounding towards zero cannot lengthen the update, so the clipping norm stays its sensitivity.
    signal = np.trunc(clipped(update, plan.clip) * ((STEPS - 1) / plan.clip)).astype(np.int64)
    noise = np.rint(gaussian(len(update), entropy) * (noise_share(plan) * STEPS)).astype(np.int64)
    return (signal + noise).view(np.uint64) + key.mask(neighbours(plan, key.public), digest, len(update))


def open_sum(sealed: Sequence[np.ndarray], plan: ReleasePlan) -> np.ndarray | None:
    """Return the noisy sum of a whole cohort's updates, or None if honest sites cannot have made it."""
    total = np.asarray(np.sum(sealed, axis=0, dtype=np.uint64)).view(np.int64) / STEPS
    sites = len(plan.cohort)
    bound = sites + noise_share(plan) * math.sqrt(sites) * (math.sqrt(len(total)) + BOUND_DEVIATIONS)
    return total * plan.clip if np.linalg.norm(total) <= bound else None


class NoisySum(NamedTuple):
    total: np.ndarray
    noise: float  # the standard deviation of each entry
    sites: int

    @classmethod
    def of(cls, total: np.ndarray, plan: ReleasePlan) -> "NoisySum":
        return cls(total, plan.clip * noise_share(plan) * math.sqrt(len(plan.cohort)), len(plan.cohort))

    def times(self, factor: float) -> "NoisySum":
        return self._replace(total=self.total * factor, noise=self.noise * factor)

    def shrunk_mean(self, clip: float) -> np.ndarray:
        """Shrink the mean by the factor that errs least in the worst case, given that the true one is within ``clip``.

        The factor depends on public terms alone, so it costs no privacy.
        """
        noise_energy = len(self.total) * (self.noise / self.sites / clip) ** 2
        return self.total / self.sites / (1 + noise_energy)
