"""Whether a row holds the headings of meter data, and which column is which."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from fedchronos_common.data.reading.blanks import is_blank, says_total
from fedchronos_common.data.reading.energy_units import split_unit, unit_named
from fedchronos_common.data.reading.headings import Layout, heading_keys, matching, only_candidate
from fedchronos_common.data.reading.meters.stamps import is_stamp, split_stamp
from fedchronos_common.data.reading.names import name_key
from fedchronos_common.errors import FedChronosError

_STARTS = "interval start, period start, start datetime, start timestamp, start time, start, from, hour beginning"
_ENDS = "interval end, interval ending, period end, period ending, end datetime, end time, end, to, hour ending, he"
_DAYS = "date, start date, reading date, read date, day, datum"
_KEYS = heading_keys(
    {
        "timestamp": f"timestamp, datetime, date/time, date and time, local time, tstp, "
        f"{_DAYS}, {_STARTS}, time, {_ENDS}",
        "time": f"time, time of day, {_STARTS}, {_ENDS}, hour, interval, uhrzeit, zeit",
        "building": "building, building name, building id, meter name, meter id, meter, meter number, mpan, lclid, "
        "household, household id, customer, customer id, client, client id, facility, property, unique id, item id",
        "site": "site, site name, site id, campus",
        "unit": "unit, units, uom, unit of measure",
        "kwh": "energy, consumption, energy consumption, electricity, electricity consumption, usage, energy use, "
        "import, load, demand, power, meter reading, reading, value",
    }
)
_ENDING = re.compile(r"(?<![a-z])end(s|ing)?(?![a-z])|^(to|he)$", re.IGNORECASE)
_NO_READING = re.compile(r"\W*(n/?a|nan|null|none|missing|no data|error)?\W*|#.*", re.IGNORECASE)
_NOT_A_BUILDING = re.compile(
    r"|#|unnamed: \d+|index|__index_level_\d+__|s?r?l? ?no\.?|row|year|month|week|weekday|day ?of ?week|minute|holiday"
    r"|notes?|comments?|remarks?|status|quality|sum|(cost|tariff|humidity|(air|outdoor|outside)? ?temp(erature)?)\b.*",
    re.IGNORECASE,
)


def meter_layout(
    name: str, headings: list[str], below: list[Sequence[Any]], mapping: Mapping[str, str]
) -> Layout | None:
    """``below`` holds the first rows under the headings, which tell a column of times whatever it is called."""

    def cells(position: int) -> list[Any]:
        return [row[position] for row in below if position < len(row)]

    def is_numeric(position: int) -> bool:
        return any(map(_is_number, cells(position)))

    if not any(headings) or len(headings) < 2 or any(map(_is_moment, headings[:3])):
        return None
    below = [row for row in below if not all(is_blank(cell) or unit_named(cell) for cell in row)]
    at_time = _time_column(headings, below, mapping)
    if at_time is None:
        return None
    roles = {"date": at_time}
    rest = [heading if at != at_time else "" for at, heading in enumerate(headings)]
    for role in ("time", "building", "site", "unit"):
        if candidates := matching(rest, role, _KEYS, mapping):
            roles[role] = only_candidate(name, headings, role, candidates)
    others = [at for at in range(len(headings)) if at not in roles.values() and not any(map(is_stamp, cells(at)))]
    if candidates := _energy_columns(headings, others, mapping, is_long="building" in roles):
        roles["kwh"] = only_candidate(name, headings, "kwh", candidates)
        return Layout(headings, roles, (roles["kwh"],))
    is_timed = "time" in roles or any(map(is_stamp, cells(at_time))) or name_key(headings[at_time]) == "timestamp"
    if not is_timed or "building" in roles:
        return None
    for role in {"site", "unit"}.intersection(roles).difference(mapping):
        if is_numeric(roles[role]):  # a building that is called Campus
            others.append(roles.pop(role))
    buildings = tuple(at for at in sorted(others) if _names_a_building(headings[at]))
    figures = [at for at in buildings if not any(map(_is_label, cells(at)))]
    if len(figures) == 1 < len(buildings):  # a long table, whose other columns have unknown headings
        return Layout(headings, roles | {"kwh": figures[0]}, (figures[0],))
    for at in others:
        if buildings and at > at_time and not headings[at] and is_numeric(at):
            raise FedChronosError(f"{name}: column {at + 1} has figures and no heading. Name its building or remove it")
    return Layout(headings, roles, buildings) if buildings else None


def refuse_incomplete(name: str, headings: list[str], mapping: Mapping[str, str]) -> None:
    """For headings that gave no layout: if they speak of meters, the remedy for prices would mislead."""
    if names_energy(headings, mapping) or matching(headings, "building", _KEYS, mapping):
        raise FedChronosError(
            f"{name}: meter data needs a column of hourly or finer times and one of readings, and its headings are: "
            f"{', '.join([*filter(None, headings)][:12])}. Daily or monthly readings cannot be used. "
            "If the columns have other names, give --columns timestamp=HEADING kwh=HEADING"
        )


def names_energy(headings: list[str], mapping: Mapping[str, str]) -> bool:
    return "kwh" in mapping or any(split_unit(heading)[1] for heading in headings)


def _time_column(headings: list[str], below: list[Sequence[Any]], mapping: Mapping[str, str]) -> int | None:
    """Title rows such as "From, 2024-01-01 00:00" have times too, but no readings right under them."""
    named = matching(headings, "timestamp", _KEYS, mapping)
    if not below:
        return next(iter(named), None)
    columns = list(zip_longest(*below, fillvalue=""))
    has_figure = any(map(_is_number, below[0]))
    for at in named:
        dated = [split_stamp(cell).is_dated for cell in columns[at]] if at < len(columns) else [False]
        if dated[0] or (has_figure and any(dated)):
            return at
    if not has_figure and sum(not is_blank(cell) for cell in below[0]) > 1:
        return None
    timed = (at for at, cells in enumerate(columns[: len(headings)]) if any(map(is_stamp, cells)))
    return next((at for at in timed if all(map(_is_moment, columns[at][:2]))), None)


def says_ending(layout: Layout) -> bool:
    return any(_ENDING.search(layout.heading(role)) for role in ("date", "time") if role in layout.roles)


def _is_number(cell: Any) -> bool:
    return not is_blank(cell) and re.fullmatch(r"[-+]?[\d.,'\s]*\d(e[-+]?\d+)?", str(cell).strip(), re.I) is not None


def _is_label(cell: Any) -> bool:
    return isinstance(cell, str) and not _is_number(cell) and not _NO_READING.fullmatch(cell)


def _is_moment(cell: Any) -> bool:
    return not _is_number(cell) and split_stamp(cell).is_dated


def _names_a_building(heading: str) -> bool:
    name = split_unit(heading)[0]
    is_time = name_key(name) in _KEYS["timestamp"] or name_key(name) in _KEYS["time"]
    return not (is_time or says_total(name) or _NOT_A_BUILDING.fullmatch(name))


def _energy_columns(headings: list[str], others: list[int], mapping: Mapping[str, str], is_long: bool) -> list[int]:
    """The best candidates for the one column of readings: energy before power, and that before no unit."""
    if "kwh" in mapping and (mapped := matching(headings, "kwh", {"kwh": []}, mapping)):
        return mapped
    ranks = {}
    for at in others:
        what, unit = split_unit(headings[at])
        is_known = name_key(what) in _KEYS["kwh"] or bool(unit and not what)
        if is_known or (is_long and unit):
            ranks[at] = (not unit, bool(unit and unit.is_power), not is_known)
    return [at for at, rank in ranks.items() if rank == min(ranks.values())]
