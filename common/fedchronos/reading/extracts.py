"""Reading in two steps, for a site's store: each file to its rows, once, and then the rows of many files to a table.

An extract is a frame with a row for each price or meter reading of a file, and all that is needed to merge it with
others. Stores keep extracts, so later releases must go on reading these columns.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.kinds import LOADS, kind_of
from fedchronos.reading.daily import Origin, daily_prices
from fedchronos.reading.meters.reader import hourly_loads
from fedchronos.reading.meters.rows import Readings, read_readings
from fedchronos.reading.options import ReadOptions
from fedchronos.reading.reader import price_rows
from fedchronos.reading.report import Report
from fedchronos.reading.rows import NAME_ROLES, Vocabulary
from fedchronos.reading.sheet import Sheet

_NAMES = [*NAME_ROLES, "unit"]


def extract(files: list[list[Sheet]], options: ReadOptions, report: Report) -> pd.DataFrame:
    """Read the sheets of one file, or of each file of one archive."""
    if files[0][0].layout.kind is LOADS:
        return _load_extract(files, options, report)
    rows, names, origins = price_rows(files, options, report)
    sheets = pd.DataFrame(origins).rename(columns={"name": "source"}).take(rows["sheet"]).reset_index(drop=True)
    texts = {role: pd.Series(names[rows[role]], dtype=str) for role in _NAMES}
    dates = rows["day"].to_numpy().astype("datetime64[D]").astype("datetime64[us]")
    return rows.drop(columns="day").assign(**texts, date=dates).join(sheets)


def _load_extract(files: list[list[Sheet]], options: ReadOptions, report: Report) -> pd.DataFrame:
    name = files[0][0].name
    readings = [each for sheets in files for each in read_readings(sheets, options, report)]
    if not readings:
        raise FedChronosError("\n".join([f"there are no hours of meter data in {name}", *report.losses()]))
    parts = [
        pd.DataFrame(
            {
                "part": number,
                "source": each.source,
                "site": each.site,
                "building": each.building,
                "timestamp": each.times.astype("datetime64[s]").astype("datetime64[us]"),
                "kwh": each.values,
                "is_power": each.is_power,
                "is_ending": each.is_ending,
                "least_offset": min(each.offsets, default=np.nan),
                "most_offset": max(each.offsets, default=np.nan),
            }
        )
        for number, each in enumerate(readings)
    ]
    return pd.concat(parts, ignore_index=True)


def merged(extracts: Sequence[pd.DataFrame], report: Report) -> pd.DataFrame:
    """Return the table that reading their files together would give. A later extract corrects an earlier."""
    if kind_of(extracts[0]) is LOADS:
        return hourly_loads(([_readings(part) for _, part in one.groupby("part")] for one in extracts), report)
    rows, vocabulary = pd.concat(extracts, ignore_index=True), Vocabulary()
    file = np.arange(len(extracts)).repeat([len(one) for one in extracts])
    rows["sheet"] = rows.groupby([file, "sheet"]).ngroup()
    sheets = rows.drop_duplicates("sheet").sort_values("sheet")
    origins = list(map(Origin, sheets["source"], sheets["is_unnamed_tab"]))
    for role in _NAMES:
        codes, names = pd.factorize(rows[role])
        rows[role] = np.array([vocabulary.number(name) for name in names])[codes]
    rows["day"] = rows["date"].to_numpy().astype("datetime64[D]").astype(np.int32)
    return daily_prices(rows[[*_NAMES, "day", "price", "row", "sheet"]], vocabulary.names(), origins, report)


def _readings(part: pd.DataFrame) -> Readings:
    first, times = part.iloc[0], part["timestamp"].to_numpy().astype("datetime64[s]").astype(np.int64)
    return Readings(
        source=first["source"],
        site=first["site"],
        building=first["building"],
        times=times,
        values=part["kwh"].to_numpy(),
        is_power=bool(first["is_power"]),
        is_ending=bool(first["is_ending"]),
        offsets=set(first[["least_offset", "most_offset"]].dropna()),
    )
