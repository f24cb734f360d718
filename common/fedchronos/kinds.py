"""The two kinds of series, and what each calls its columns."""

from datetime import date, datetime, time
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

KindName = Literal["prices", "loads"]


class Kind(NamedTuple):
    name: KindName
    series: list[str]  # the columns that tell one series from another
    time: str
    value: str
    step: Literal["D", "h"]  # as NumPy names it
    steps: str  # as people do
    sites: str

    @property
    def steps_a_day(self) -> int:
        return 24 if self.step == "h" else 1


PRICES = Kind("prices", ["state", "market", "commodity", "unit"], "date", "price", "D", "days", "markets")
LOADS = Kind("loads", ["site", "building"], "timestamp", "kwh", "h", "hours", "sites")
KINDS = {kind.name: kind for kind in (PRICES, LOADS)}


def kind_of(table: "pd.DataFrame") -> Kind:
    """Tell the kind of a table that the reader returned."""
    return LOADS if LOADS.value in table.columns else PRICES


def up_to(table: "pd.DataFrame", day: date) -> "pd.DataFrame":
    """Return the rows up to the end of a day."""
    return table[table[kind_of(table).time] <= datetime.combine(day, time(23))]
