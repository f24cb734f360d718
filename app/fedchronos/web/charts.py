"""The geometry of a chart; ``templates/chart.html`` draws it.

Lines go into an SVG that stretches to any width. Labels stay HTML, so that they keep their size on a phone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from fedchronos_common.evaluation.plots import Plot

Numbers = Sequence[float] | np.ndarray


class Line(NamedTuple):
    label: str
    x: Numbers
    y: Numbers
    style: str  # a class of the style sheet


class Band(NamedTuple):
    label: str
    x: Numbers
    low: Numbers
    high: Numbers


def round_ticks(low: float, high: float) -> list[float]:
    """Return a few round numbers that enclose a range."""
    span = high - low or abs(high) / 10 or 1.0
    power = 10 ** math.floor(math.log10(span / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 4)
    first = math.floor(low / step)
    return [step * number for number in range(first, max(math.ceil(high / step), first + 1) + 1)]


def plain_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


@dataclass
class Chart:
    title: str
    lines: Sequence[Line]
    band: Band | None = None
    x_ticks: dict[float, str] = field(default_factory=dict)
    x_label: str = ""

    def __post_init__(self) -> None:
        edges = [Line("", self.band.x, edge, "") for edge in (self.band.low, self.band.high)] if self.band else []
        x, y = np.concatenate([[line.x, line.y] for line in [*self.lines, *edges]], axis=1)
        self.x_ticks = self.x_ticks or {tick: f"{tick:g}" for tick in round_ticks(x.min(), x.max())}
        self.y_ticks = {tick: plain_number(tick) for tick in round_ticks(y.min(), y.max())}
        self._left, self._right = min(x.min(), *self.x_ticks), max(x.max(), *self.x_ticks)

    def across(self, x: float) -> float:
        return round(100 * (x - self._left) / (self._right - self._left or 1), 2)

    def down(self, y: float) -> float:
        return round(100 * (max(self.y_ticks) - y) / (max(self.y_ticks) - min(self.y_ticks)), 2)

    def points(self, x: Numbers, y: Numbers) -> str:
        pairs = [f"{self.across(a):g},{self.down(b):g}" for a, b in zip(x, y, strict=True)]
        return " ".join(pairs * 2 if len(pairs) == 1 else pairs)  # a line needs two ends to show as a dot

    def outline(self, band: Band) -> str:
        return f"{self.points(band.x, band.high)} {self.points(band.x[::-1], band.low[::-1])}"


def plot_chart(plot: Plot, origin: date) -> Chart:
    ahead, (low, median, high) = np.arange(1, len(plot.band) + 1), np.array(plot.band).T
    start = min([0, *plot.days])
    days = [*([start] if start < -len(ahead) / 2 else []), *([0] if len(ahead) > -start / 4 else []), len(ahead)]
    style = "%d %b" if start > -300 else "%b %Y"
    ticks: dict[float, str] = {day: (origin + timedelta(day)).strftime(style) for day in days}
    lines = [Line("Reported price", plot.days, plot.prices, "known"), Line("Expected price", ahead, median, "c0")]
    return Chart(plot.title, lines, Band("Likely range", ahead, low, high), ticks)
