"""The two kinds of series, and what each calls its columns."""

from datetime import date, datetime, time
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from fedchronos.errors import FedChronosError

if TYPE_CHECKING:
    import pandas as pd

KindName = Literal["prices", "loads"]


class Kind(NamedTuple):
    name: KindName
    names: list[str]  # the columns that name a series
    series: list[str]  # those that tell one series from another
    time: str
    value: str
    step: Literal["D", "h"]  # as NumPy names it
    horizon: int
    held_back_days: int
    stride: int  # between a backtest's origins; for loads it goes round the day and the week
    # Words for messages and tables.
    steps: str
    sites: str
    report: str
    naive: str  # what every score stands beside
    fallback: str  # what is forecast where the model is not trusted

    @property
    def steps_a_day(self) -> int:
        return 24 if self.step == "h" else 1

    def when(self, step: int | np.integer) -> str:
        """Write a step number as a date, with the time of day if it has one."""
        moment = np.datetime64(int(step), self.step)
        return str(moment) if self.step == "D" else f"{moment}:00".replace("T", " ")


PRICES = Kind(
    name="prices",
    names=["state", "market", "commodity"],
    series=["state", "market", "commodity", "unit"],
    time="date",
    value="price",
    step="D",
    horizon=64,
    held_back_days=96,
    stride=14,
    steps="days",
    sites="markets",
    report="price",
    naive="last price",
    fallback="last price",
)
LOADS = Kind(
    name="loads",
    names=["site", "building"],
    series=["site", "building"],
    time="timestamp",
    value="kwh",
    step="h",
    horizon=96,
    held_back_days=28,
    stride=101,
    steps="hours",
    sites="sites",
    report="reading",
    naive="last week",
    fallback="usual week",
)
KINDS = {kind.name: kind for kind in (PRICES, LOADS)}


def kind_of(table: "pd.DataFrame") -> Kind:
    """Tell the kind of a table that the reader returned."""
    return LOADS if LOADS.value in table.columns else PRICES


def require_kind(table: "pd.DataFrame", expected: KindName) -> Kind:
    if (found := kind_of(table)).name != expected:
        raise FedChronosError(f"the files hold {found.name}, and this run or prior is for {expected}")
    return found


def up_to(table: "pd.DataFrame", day: date) -> "pd.DataFrame":
    """Return the rows up to the end of a day."""
    return table[table[kind_of(table).time] <= datetime.combine(day, time(23))]
