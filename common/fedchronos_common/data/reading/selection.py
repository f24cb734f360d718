"""Choosing among the series that were read."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from fedchronos_common.data.reading.names import KEYS, building_key
from fedchronos_common.data.schema import Schema
from fedchronos_common.errors import FedChronosError

COLUMNS = {"states": "state", "markets": "market", "commodities": "commodity", "sites": "site", "buildings": "building"}


def _refuse_foreign(schema: Schema, selectors: Iterable[str]) -> None:
    for selector in selectors:
        if COLUMNS[selector] not in schema.series:
            raise FedChronosError(f"--{selector} does not apply to {schema.name}, which these files hold")


def selected(
    table: pd.DataFrame,
    schema: Schema,
    *,
    markets: Sequence[str] = (),
    states: Sequence[str] = (),
    commodities: Sequence[str] = (),
    buildings: Sequence[str] = (),
    sites: Sequence[str] = (),
    top: int | None = None,
) -> pd.DataFrame:
    """Keep the named series, and of those the ``top`` markets with the most days or buildings with the most hours."""
    asked = {
        ("state", "states"): states,
        ("market", "markets"): markets,
        ("commodity", "commodities"): commodities,
        ("site", "sites"): sites,
        ("building", "buildings"): buildings,
    }
    _refuse_foreign(schema, [selector for (_, selector), names in asked.items() if names])
    chosen = table
    for (column, _), wanted in asked.items():
        if wanted:
            chosen = chosen[chosen[column].isin(_spellings(table, column, wanted))]
    if chosen.empty:
        listed = "; ".join(" or ".join(names) for names in asked.values() if names)
        raise FedChronosError(f"no series matches all of: {listed}" if listed else "there is nothing to select from")
    if top is not None:
        if top < 1:
            raise FedChronosError(f"--top must be at least 1, not {top}")
        ranked = chosen.groupby(schema.names[: schema.names.index(schema.place) + 1])
        best = ranked.size().reset_index(drop=True).sort_values(ascending=False, kind="stable").index[:top]
        chosen = chosen[ranked.ngroup().isin(best)]
    return chosen.reset_index(drop=True)


def selected_rows(rows: pd.DataFrame, schema: Schema, selection: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Keep the named series of an extract, whose names are still as its file spells them."""
    kept = np.ones(len(rows), bool)
    _refuse_foreign(schema, selection)
    for selector, names in selection.items():
        column = COLUMNS[selector]
        key = KEYS.get(column, building_key)
        spellings = [rows[column]]
        if column == "market":  # namesakes are told apart by their districts
            spellings.append(rows["market"] + " (" + rows["district"] + ")")
        wanted = {*map(key, names), ""}  # a file that names no state is not about another
        kept &= np.any([own.isin([name for name in own.unique() if key(name) in wanted]) for own in spellings], axis=0)
    return rows[kept].reset_index(drop=True)


def _spellings(table: pd.DataFrame, column: str, wanted: Sequence[str]) -> list[str]:
    key = KEYS.get(column, building_key)
    known: dict[str, list[str]] = {}
    for name in filter(None, table[column].unique()):
        known.setdefault(key(name), []).append(name)
    for name in wanted:
        if key(name) not in known:
            near = get_close_matches(key(name), known) or list(known)[:8]
            hint = "; ".join(known[other][0] for other in near)
            raise FedChronosError(
                f"the files have no {column} {name!r}. " + (f"They have: {hint}" if hint else f"They name no {column}.")
            )
    return [spelling for name in wanted for spelling in known[key(name)]]
