"""Units of energy and power: how they are written, and how they convert."""

import re
from typing import NamedTuple

_UNIT = re.compile(
    r"[\s_,:-]*[(\[]?(?:\bin\s+)?(?<![^\W_])(?<!/)(?<!per )"
    # The short symbols are also parts of names, as in "MW Hall", "WH 2" and "Block W".
    r"(kwh?|mwh|(?:mw|(?-i:[Ww]h))(?=\W*$)|(?<=[(\[])(?:mw|wh?)(?=[)\]/])|(?:^|(?<=\bin ))wh?$|(?<=_)(?-i:w)$)"
    r"(?![^\W_])",
    re.IGNORECASE | re.MULTILINE,
)
_AFTER_UNIT = re.compile(r"^(?:\s*/\s*\w+)?\s*[)\]]?")  # as in "(kWh/hh)"
_KILO = {"k": 1.0, "m": 1000.0, "w": 0.001}


class Unit(NamedTuple):
    kilo: float  # how many kWh or kW one of it is
    is_power: bool


KWH, KW = Unit(1.0, False), Unit(1.0, True)


def split_unit(text: str) -> tuple[str, Unit | None]:
    """ "Library (kW)" is the library, in kW."""
    found = _UNIT.search(text)
    if not found:
        return text, None
    symbol = found[1].lower()
    rest = text[: found.start()] + _AFTER_UNIT.sub("", text[found.end() :])
    return rest.strip(" _-:"), Unit(_KILO[symbol[0]], not symbol.endswith("h"))


def unit_named(cell: object) -> Unit | None:
    """The unit of a cell that holds nothing else."""
    rest, unit = split_unit(str(cell).strip())
    return None if rest else unit


def unit_in_title(title: str) -> Unit | None:
    """A figure before a unit, as in "Peak: 80 kW", is a fact about the building and not the table's unit."""
    units = {unit_named(found[1]) for found in _UNIT.finditer(title) if not title[: found.start()][-1:].isdigit()}
    return units.pop() if len(units) == 1 else None
