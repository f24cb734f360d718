"""A growing CSV file of data.gov.in's daily prices. The portal keeps only the current day."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from fedchronos_common.data.downloads.portal import Portal, Record
from fedchronos_common.data.reading.names import KEYS
from fedchronos_common.data.tables import unescape_formula, write_csv
from fedchronos_common.errors import FedChronosError

# The portal's own headings, by which the reader knows that the day comes first.
_LOT = ["State", "District", "Market", "Commodity", "Variety", "Grade", "Arrival_Date"]
_HEADINGS = [*_LOT, "Min_Price", "Max_Price", "Modal_Price"]
_ESSENTIAL = {"market", "commodity", "arrival_date", "modal_price"}


@dataclass(frozen=True)
class Appended:
    fetched: int
    new: int  # rows that the file did not have, corrections included
    total: int


def download_daily(portal: Portal, path: Path, filters: Mapping[str, str]) -> Appended:
    """Add today's prices to ``path``. ``filters`` may name a state, a market and a commodity."""
    if path.is_dir() or path.suffix.lower() not in ("", ".csv", ".txt"):
        raise FedChronosError(f"--out {path} must name a CSV file. `fedchronos prepare` makes other formats of it")
    _stored(path, rows=1)  # refuse a wrong file before fetching anything
    fetched: list[list[str]] = []
    try:
        with tqdm(desc="Fetching", unit="record", delay=2, leave=False) as progress:
            for records, total in portal.pages(filters):
                fetched += [_row(record) for record in records if _matches(record, filters)]
                progress.total = total
                progress.update(len(records))
    except FedChronosError as error:
        if not fetched:
            raise
        # Tomorrow these prices will be gone from the portal.
        kept = _append(path, fetched).fetched
        raise FedChronosError(f"{error}. The {kept:,} rows that arrived are in {path}; run it again") from None
    if not fetched:
        asked = "".join(f" for {role} {name!r}" for role, name in filters.items())
        hint = "Check the spelling against the portal's, or try later" if filters else "Try later"
        raise FedChronosError(f"data.gov.in has no prices today{asked}. {hint}")
    return _append(path, fetched)


def _matches(record: Record, filters: Mapping[str, str]) -> bool:
    """The portal matches single words: asked for Onion, it also sends Onion Green."""
    if missing := sorted(_ESSENTIAL - record.keys()):
        raise FedChronosError(f"data.gov.in sent records without {', '.join(missing)}; its format may have changed")
    return all(KEYS[role](str(record.get(role))) == KEYS[role](name) for role, name in filters.items())


def _row(record: Record) -> list[str]:
    return ["" if (cell := record.get(heading.lower())) is None else str(cell) for heading in _HEADINGS]


def _stored(path: Path, rows: int | None = None) -> pd.DataFrame:
    if not path.exists() or path.stat().st_size == 0:
        return pd.DataFrame(columns=_HEADINGS, dtype=str)
    try:
        stored = pd.read_csv(path, dtype=str, keep_default_na=False, nrows=rows, compression=None)
    except ValueError:
        stored = pd.DataFrame()
    if list(stored.columns) != _HEADINGS or not isinstance(stored.index, pd.RangeIndex):
        raise FedChronosError(f"{path} is not a file that this download wrote, so it is left alone. Choose another")
    return stored.apply(lambda column: column.map({cell: unescape_formula(cell) for cell in column.unique()}))


def _append(path: Path, rows: list[list[str]]) -> Appended:
    """A lot that the portal reports again replaces the stored one, which takes in its corrections."""
    fresh = pd.DataFrame(rows, columns=_HEADINGS).drop_duplicates()
    stored = _stored(path)
    same_days = stored[stored.Arrival_Date.isin(fresh.Arrival_Date)]
    new = len(fresh) - len(fresh.merge(same_days.drop_duplicates()))
    if not new:
        return Appended(len(fresh), 0, len(stored))
    replaced = same_days.index[same_days.set_index(_LOT).index.isin(fresh.set_index(_LOT).index)]
    combined = pd.concat([stored.drop(replaced), fresh])
    write_csv(combined, path)
    return Appended(len(fresh), new, len(combined))
