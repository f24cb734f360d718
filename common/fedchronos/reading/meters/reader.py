"""Sheets of meter data in, hourly loads out."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.reading import limits
from fedchronos.reading.headings import require_mapped
from fedchronos.reading.meters.hours import hourly
from fedchronos.reading.meters.intervals import Intervals, daily_steps, intervals_of
from fedchronos.reading.meters.rows import Readings, read_file
from fedchronos.reading.meters.units import unit_named
from fedchronos.reading.options import ReadOptions
from fedchronos.reading.report import Report
from fedchronos.reading.sheet import Sheet

Series = tuple[str, str]  # site and building


def hourly_loads(files: Iterable[list[Sheet]], options: ReadOptions, report: Report) -> pd.DataFrame:
    if options.unit and not unit_named(options.unit):
        raise FedChronosError(f"--unit of meter data must be kWh, Wh, MWh, kW, W or MW, not {options.unit!r}")
    parts: dict[Series, list[Intervals]] = {}
    layouts = []
    for sheets in files:
        layouts += [sheet.layout for sheet in sheets]
        _add_file(list(read_file(sheets, options, report)), parts, report)
        limits.require_within(report.rows, limits.MAX_READINGS, "readings in all", sheets[0].name)
    require_mapped(options.columns, layouts)
    hours = {series: hourly(series[1], parts.pop(series), report) for series in sorted(parts)}
    hours = {series: own for series, own in hours.items() if len(own[0])}
    if not hours:
        where = ", ".join(line.rpartition(": ")[0] for line in report.files[:3])
        raise FedChronosError("\n".join([f"there are no hours of meter data in {where}", *report.dropped.lines()]))
    for at, role in enumerate(("site", "building")):
        if (name := getattr(options, role)) and name.strip() not in {series[at] for series in hours}:
            report.warnings.append(f"--{role} applies only to files that name no {role}. To select, use --{role}s")
    return _table(hours, report)


def _add_file(file: list[Readings], parts: dict[Series, list[Intervals]], report: Report) -> None:
    shown = (daily_steps(np.unique(readings.times), readings.is_ending) for readings in file)
    usual_step = next((int(steps[0]) for steps in shown if steps is not None), None)
    for readings in file:
        own = parts.setdefault((readings.site, readings.building), [])
        own.append(intervals_of(readings, usual_step or (int(own[-1].steps[-1]) if own else None), report))


def _table(hours: dict[Series, tuple[np.ndarray, np.ndarray]], report: Report) -> pd.DataFrame:
    lengths = [len(starts) for starts, _ in hours.values()]
    sites, buildings = zip(*hours, strict=True)
    starts, kwh = map(np.concatenate, zip(*hours.values(), strict=True))
    timestamps = (starts * 1_000_000).view("datetime64[us]")
    first, last = (f"{pd.Timestamp(moment):%Y-%m-%d %H:%M}" for moment in (timestamps.min(), timestamps.max()))
    report.doubts.add("buildings with negative readings, kept as export", *_among(hours, lambda kwh: kwh.min() < 0))
    report.doubts.add("buildings whose readings are all zero", *_among(hours, lambda kwh: not kwh.any()))
    named = len(set(sites) - {""})
    at_sites = f" at {named:,} site{'s' * (named != 1)}" if named else ""
    report.summary = f"{len(hours):,} building{'s' * (len(hours) != 1)}{at_sites}, {first} to {last}, in kWh per hour"
    names = {"site": pd.Index(sites).repeat(lengths), "building": pd.Index(buildings).repeat(lengths)}
    return pd.DataFrame(names | {"timestamp": timestamps, "kwh": kwh}, copy=False)


def _among(
    hours: dict[Series, tuple[np.ndarray, np.ndarray]], test: Callable[[np.ndarray], bool]
) -> tuple[int, list[str]]:
    buildings = [building for (_, building), (_, kwh) in hours.items() if test(kwh)]
    return len(buildings), buildings
