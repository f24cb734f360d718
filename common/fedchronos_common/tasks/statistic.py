"""Small statistics that travel beside an adapter's update, in the same release and so within the same budget."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np

from fedchronos_common.privacy.release import NoisySum, clipped

if TYPE_CHECKING:
    from fedchronos_common.data.timeline import Timeline

# Of a release's squared length. A private adapter has never been seen to add much, and these statistics do.
ADAPTER_SHARE = 0.15


class Statistic(Protocol):
    size: int

    def of(self, line: Timeline, until: int) -> np.ndarray:
        """Return one site's vector, of length 1 at most, from its observations up to a step."""

    def estimate(self, total: np.ndarray, noise: float, sites: int) -> dict[str, list[float]]:
        """Return what a sum of such vectors says, given the standard deviation of its noise."""


def packed(update: np.ndarray, statistics: np.ndarray, clip: float) -> np.ndarray:
    """Join the two into one vector within the clipping norm, so that neither can crowd the other out."""
    return np.append(
        clipped(update, clip) * ADAPTER_SHARE**0.5, clipped(statistics, 1) * clip * (1 - ADAPTER_SHARE) ** 0.5
    )


def unpacked(summed: NoisySum, size: int, clip: float) -> tuple[NoisySum, NoisySum]:
    """Split a sum of packed vectors, whose updates have ``size`` entries."""
    updates, statistics = summed._replace(total=summed.total[:size]), summed._replace(total=summed.total[size:])
    return updates.times(ADAPTER_SHARE**-0.5), statistics.times((1 - ADAPTER_SHARE) ** -0.5 / clip)
