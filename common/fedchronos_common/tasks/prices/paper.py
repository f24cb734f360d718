"""The FedChronos paper's preprocessing."""

from datetime import date

import pandas as pd
import torch
from torch import Tensor

from fedchronos_common.errors import FedChronosError
from fedchronos_common.tasks.prices.task import PRICES

LONGEST_BRIDGED_GAP = 7
MOST_MISSING, LEAST_OBSERVATIONS = 0.5, 400


def bridged(values: Tensor) -> Tensor:
    """Interpolate, along the last axis, the gaps of up to seven days that have a value on both sides."""
    days = values.shape[-1]
    day, known = torch.arange(days), ~values.isnan()
    before = torch.where(known, day, 0).cummax(-1).values
    after = torch.where(known, day, days - 1).flip(-1).cummin(-1).values.flip(-1)
    share = ((day - before) / (after - before).clamp(min=1)).to(values.dtype)
    between = values.gather(-1, before).lerp(values.gather(-1, after), share)
    return torch.where(after - before <= LONGEST_BRIDGED_GAP + 1, between, values)


def _daily(rows: pd.DataFrame) -> pd.Series:
    daily = rows.set_index("date")["price"].asfreq("D")
    return pd.Series(bridged(torch.tensor(daily.to_numpy())).numpy(), daily.index, name="price")


def preprocessed(prices: pd.DataFrame, until: date) -> pd.DataFrame:
    """Return the series that the paper would keep, up to ``until``, with short gaps filled from no later day."""
    kept = []
    for key, rows in prices.groupby(PRICES.series, observed=True):
        whole, early = _daily(rows), rows[rows["date"] <= pd.Timestamp(until)]
        if whole.count() >= max(LEAST_OBSERVATIONS, (1 - MOST_MISSING) * len(whole)) and len(early):
            kept.append(_daily(early).dropna().reset_index().assign(**dict(zip(PRICES.series, key, strict=True))))
    if not kept:
        raise FedChronosError(
            f"the paper's protocol keeps only series with {LEAST_OBSERVATIONS} days of prices and at most "
            f"{MOST_MISSING:.0%} missing, and these files have none"
        )
    return pd.concat(kept, ignore_index=True)[prices.columns]
