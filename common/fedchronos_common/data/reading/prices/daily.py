"""From the rows of all files to one price per series and day."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedchronos_common.data.reading.prices.conversion import unify_units
from fedchronos_common.data.reading.prices.identity import SERIES, merge_copies, split_districts, unify_spellings
from fedchronos_common.data.reading.prices.overlaps import superseded
from fedchronos_common.data.reading.prices.quality import review
from fedchronos_common.data.reading.report import Report
from fedchronos_common.data.reading.strays import without_strays
from fedchronos_common.data.schema import Schema
from fedchronos_common.errors import FedChronosError

_LABEL = ["state", "district", "market", "commodity", "unit"]
_DAY_BITS = 20  # a series and a day make one integer, which sorts fast


@dataclass(frozen=True)
class Origin:
    name: str
    # A tab that names no market or commodity may be about another one than its neighbour, so it corrects nothing.
    is_unnamed_tab: bool


def daily_prices(
    rows: pd.DataFrame, names: np.ndarray, origins: Sequence[Origin], schema: Schema, report: Report
) -> pd.DataFrame:
    """``rows`` are as ``read_rows`` gives them, with the ``sheet`` of each; ``names`` spells their numbers."""
    rows, labels = _label(rows, names, origins)
    labels = split_districts(unify_spellings(labels, report), rows, report)
    labels, rows = merge_copies(labels, rows, report)
    labels = unify_units(labels, rows, report)

    label = rows.label.to_numpy()
    slots = labels.groupby(SERIES).ngroup().to_numpy()[label] << _DAY_BITS | rows.day.to_numpy()
    order = np.argsort(slots, kind="stable")
    rows = rows.assign(price=rows.price * labels.factor.to_numpy()[label]).take(order).reset_index(drop=True)
    slots = slots[order]
    if len(origins) > 1:
        current = _current(rows, _starts(slots), labels, names, origins, report)
        rows, slots = rows[current], slots[current]

    starts = _starts(slots)
    sizes = np.diff(starts, append=len(rows))
    report.merged.add("rows averaged with other varieties or lots of their day", int(sizes[sizes > 1].sum()), ())
    label = rows.label.to_numpy()[starts]
    text = {column: labels[column].astype(str).array.take(label) for column in (*SERIES, "unit")}
    figures = {
        "date": rows.day.to_numpy()[starts].astype("datetime64[D]").astype("datetime64[us]"),
        "price": np.add.reduceat(rows.price.to_numpy(), starts) / sizes,
    }
    prices = pd.DataFrame(text | figures, copy=False)[[*SERIES, "date", "price", "unit"]]
    prices = without_strays(prices, schema, report)
    review(prices, (slots[starts] >> _DAY_BITS)[prices.index], report)
    return prices.reset_index(drop=True)


def _label(rows: pd.DataFrame, names: np.ndarray, origins: Sequence[Origin]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Move the names into a small table of their distinct combinations, which each row points into."""
    combined = np.zeros(len(rows), np.int64)
    for role in _LABEL:
        if (int(combined.max()) + 1) * len(names) >= 2**63:
            combined = pd.factorize(combined)[0]
        combined = combined * len(names) + rows[role].to_numpy()
    label, distinct = pd.factorize(combined)
    example = np.zeros(len(distinct), np.int64)
    example[label] = np.arange(len(rows))
    first_day = rows.day.to_numpy()[example]
    np.minimum.at(first_day, label, rows.day.to_numpy())
    labels = pd.DataFrame({role: names[rows[role].to_numpy()[example]] for role in _LABEL}).assign(
        rows=np.bincount(label),
        first_day=first_day,
        source=[origins[sheet].name for sheet in rows.sheet.to_numpy()[example]],
    )
    return rows.drop(columns=_LABEL).assign(label=label), labels


def _starts(slots: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(slots, prepend=-1))


def _current(
    rows: pd.DataFrame,
    starts: np.ndarray,
    labels: pd.DataFrame,
    names: np.ndarray,
    origins: Sequence[Origin],
    report: Report,
) -> np.ndarray:
    def describe(index: int) -> str:
        label = labels.loc[rows.label[index]]
        where = f"{origins[rows.sheet[index]].name}, row {rows.row[index]}"
        day = np.datetime64(int(rows.day[index]), "D")
        return f"{where}: {label.market} | {label.commodity} | {day} | {rows.price[index]:g}"

    replaced, corrected = superseded(rows, starts, names, describe, report)
    sheet = rows.sheet.to_numpy()
    latest = np.repeat(np.maximum.reduceat(sheet, starts), np.diff(starts, append=len(rows)))
    unnamed = np.array([origin.is_unnamed_tab for origin in origins])
    if (clash := corrected & unnamed[sheet] & unnamed[latest]).any():
        index = int(clash.argmax())
        raise FedChronosError(
            f"{describe(index)}, but {origins[latest[index]].name} has another price for that day. "
            "If the tabs are about different markets or commodities, give each a column that says so"
        )
    return ~replaced
