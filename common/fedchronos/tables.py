"""CSV outputs that spreadsheets open safely."""

import csv
import io
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fedchronos.kinds import LOADS
from fedchronos.storage import replacing

# Apostrophes already in front are matched too, so that escaping can always be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(frame: pd.DataFrame, path: Path | str) -> None:
    """Write ``frame`` whole or not at all: no index, missing values empty.

    Dates are YYYY-MM-DD, or all YYYY-MM-DD HH:MM in a table with a ``timestamp`` column.
    """
    time_format = "%Y-%m-%d %H:%M" if LOADS.time in frame.columns else "%Y-%m-%d"
    names = [escape_formula(str(name)) for name in frame.columns]
    table = pa.table([_cells(column, time_format) for _, column in frame.items()], names=names)
    header = io.StringIO()  # pyarrow would put quotes round every column name
    csv.writer(header, lineterminator="\n").writerow(names)
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        file.write(header.getvalue().encode())
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _cells(column: pd.Series, time_format: str) -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column, from_pandas=True)
    codes, distinct = pd.factorize(column)
    if isinstance(distinct, pd.DatetimeIndex):
        texts = list(distinct.strftime(time_format))
    else:
        texts = [escape_formula(value) if isinstance(value, str) else str(value) for value in distinct]
    return pa.array(texts, pa.large_string()).take(pa.array(codes, mask=codes < 0))
