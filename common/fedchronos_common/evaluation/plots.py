"""A forecast with its band, over the prices around it."""

from typing import Any

import numpy as np

from fedchronos_common.forecasting.forecasts import Forecasts
from fedchronos_common.quantiles import HIGH, LOW, MEDIAN
from fedchronos_common.records import Record

DAYS_SHOWN, SERIES_SHOWN = 180, 6


class Plot(Record):
    """One series around the first origin, for a chart. Days count from the origin."""

    title: str
    days: list[int]
    prices: list[float]
    band: list[tuple[float, float, float]]  # the 0.1, 0.5 and 0.9 quantiles of days 1, 2, ...


def plot(forecasts: Forecasts, case: int) -> Plot:
    panel: Any = forecasts.line
    observation, origin = forecasts.observation[case], forecasts.origin[case]
    own = np.arange(observation - panel.rank[observation], panel.last[panel.owner[observation]] + 1)
    days = panel.time[own] - origin
    # A typing error would flatten the whole chart; a stale series still shows its last observations.
    shown = (days >= min(-DAYS_SHOWN, panel.time[observation] - origin - 30)) & (days <= forecasts.quantiles.shape[1])
    shown &= ~panel.suspect[own]
    names = panel.series.iloc[panel.owner[observation]]
    return Plot(
        title=f"{names['commodity']}, {names['market']}" + (f" ({names['unit']})" if names["unit"] else ""),
        days=days[shown].tolist(),
        prices=panel.value[own[shown]].tolist(),
        band=forecasts.quantiles[case, :, [LOW, MEDIAN, HIGH]].T.astype(float).round(4).tolist(),
    )


def plots(*parts: Forecasts) -> list[Plot]:
    """Sketch the first few series at the first origin, with what then happened."""
    origin = min(part.origin.min() for part in parts)
    cases = [(part, case) for part in parts for case in np.flatnonzero(part.origin == origin)]
    return [plot(part, int(case)) for part, case in cases[:SERIES_SHOWN]]
