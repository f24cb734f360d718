"""A forecast with its band, over the prices around it."""

from datetime import date, timedelta

import numpy as np

from fedchronos.forecasting.forecasts import Forecasts
from fedchronos_cli.pages.charts import Band, Chart, Line
from fedchronos_cli.study.records import Sketch

DAYS_SHOWN, SERIES_SHOWN = 180, 6


def sketch(forecasts: Forecasts, case: int, *, with_outcome: bool) -> Sketch:
    panel, report, origin = forecasts.panel, forecasts.report[case], forecasts.origin[case]
    own = np.arange(report - panel.rank[report], (panel.last[panel.owner[report]] if with_outcome else report) + 1)
    days = panel.time[own] - origin
    # A typing error would flatten the whole chart; a stale series still shows its last reports.
    shown = (days >= min(-DAYS_SHOWN, panel.time[report] - origin - 30)) & (days <= forecasts.quantiles.shape[1])
    shown &= ~panel.suspect[own]
    names = panel.series.iloc[panel.owner[report]]
    return Sketch(
        title=f"{names['commodity']}, {names['market']}" + (f" ({names['unit']})" if names["unit"] else ""),
        days=days[shown].tolist(),
        prices=panel.value[own[shown]].tolist(),
        band=forecasts.quantiles[case, :, ::4].astype(float).round(4).tolist(),
    )


def sketches(*parts: Forecasts) -> list[Sketch]:
    """Sketch the first few series at the first origin, with what then happened."""
    origin = min(part.origin.min() for part in parts)
    cases = [(part, case) for part in parts for case in np.flatnonzero(part.origin == origin)]
    return [sketch(part, int(case), with_outcome=True) for part, case in cases[:SERIES_SHOWN]]


def sketch_chart(sketch: Sketch, origin: date) -> Chart:
    ahead, (low, median, high) = np.arange(1, len(sketch.band) + 1), np.array(sketch.band).T
    start = min([0, *sketch.days])
    days = [*([start] if start < -len(ahead) / 2 else []), *([0] if len(ahead) > -start / 4 else []), len(ahead)]
    style = "%d %b" if start > -300 else "%b %Y"
    ticks: dict[float, str] = {day: (origin + timedelta(day)).strftime(style) for day in days}
    lines = [Line("Reported price", sketch.days, sketch.prices, "known"), Line("Expected price", ahead, median, "c0")]
    return Chart(sketch.title, lines, Band("Likely range", ahead, low, high), ticks)
