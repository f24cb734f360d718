"""From one file's cells to the timed readings of each building."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fedchronos_common.data.reading import dates, limits
from fedchronos_common.data.reading.blanks import says_total
from fedchronos_common.data.reading.energy_units import KW, KWH, Unit, split_unit, unit_in_title, unit_named
from fedchronos_common.data.reading.meters import published
from fedchronos_common.data.reading.meters.figures import read_figures
from fedchronos_common.data.reading.meters.headings import says_ending
from fedchronos_common.data.reading.meters.stamps import DAY, HOUR, MINUTE, Timing, split_stamps
from fedchronos_common.data.reading.names import building_key
from fedchronos_common.data.reading.options import ReadOptions
from fedchronos_common.data.reading.report import Report
from fedchronos_common.data.reading.rows import Vocabulary, check_days, clean_name, read_names, refuse
from fedchronos_common.data.reading.sheet import Sheet
from fedchronos_common.data.tables import unescape_formula
from fedchronos_common.errors import FedChronosError


@dataclass(frozen=True)
class Readings:
    """Those of one building in one sheet, in the order of its rows."""

    source: str
    site: str
    building: str
    times: np.ndarray
    values: np.ndarray  # in kW if ``is_power``, and else in kWh
    is_power: bool
    is_ending: bool  # whether a time is the end of its interval
    offsets: set[float]  # from UTC, in seconds, as far as the sheet gives them


def read_readings(sheets: list[Sheet], options: ReadOptions, report: Report) -> list[Readings]:
    """Read the sheets of one file, and empty their list: the cells take more memory than the hours made of them."""
    timings = [split_stamps(sheet) for sheet in sheets]
    order = dates.file_order([timing.dated for timing in timings], options.dates, report)
    readings: list[Readings] = []
    for sheet, timing in zip(sheets, timings, strict=True):
        readings += _read_sheet(replace(sheet, layout=timing.dated.layout), timing, order, options, report)
    limits.require_within(report.rows, limits.MAX_READINGS, "readings in all", sheets[0].name)
    sheets.clear()
    return readings


def _read_sheet(
    sheet: Sheet, timing: Timing, order: str | None, options: ReadOptions, report: Report
) -> Iterator[Readings]:
    _refuse_namesakes(sheet)
    columns = dict(read_figures(sheet))
    times = _times(sheet, dates.read_days(timing.dated, order), timing.clocks, columns, report)
    timed = times >= 0
    is_uci = published.is_uci(sheet.layout, times[timed])
    if is_uci:
        published.mend_uci(times, columns)
    is_ending = _is_ending(sheet, timing.clocks[timed], is_uci, options, report)
    asked = unit_named(options.unit or "")
    otherwise = unit_in_title(sheet.title) or asked or (KW if is_uci else None)
    count, units = 0, set()
    for position in sheet.layout.meters:
        heading, values = sheet.layout.headings[position], columns.pop(position)
        kept = timed & ~np.isnan(values)
        stated = split_unit(heading)[1] or _unit_under_heading(sheet, position) or otherwise
        report.dropped.add("columns with no readings", int(not kept.any()), [f"{sheet.name}: {heading}"])
        for site, building, unit, rows in _series(sheet, heading, kept, options, report):
            units.add(unit or stated)
            kilo, is_power = unit or stated or KWH
            offsets = set() if timing.offsets is None else set(pd.Series(timing.offsets[rows]).dropna().unique())
            own = times if len(rows) == len(times) else times[rows]
            yield Readings(sheet.name, site, building, own, values[rows] * kilo, is_power, is_ending, offsets)
            count += len(rows)
    if None in units and (np.diff(times[timed]) % HOUR).any():
        report.warnings.append(f"{sheet.name} states no unit, and is read as kWh. If it is power, give --unit kW")
    if asked and units and asked not in units:
        report.warnings.append(f"{sheet.name} states its own unit, so --unit does not apply to it")
    _describe(sheet, count, order, is_uci, is_ending, report)


def _building_in(heading: str) -> str:
    return clean_name(unescape_formula(split_unit(heading)[0]))


def _refuse_namesakes(sheet: Sheet) -> None:
    names = pd.Index([_building_in(sheet.layout.headings[position]) for position in sheet.layout.meters])
    if (repeated := names.map(building_key).duplicated()).any():
        raise FedChronosError(f"{sheet.name} has more than one column for {names[repeated][0]!r}. Rename or remove one")


def _times(
    sheet: Sheet, days: np.ndarray, clocks: np.ndarray, columns: dict[int, np.ndarray], report: Report
) -> np.ndarray:
    """Negative for a row that has no time."""
    has_reading = np.zeros(len(sheet), bool)
    for position, values in columns.items():
        has_reading |= np.isfinite(values)
        if (garbled := np.isinf(values) & (days >= 0)).any():
            row = int(garbled.argmax())
            raise FedChronosError(
                f"{sheet.where(row)}: the reading {str(sheet.figures[position][row])[:60]!r} under "
                f"{sheet.layout.headings[position]!r} is not a number. Correct it or leave the cell empty"
            )
    has_reading &= ~check_days(sheet, days, has_reading, report)
    is_dated = has_reading & (days >= 0)
    role = "time" if "time" in sheet.layout.roles else "date"
    refuse(
        sheet, role, is_dated & ((clocks < 0) | (clocks > DAY)), "has no time of day that can be read, such as 13:45"
    )
    timed = (days >= 0) & (clocks >= 0)
    if is_dated.any() and not timed.any():
        raise FedChronosError(
            f"{sheet.name} has dates with no time of day. Daily or monthly readings cannot be used: export hourly or "
            "finer ones. If the time has a column of its own, name it with --columns time=HEADING"
        )
    report.dropped.add_rows("rows with no date or time", has_reading & ~timed, sheet.quote)
    if "kwh" in sheet.layout.roles:
        report.dropped.add_rows("rows with no reading", timed & ~has_reading, sheet.quote)
    times = np.where(timed, days.astype(np.int64) * DAY + np.nan_to_num(clocks).astype(np.int64), -1)
    if (times[timed] % MINUTE).any() and np.median(np.diff(times[timed][:1000], prepend=0) ** 2.0) > 50**2:
        times[timed] = (times[timed] + MINUTE // 2) // MINUTE * MINUTE  # loggers stamp a few seconds early or late
    return times


def _is_ending(sheet: Sheet, clocks: np.ndarray, is_uci: bool, options: ReadOptions, report: Report) -> bool:
    if options.stamps:
        return options.stamps == "end"
    if is_uci or says_ending(sheet.layout) or ((clocks == DAY).any() and clocks.all()):
        return True
    # Only a warning: were the last row to decide, adding rows would change the hours before them.
    if len(clocks) > 2 and clocks[0] > 0 and clocks[-1] == 0 and clocks[0] == pd.unique(clocks)[1] - clocks[0]:
        report.warnings.append(
            f"{sheet.name} starts just after midnight and stops at midnight. "
            "If its times are the ends of their intervals, give --stamps end"
        )
    return False


def _unit_under_heading(sheet: Sheet, position: int) -> Unit | None:
    return unit_named(sheet.figures[position][0]) if len(sheet) else None


def _series(
    sheet: Sheet, heading: str, kept: np.ndarray, options: ReadOptions, report: Report
) -> Iterator[tuple[str, str, Unit | None, np.ndarray]]:
    """The site, building, unit (if a column gives it) and rows of each series in one column of readings."""
    roles, vocabulary = sheet.layout.roles, Vocabulary()
    if "kwh" not in roles:
        building = _building_in(heading)
        options = ReadOptions(building=building, site=options.site or published.genome_site(building))
    elif "building" not in roles and not clean_name(options.building):
        raise FedChronosError(
            f"{sheet.name} has no building column. Say which building it is about with --building NAME, "
            "or which column names it with --columns building=HEADING"
        )
    if not roles.keys() & {"site", "building", "unit"}:
        if kept.any():
            yield clean_name(options.site), clean_name(options.building), None, np.flatnonzero(kept)
        return
    sites, buildings = (read_names(sheet, role, options, vocabulary) for role in ("site", "building"))
    units = np.zeros(len(sheet), np.int32)
    if "unit" in roles:
        units = sheet.column("unit").map(lambda cell: vocabulary.number(clean_name(cell)), np.int32)
    names = vocabulary.names()
    if "unit" in roles:
        is_unknown = np.array([bool(name) and not unit_named(name) for name in names])
        refuse(sheet, "unit", kept & is_unknown[units], "is not kWh, Wh, MWh, kW, W or MW")
    if "building" in roles:
        is_total = np.array([says_total(name) for name in names])[buildings]
        report.dropped.add_rows("rows of totals or averages", kept & is_total, sheet.quote)
        report.dropped.add_rows("rows with no building", kept & (buildings == 0), sheet.quote)
        kept = kept & ~is_total & (buildings > 0)
    rows = np.flatnonzero(kept)
    series = ((sites.astype(np.int64) * len(names) + buildings) * len(names) + units)[rows]
    order = np.argsort(series, kind="stable")
    for own in np.split(rows[order], np.flatnonzero(np.diff(series[order])) + 1) if len(rows) else ():
        yield names[sites[own[0]]], names[buildings[own[0]]], unit_named(names[units[own[0]]]), own


def _describe(sheet: Sheet, count: int, order: str | None, is_uci: bool, is_ending: bool, report: Report) -> None:
    layout = sheet.layout
    columns = repr(layout.heading("kwh")) if "kwh" in layout.roles else f"{len(layout.meters):,} columns of buildings"
    notes = dates.ORDERS[order] + ", as UCI Electricity" * is_uci + ", stamped at the end of each interval" * is_ending
    report.files.append(f"{sheet.name}: {count:,}, from {columns}{notes}")
    report.rows += count
    if "kwh" not in layout.roles:
        used = {*layout.meters, *layout.roles.values()}
        unused = [f"{sheet.name}: {text}" for at, text in enumerate(layout.headings) if text and at not in used]
        report.dropped.add("columns that are not buildings", len(unused), unused)
