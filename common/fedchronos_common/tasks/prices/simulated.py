"""Simulated prices, for trying the product. They are made up, and prove nothing about accuracy."""

import numpy as np
import pandas as pd

from fedchronos_common.data.schema import YEAR_DAYS
from fedchronos_common.tasks.noise import wandering
from fedchronos_common.tasks.task import LAST_DAY, SIMULATED_SUFFIX

MARKETS = {
    "Maharashtra": ("Lasalgaon", "Pune", "Solapur"),
    "Uttar Pradesh": ("Agra", "Kanpur", "Farrukhabad"),
    "Karnataka": ("Hubballi", "Hassan"),
    "Gujarat": ("Mahuva", "Deesa"),
    "Madhya Pradesh": ("Indore",),
    "Punjab": ("Jalandhar",),
    "Rajasthan": ("Alwar",),
    "West Bengal": ("Burdwan",),
    "Bihar": ("Bihar Sharif",),
}
# Rupees a quintal; the day of the year on which stores run lowest; the season's swing; a shock's daily size.
CROPS = {"Onion": (1900, 295, 0.38, 0.022), "Potato": (1200, 280, 0.26, 0.013)}


def simulate_prices(*, markets: int = 15, years: int = 6, seed: int = 0) -> pd.DataFrame:
    """Return prices with harvest seasons, national and regional shocks, closed days and sticky prices."""
    generator = np.random.default_rng(seed)
    dates = pd.date_range(end=LAST_DAY, periods=round(years * YEAR_DAYS))
    days, places = len(dates), [(state, market) for state, names in MARKETS.items() for market in names][:markets]
    tables = []
    for crop, (usual, peak, swing, shock) in CROPS.items():
        phase = 2 * np.pi * (dates.day_of_year.to_numpy() - peak) / YEAR_DAYS
        # Prices climb slowly while the crop is in store, and fall quickly when the next one arrives.
        national = swing * (np.cos(phase) - 0.25 * np.sin(2 * phase)) + wandering(generator, days, shock, 80)
        regional = {state: wandering(generator, days, 0.008, 30) for state in MARKETS}
        for state, market in places:
            own = generator.normal(0, 0.12) + wandering(generator, days, 0.02, 2)
            price = pd.Series(usual * np.exp(national + regional[state] + own)).round(-1)
            sticks = (generator.random(days) < generator.uniform(0.1, 0.6)) & (np.arange(days) > 0)
            is_open = (dates.day_of_week != generator.integers(7)) & (generator.random(days) > 0.08)
            table = {"state": state, "market": market + SIMULATED_SUFFIX, "commodity": crop, "date": dates}
            tables.append(pd.DataFrame(table | {"price": price.mask(sticks).ffill(), "unit": "Rs/quintal"})[is_open])
    return pd.concat(tables).sort_values(["state", "market", "commodity", "date"], ignore_index=True)
