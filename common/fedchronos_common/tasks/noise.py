"""The random part of simulated series."""

from itertools import accumulate

import numpy as np


def wandering(generator: np.random.Generator, steps: int, size: float, half_life: float) -> np.ndarray:
    kept, shocks = 0.5 ** (1 / half_life), size * generator.standard_normal(steps)
    return np.fromiter(accumulate(shocks.tolist(), lambda level, shock: kept * level + shock), float)
