"""Simulated loads, for trying the product. They are made up, and prove nothing about accuracy."""

from datetime import datetime, time

import numpy as np
import pandas as pd

from fedchronos_common.tasks.noise import wandering
from fedchronos_common.tasks.task import LAST_DAY, SIMULATED_SUFFIX


def simulate_loads(*, sites: int = 3, buildings: int = 2, days: int = 120, seed: int = 0) -> pd.DataFrame:
    """Return hourly loads with working hours, quiet weekends, each site's weather and noise."""
    generator = np.random.default_rng(seed)
    hours = pd.date_range(end=datetime.combine(LAST_DAY, time(23)), periods=days * 24, freq="h")
    weekdays, tables = hours.day_of_week < 5, []
    for site in range(1, sites + 1):
        weather = wandering(generator, len(hours), 0.012, 72)
        for building in range(1, buildings + 1):
            peak, width, weekend = generator.uniform([11, 3, 0.1], [16, 5, 0.7])
            busy = np.exp(-(((hours.hour.to_numpy() - peak) / width) ** 2)) * np.where(weekdays, 1, weekend)
            usual = generator.lognormal(4, 0.8) * (1 + generator.uniform(0.5, 2) * busy)
            kwh = (usual * np.exp(weather + wandering(generator, len(hours), 0.04, 1))).round(2)
            names = {"site": f"Campus {site}{SIMULATED_SUFFIX}", "building": f"Hall {building}{SIMULATED_SUFFIX}"}
            tables.append(pd.DataFrame(names | {"timestamp": hours, "kwh": kwh}))
    return pd.concat(tables).sort_values(["site", "building", "timestamp"], ignore_index=True)
