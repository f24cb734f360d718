"""Files in, daily prices or hourly loads out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from tqdm import tqdm

from fedchronos.errors import FedChronosError
from fedchronos.kinds import LOADS, PRICES, Kind
from fedchronos.reading import limits
from fedchronos.reading.daily import Origin, daily_prices
from fedchronos.reading.dates import ORDERS, file_order
from fedchronos.reading.formats import read_files
from fedchronos.reading.headings import Layout, require_mapped
from fedchronos.reading.meters.reader import hourly_loads
from fedchronos.reading.meters.rows import read_readings
from fedchronos.reading.names import KEYS, building_key
from fedchronos.reading.options import CONTENTS, ReadOptions
from fedchronos.reading.records import read_frame
from fedchronos.reading.report import Report
from fedchronos.reading.rows import Vocabulary, read_rows
from fedchronos.reading.sheet import Sheet
from fedchronos.reading.sources import content_of, price_files

Source: TypeAlias = Path | str | pd.DataFrame

_DEFAULTS = ReadOptions()
_SLOW_BYTES = 100_000_000


@dataclass(frozen=True)
class Reading:
    prices: pd.DataFrame  # state, market, commodity, date, price, unit: one row per reported day, sorted
    report: Report


def read_prices(sources: Sequence[Source], options: ReadOptions = _DEFAULTS) -> Reading:
    """Read files, folders and data frames. Where two report the same day, variety and grade, the later one holds."""
    report = Report()
    files = _all_of(PRICES, _files(sources, options, report), options, "Only prices can be used here")
    return Reading(_prices(files, options, report), report)


def read_series(sources: Sequence[Source], options: ReadOptions = _DEFAULTS) -> tuple[pd.DataFrame, Report]:
    """Read prices as ``read_prices`` does, or meter data as site, building, timestamp and kwh: whichever is there."""
    report = Report()
    files = _files(sources, options, report)
    first = list(islice(files, 1))
    kind = first[0][0].layout.kind if first else PRICES
    remedy = f"{first[0][0].name if first else ''} holds {CONTENTS[kind.name]}, and the two cannot be read together"
    files = _all_of(kind, chain(_emptying(first), files), options, remedy)
    return (_loads if kind is LOADS else _prices)(files, options, report), report


def _emptying(files: list[list[Sheet]]) -> Iterator[list[Sheet]]:
    """Lets go of each file, so that its cells do not stay in memory."""
    while files:
        yield files.pop()


def _all_of(kind: Kind, files: Iterable[list[Sheet]], options: ReadOptions, remedy: str) -> Iterator[list[Sheet]]:
    for sheets in files:
        for sheet in sheets:
            if sheet.layout.kind is not kind:
                raise FedChronosError(f"{sheet.name} holds {CONTENTS[sheet.layout.kind.name]}. {remedy}")
        options.require_fit(kind)
        yield sheets


def price_rows(
    files: Iterable[list[Sheet]], options: ReadOptions, report: Report
) -> tuple[pd.DataFrame, np.ndarray, list[Origin]]:
    """Return the rows of all sheets, the names that their numbers stand for, and where each sheet is from."""
    vocabulary = Vocabulary()
    parts: list[dict[str, np.ndarray]] = []
    origins = []
    for sheets in files:
        limits.require_within(report.rows + sum(map(len, sheets)), limits.MAX_ROWS, "rows in all", sheets[0].name)
        order = file_order(sheets, options.dates, report)
        for sheet in sheets:
            rows = read_rows(sheet, order, options, vocabulary, report)
            count = len(rows["price"])
            parts.append(rows | {"sheet": np.full(count, len(parts), np.int32)})
            is_named = {"market", "commodity"} <= sheet.layout.roles.keys()
            origins.append(Origin(sheet.name, is_unnamed_tab=len(sheets) > 1 and not is_named))
            report.rows += count
            report.files.append(f"{sheet.name}: {count:,}, from {sheet.layout.heading('price')!r}{ORDERS[order]}")
    if not report.rows:
        where = ", ".join(origin.name for origin in origins[:3]) or "the files given"
        raise FedChronosError("\n".join([f"there are no prices in {where}", *report.losses()]))
    return _joined(parts), vocabulary.names(), origins


def _prices(files: Iterable[list[Sheet]], options: ReadOptions, report: Report) -> pd.DataFrame:
    layouts: list[Layout] = []
    prices = daily_prices(*price_rows(_noting(files, layouts), options, report), report)
    check_options_applied(options, layouts, prices, report)
    return prices


def _loads(files: Iterable[list[Sheet]], options: ReadOptions, report: Report) -> pd.DataFrame:
    layouts: list[Layout] = []
    report.rows_are = "meter readings"
    loads = hourly_loads((read_readings(sheets, options, report) for sheets in _noting(files, layouts)), report)
    check_options_applied(options, layouts, loads, report)
    return loads


def _noting(files: Iterable[list[Sheet]], layouts: list[Layout]) -> Iterator[list[Sheet]]:
    for sheets in files:
        layouts += [sheet.layout for sheet in sheets]
        yield sheets


def _files(sources: Sequence[Source], options: ReadOptions, report: Report) -> Iterator[list[Sheet]]:
    """The sheets of each file in turn."""
    warn = report.warnings.append
    files: list[Path | pd.DataFrame] = []
    for source in [sources] if isinstance(sources, Source) else sources:
        files += [source] if isinstance(source, pd.DataFrame) else price_files(Path(source), warn)
    limits.require_within(len(files), limits.MAX_FILES, "files", "the files given")
    is_slow = sum(file.stat().st_size for file in files if isinstance(file, Path)) > _SLOW_BYTES
    with tqdm(files, desc="Reading", unit="file", delay=0 if is_slow else 3, leave=False) as progress:
        for number, file in enumerate(progress, 1):
            if isinstance(file, pd.DataFrame):
                yield [read_frame(f"data frame {number}", file, options.columns)]
            else:
                yield from read_files(str(file), content_of(file), options, warn)


def _joined(parts: list[dict[str, np.ndarray]]) -> pd.DataFrame:
    """Empties ``parts`` column by column, so that the rows are never in memory twice."""
    return pd.DataFrame({key: np.concatenate([part.pop(key) for part in parts]) for key in list(parts[0])}, copy=False)


def check_options_applied(options: ReadOptions, layouts: list[Layout], rows: pd.DataFrame, report: Report) -> None:
    require_mapped(options.columns, layouts)
    for role, plural in (("market", "markets"), ("commodity", "commodities"), ("state", "states")):
        name, key = getattr(options, role), KEYS[role]
        is_idle = name and all(role in layout.roles for layout in layouts)
        if is_idle and {key(other) for other in rows[role].unique()} != {key(name)}:
            report.warnings.append(f"--{role} applies only to files that name no {role}. To select, use --{plural}")
    for role in ("site", "building"):
        if (name := getattr(options, role)) and building_key(name) not in map(building_key, rows[role].unique()):
            raise FedChronosError(
                f"--{role} applies only to files that name no {role}. To select, use --{role}s"
                + "; to read one column as that building, give --columns kwh=HEADING" * (role == "building")
            )
