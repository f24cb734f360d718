"""What every reader does with a sheet's rows: clean their names, and refuse those that are garbled."""

import re
import unicodedata
from typing import Any

import numpy as np

from fedchronos_common.data.reading import dates, limits
from fedchronos_common.data.reading.blanks import is_blank
from fedchronos_common.data.reading.options import ReadOptions
from fedchronos_common.data.reading.report import Report
from fedchronos_common.data.reading.sheet import Sheet
from fedchronos_common.data.tables import unescape_formula
from fedchronos_common.errors import FedChronosError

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


def clean_name(cell: Any) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)  # a workbook stores a market numbered 12 as 12.0
    text = _BREAKS.sub(" ", unicodedata.normalize("NFC", str(cell)[: 10 * limits.MAX_NAME_LENGTH]))
    return text.strip(" \u200b\ufeff")


def read_names(sheet: Sheet, role: str, options: ReadOptions, vocabulary: Vocabulary) -> np.ndarray:
    supplied = clean_name(vars(options).get(role))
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
