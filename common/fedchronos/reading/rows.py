"""From one sheet's cells to rows of names, a day and a price."""

import re
import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np

from fedchronos.errors import FedChronosError
from fedchronos.reading import dates, limits, numbers
from fedchronos.reading.blanks import blank_throughout, fill_as_above, is_blank, summary_rows
from fedchronos.reading.headings import same_heading
from fedchronos.reading.options import ReadOptions
from fedchronos.reading.report import Report
from fedchronos.reading.sheet import Sheet
from fedchronos.reading.units import canonical_unit, split_unit, unit_in_title
from fedchronos.tables import unescape_formula

NAME_ROLES = ("state", "district", "market", "commodity", "variety", "grade")
# Until a series' units are compared, those that no file states are marked: a modal price with none is presumed to be
# Agmarknet's, per quintal, and one from --unit begins with TOLD.
PRESUMED_QUINTAL, TOLD = "presumed", "told "

_BREAKS = re.compile(r"\s*(?:[^\S ]|[\x00-\x1f\x7f-\x9f\ud800-\udfff])\s*")  # all but plain spaces
_STATE_IN_TITLE = re.compile(r"Modal Price from ([^,\[\]<>]+),[^\[\]]*\[")


class Vocabulary:
    """Numbers every distinct name, so that rows hold integers. The empty name is 0."""

    def __init__(self) -> None:
        self._numbers = {"": 0}

    def number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers))

    def names(self) -> np.ndarray:
        return np.array(list(self._numbers), dtype=object)


def read_rows(
    sheet: Sheet, order: str | None, options: ReadOptions, vocabulary: Vocabulary, report: Report
) -> dict[str, np.ndarray]:
    """The sheet's rows that give a price: an array each for NAME_ROLES, unit, day, price and row (its number)."""
    for role in ("market", "commodity"):
        if role not in sheet.layout.roles and not clean_name(getattr(options, role)):
            raise FedChronosError(
                f"{sheet.name} has no {role} column. Say which {role} it is about with --{role} NAME, "
                f"or which column names it with --columns {role}=HEADING"
            )
    written = sheet
    summary = summary_rows(sheet)
    if sheet.typed_by_people:
        columns, filled = fill_as_above(sheet, summary)
        report.merged.add_rows('rows with blank cells read as "as above"', filled, written.quote)
        sheet = replace(sheet, columns=columns)
    rows = {role: read_names(sheet, role, options, vocabulary) for role in NAME_ROLES}
    rows["day"] = day = dates.read_days(sheet, order)
    rows["price"] = price = numbers.read_numbers(sheet)
    priced = (price > 0) & (price != numbers.UNREADABLE) & ~summary
    refuse(sheet, "price", (price == numbers.UNREADABLE) & (day >= 0) & ~summary, "is not a number")
    future = check_days(sheet, day, priced, report)

    kept = ~blank_throughout(written.columns.values(), ~priced) & ~future
    for reason, faulty in (
        ("rows of totals or averages", summary),
        ("rows with a zero or negative price", price <= 0),
        ("rows with no price", ~priced),
        ("rows with no date", day < 0),
        ("rows with no market", rows["market"] == 0),
        ("rows with no commodity", rows["commodity"] == 0),
    ):
        report.dropped.add_rows(reason, kept & faulty, written.quote)
        kept &= ~faulty
    rows["unit"] = _units(sheet, kept, options, vocabulary)
    rows["row"] = np.arange(len(sheet), dtype=np.int32) + sheet.first_row
    return rows if kept.all() else {role: cells[kept] for role, cells in rows.items()}


def clean_name(cell: Any) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)  # a workbook stores a market numbered 12 as 12.0
    text = _BREAKS.sub(" ", unicodedata.normalize("NFC", str(cell)[: 10 * limits.MAX_NAME_LENGTH]))
    return text.strip(" \u200b\ufeff")


def read_names(sheet: Sheet, role: str, options: ReadOptions, vocabulary: Vocabulary) -> np.ndarray:
    supplied = clean_name(getattr(options, role, None))
    if role == "state" and (titled := _STATE_IN_TITLE.search(sheet.title)):
        supplied = clean_name(titled[1])
    if role not in sheet.layout.roles:
        return np.full(len(sheet), vocabulary.number(supplied), np.int32)
    column = sheet.column(role)
    supply_blanks = role in ("state", "site") or all(map(is_blank, column.values))

    def number(cell: Any) -> int:
        name = clean_name(cell)
        if len(name) > limits.MAX_NAME_LENGTH:
            where = sheet.locate(role, cell)
            limits.require_within(len(name), limits.MAX_NAME_LENGTH, f"characters in the {role}", where)
        if sheet.separator:
            name = unescape_formula(name)
        return vocabulary.number(name or (supplied if supply_blanks else ""))

    return column.map(number, np.int32)


def _units(sheet: Sheet, kept: np.ndarray, options: ReadOptions, vocabulary: Vocabulary) -> np.ndarray:
    layout = sheet.layout
    in_heading = split_unit(layout.heading("price"))[1]
    told = canonical_unit(options.unit or "")
    otherwise = in_heading or unit_in_title(sheet.title) or (TOLD + told if told else "")
    otherwise = otherwise or (PRESUMED_QUINTAL if layout.is_modal else "")
    if "unit" not in layout.roles:
        return np.full(len(sheet), vocabulary.number(otherwise), np.int32)
    units = sheet.column("unit").map(
        lambda cell: vocabulary.number(canonical_unit(clean_name(cell)) or otherwise), np.int32
    )
    if in_heading and not same_heading(layout.heading("unit"), options.columns.get("unit", "")):
        complaint = f"contradicts the heading {layout.heading('price')!r}"
        refuse(sheet, "unit", kept & (units != vocabulary.number(in_heading)), complaint)
    return units


def check_days(sheet: Sheet, day: np.ndarray, used: np.ndarray, report: Report) -> np.ndarray:
    """Refuse the ``used`` rows whose date is garbled, and return those that are set aside as dated in the future."""
    refuse(sheet, "date", used & (day == dates.UNREADABLE), "is not a date that can be read, such as 2024-01-31")
    refuse(sheet, "date", used & (day == dates.TOO_EARLY), f"is before {limits.FIRST_YEAR}; the year may be mistyped")
    future = used & (day == dates.FUTURE)
    report.set_aside.add_rows("rows dated in the future", future, sheet.quote)
    return future


def refuse(sheet: Sheet, role: str, faulty: np.ndarray, complaint: str) -> None:
    if faulty.any():
        row, others = int(faulty.argmax()), int(faulty.sum()) - 1
        raise FedChronosError(
            f"{sheet.where(row)}: the {role} {str(sheet.column(role)[row])[:60]!r} {complaint}. "
            + (f"Correct it and {others:,} more like it" if others else "Correct it or remove the row")
        )
