"""From one sheet's cells to rows of names, a day and a price."""

from dataclasses import replace

import numpy as np

from fedchronos_common.data.reading import dates, numbers
from fedchronos_common.data.reading.blanks import blank_throughout, fill_as_above, summary_rows
from fedchronos_common.data.reading.headings import same_heading
from fedchronos_common.data.reading.options import ReadOptions
from fedchronos_common.data.reading.prices.headings import is_modal
from fedchronos_common.data.reading.report import Report
from fedchronos_common.data.reading.rows import Vocabulary, check_days, clean_name, read_names, refuse
from fedchronos_common.data.reading.sheet import Sheet
from fedchronos_common.data.reading.units import canonical_unit, split_unit, unit_in_title
from fedchronos_common.errors import FedChronosError

NAME_ROLES = ("state", "district", "market", "commodity", "variety", "grade")
# Until a series' units are compared, those that no file states are marked: a modal price with none is presumed to be
# Agmarknet's, per quintal, and one from --unit begins with TOLD.
PRESUMED_QUINTAL, TOLD = "presumed", "told "


def read_rows(
    sheet: Sheet, order: str | None, options: ReadOptions, vocabulary: Vocabulary, report: Report
) -> dict[str, np.ndarray]:
    """The sheet's rows that give a price: an array each for NAME_ROLES, unit, day, price and row (its number)."""
    for role in ("market", "commodity"):
        if role not in sheet.layout.roles and not clean_name(vars(options)[role]):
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


def _units(sheet: Sheet, kept: np.ndarray, options: ReadOptions, vocabulary: Vocabulary) -> np.ndarray:
    layout = sheet.layout
    in_heading = split_unit(layout.heading("price"))[1]
    told = canonical_unit(options.unit or "")
    otherwise = in_heading or unit_in_title(sheet.title) or (TOLD + told if told else "")
    otherwise = otherwise or (PRESUMED_QUINTAL if is_modal(layout) else "")
    if "unit" not in layout.roles:
        return np.full(len(sheet), vocabulary.number(otherwise), np.int32)
    units = sheet.column("unit").map(
        lambda cell: vocabulary.number(canonical_unit(clean_name(cell)) or otherwise), np.int32
    )
    if in_heading and not same_heading(layout.heading("unit"), options.columns.get("unit", "")):
        complaint = f"contradicts the heading {layout.heading('price')!r}"
        refuse(sheet, "unit", kept & (units != vocabulary.number(in_heading)), complaint)
    return units
