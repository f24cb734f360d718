"""Building each crop's index from the markets at hand, and finding a series' own in it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fedchronos_common.data.market_index import MarketIndex
from fedchronos_common.data.reading.names import market_key
from fedchronos_common.tasks.prices.commodities import commodity_key
from fedchronos_common.tasks.prices.panel import Panel


def build_index(tables: Sequence[pd.DataFrame], crops: Iterable[str] | None = None) -> MarketIndex | None:
    """Index some crops, or all, whatever their units. Where two tables have a market's day, the later one holds."""
    wanted = None if crops is None else set(map(commodity_key, crops))
    parts = []
    for table in tables:
        names = [name for name in table["commodity"].unique() if wanted is None or commodity_key(name) in wanted]
        parts.append(table[table["commodity"].isin(names)])
    table = pd.concat(parts, ignore_index=True)
    if parts[1:]:
        source, same_day = np.arange(len(parts)).repeat(list(map(len, parts))), [*_keys(table), table["date"]]
        table = table[source == pd.Series(source).groupby(same_day).transform("max")]
    if table.empty:
        return None
    panel = Panel.mended(table)
    group, keys = pd.factorize(panel.series["commodity"].map(commodity_key))
    index = MarketIndex.of_groups(panel.owner, panel.time, panel.log_price, group)
    return replace(index, crops=tuple(keys), members=frozenset(_names(panel)))


def _keys(table: pd.DataFrame) -> list[pd.Series]:
    """Files spell a market differently, and some name no state, so a series is known by its market and crop alone."""
    keyed = (("market", market_key), ("commodity", commodity_key))
    return [table[role].map({name: key(name) for name in table[role].unique()}) for role, key in keyed]


def _names(panel: Panel) -> list[tuple[str, str]]:
    return list(zip(*_keys(panel.series), strict=True))


def with_index(panel: Panel, index: MarketIndex) -> Panel:
    rows = pd.Index(index.crops).get_indexer(panel.series["commodity"].map(commodity_key))
    return replace(
        panel, index=index, index_row=rows, in_index=np.array([name in index.members for name in _names(panel)])
    )
