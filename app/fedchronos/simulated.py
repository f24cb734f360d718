"""Made-up series, for trying the product. They prove nothing about accuracy."""

from fedchronos_common.tasks.loads.simulated import simulate_loads
from fedchronos_common.tasks.prices.simulated import simulate_prices

__all__ = ["simulate_loads", "simulate_prices"]
