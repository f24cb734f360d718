"""Simulated prices and loads, for trying the product. They are made up, and prove nothing about accuracy."""

from datetime import date, datetime, time
from itertools import accumulate

import numpy as np
import pandas as pd

from fedchronos.forecasting.season import YEAR_DAYS
from fedchronos.kinds import LOADS, KindName, kind_of

LAST_DAY = date(2025, 12, 31)
SIMULATED_SUFFIX = " (simulated)"  # on every market's and building's name, so that the label goes where the data do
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


def simulation_notice(table: pd.DataFrame) -> str:
    kind = kind_of(table)
    place = "building" if kind is LOADS else "market"
    if not table[place].str.endswith(SIMULATED_SUFFIX).any():
        return ""
    return f"These {kind.name} are simulated. They say nothing about real {place}s or real accuracy."


def _wandering(generator: np.random.Generator, steps: int, size: float, half_life: float) -> np.ndarray:
    kept, shocks = 0.5 ** (1 / half_life), size * generator.standard_normal(steps)
    return np.fromiter(accumulate(shocks.tolist(), lambda level, shock: kept * level + shock), float)


def simulate_prices(*, markets: int = 15, years: int = 6, seed: int = 0) -> pd.DataFrame:
    """Return prices with harvest seasons, national and regional shocks, closed days and sticky prices."""
    generator = np.random.default_rng(seed)
    dates = pd.date_range(end=LAST_DAY, periods=round(years * YEAR_DAYS))
    days, places = len(dates), [(state, market) for state, names in MARKETS.items() for market in names][:markets]
    tables = []
    for crop, (usual, peak, swing, shock) in CROPS.items():
        phase = 2 * np.pi * (dates.day_of_year.to_numpy() - peak) / YEAR_DAYS
        # Prices climb slowly while the crop is in store, and fall quickly when the next one arrives.
        national = swing * (np.cos(phase) - 0.25 * np.sin(2 * phase)) + _wandering(generator, days, shock, 80)
        regional = {state: _wandering(generator, days, 0.008, 30) for state in MARKETS}
        for state, market in places:
            own = generator.normal(0, 0.12) + _wandering(generator, days, 0.02, 2)
            price = pd.Series(usual * np.exp(national + regional[state] + own)).round(-1)
            sticks = (generator.random(days) < generator.uniform(0.1, 0.6)) & (np.arange(days) > 0)
            is_open = (dates.day_of_week != generator.integers(7)) & (generator.random(days) > 0.08)
            table = {"state": state, "market": market + SIMULATED_SUFFIX, "commodity": crop, "date": dates}
            tables.append(pd.DataFrame(table | {"price": price.mask(sticks).ffill(), "unit": "Rs/quintal"})[is_open])
    return pd.concat(tables).sort_values(["state", "market", "commodity", "date"], ignore_index=True)


def simulate_loads(*, sites: int = 3, buildings: int = 2, days: int = 120, seed: int = 0) -> pd.DataFrame:
    """Return hourly loads with working hours, quiet weekends, each site's weather and noise."""
    generator = np.random.default_rng(seed)
    hours = pd.date_range(end=datetime.combine(LAST_DAY, time(23)), periods=days * LOADS.steps_a_day, freq="h")
    weekdays, tables = hours.day_of_week < 5, []
    for site in range(1, sites + 1):
        weather = _wandering(generator, len(hours), 0.012, 72)
        for building in range(1, buildings + 1):
            peak, width, weekend = generator.uniform([11, 3, 0.1], [16, 5, 0.7])
            busy = np.exp(-(((hours.hour.to_numpy() - peak) / width) ** 2)) * np.where(weekdays, 1, weekend)
            usual = generator.lognormal(4, 0.8) * (1 + generator.uniform(0.5, 2) * busy)
            kwh = (usual * np.exp(weather + _wandering(generator, len(hours), 0.04, 1))).round(2)
            names = {"site": f"Campus {site}{SIMULATED_SUFFIX}", "building": f"Hall {building}{SIMULATED_SUFFIX}"}
            tables.append(pd.DataFrame(names | {"timestamp": hours, "kwh": kwh}))
    return pd.concat(tables).sort_values([*LOADS.series, LOADS.time], ignore_index=True)


def rehearsal_table(kind_name: KindName) -> pd.DataFrame:
    """Return one site's rows up to ``LAST_DAY``, just enough to take a training step on."""
    if kind_name == LOADS.name:
        return simulate_loads(sites=1, buildings=1, days=42)
    return simulate_prices(markets=1, years=1)
