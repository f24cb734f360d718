"""Building each crop's index from the markets at hand, and finding a series' own in it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fedchronos_common.data.market_index import MarketIndex
from fedchronos_common.tasks.prices.commodities import commodity_key
from fedchronos_common.tasks.prices.panel import Panel
from fedchronos_common.tasks.prices.task import PRICES


def build_index(tables: Sequence[pd.DataFrame], crops: Iterable[str] | None = None) -> MarketIndex | None:
    """Index some crops, or all, whatever their units. Where two tables have a market's day, the later one holds."""
    wanted = None if crops is None else set(map(commodity_key, crops))
    parts = []
    for table in tables:
        names = [name for name in table["commodity"].unique() if wanted is None or commodity_key(name) in wanted]
        parts.append(table[table["commodity"].isin(names)])
    table = pd.concat(parts).drop_duplicates([*PRICES.names, "date"], keep="last") if parts[1:] else parts[0]
    if table.empty:
        return None
    panel = Panel.mended(table)
    group, keys = pd.factorize(panel.series["commodity"].map(commodity_key))
    index = MarketIndex.of_groups(panel.owner, panel.time, panel.log_price, group)
    return replace(index, crops=tuple(keys), members=frozenset(_names(panel)))


def _names(panel: Panel) -> list[tuple[str, ...]]:
    return list(panel.series[PRICES.names].itertuples(index=False, name=None))


def with_index(panel: Panel, index: MarketIndex) -> Panel:
    rows = pd.Index(index.crops).get_indexer(panel.series["commodity"].map(commodity_key))
    return replace(
        panel, index=index, index_row=rows, in_index=np.array([name in index.members for name in _names(panel)])
    )
