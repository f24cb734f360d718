"""Which row holds the headings, and whether they are those of prices or of meter data."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from fedchronos.reading import limits
from fedchronos.reading.blanks import is_blank, says_total
from fedchronos.reading.headings import Layout, heading_texts, price_layout, price_roles
from fedchronos.reading.meters.headings import meter_layout, names_energy, refuse_incomplete

Row = Sequence[Any]
SAMPLE_ROWS = 5


def find_heading_row(name: str, rows: Sequence[Row], mapping: Mapping[str, str]) -> tuple[int, tuple[int, ...]]:
    """The likeliest row of headings among the first of ``rows``, and a score by which to compare such rows."""
    best: tuple[int, tuple[int, ...]] = (0, ())
    for index, row in enumerate(rows[: limits.MAX_TITLE_ROWS + 1]):
        headings = heading_texts(row[: limits.MAX_METER_COLUMNS])
        found = price_roles(headings[: limits.MAX_COLUMNS], mapping)
        points = {"date", "price"} <= found, len(found), sum(map(bool, headings))
        if points > best[1]:
            best = index, points
            if points[0] and points[1] > 2:
                break
        if not best[1][0] and _as_meters(name, headings, islice(rows, index + 1, None), mapping, found):
            return index, (True, *points[1:])
    return best


def layout_of(name: str, row: Row, below: Iterable[Row], mapping: Mapping[str, str]) -> Layout:
    """``below``, the rows under the headings, is looked at only if these are not plainly those of prices."""
    limits.require_within(len(row), limits.MAX_METER_COLUMNS, "columns", name)
    headings = heading_texts(row)
    found = price_roles(headings, mapping)
    if layout := _as_meters(name, headings, below, mapping, found):
        return layout
    if not found & {"price", "market", "commodity"}:
        refuse_incomplete(name, headings, mapping)
    return price_layout(name, headings, mapping)


def _as_meters(
    name: str, headings: list[str], below: Iterable[Row], mapping: Mapping[str, str], found: set[str]
) -> Layout | None:
    """``found`` holds the roles that the headings would have in a price file."""
    if "price" in found and ("price" in mapping or found & {"market", "commodity"}):
        return None
    # A meter export may also give a tariff, or call electricity its commodity, but then it names a unit of energy.
    if found == {"price"} and any(map(says_total, headings)):  # the buildings' average
        found = price_roles([heading for heading in headings if not says_total(heading)], mapping)
    if found & {"price", "commodity"} and not names_energy(headings, mapping):
        return None
    filled = (row for row in below if not all(map(is_blank, row)))
    return meter_layout(name, headings, list(islice(filled, SAMPLE_ROWS)), mapping)
