"""What no window shows: the level at which a crop reopens after months, and how far a price can plausibly go."""

import math

import numpy as np
import torch
from torch import Tensor

from fedchronos_common.data.schema import YEAR_DAYS
from fedchronos_common.quantiles import MEDIAN
from fedchronos_common.tasks.prices.panel import Panel
from fedchronos_common.tasks.prices.windows import Windows

CLOSED_DAYS, YEARS_BACK, LEAD_DAYS = 45, 5, 3
SAME_TIME_DAYS, LEAST_SEASONS = 21, 3
DRIFT_SHARE = 0.5  # of the change from an earlier season's closing price to the last one's, which carries over
REACH, REACH_DAYS = math.log(3), 730


def _earlier_seasons(line: Panel, last: int, origin: int, horizon: int) -> list[np.ndarray]:
    """For each earlier year that closed at the same time and stayed so, return its next price on each coming day."""
    series, found = line.owner[[last]], []
    for years in range(1, YEARS_BACK + 1):
        back = round(years * YEAR_DAYS)
        (closing,) = line.latest(series, np.array([max(origin - SAME_TIME_DAYS, line.time[last] + CLOSED_DAYS) - back]))
        if 0 <= closing < last and abs(line.time[closing] + back - line.time[last]) <= SAME_TIME_DAYS:
            following = line.latest(series, origin - back - LEAD_DAYS + np.arange(horizon)) + 1
            prices = line.settled[following.clip(closing + 1, last)]
            found.append(prices + DRIFT_SHARE * (line.log_price[last] - line.settled[closing]) - line.log_price[last])
    return found


def at_opening_level(line: Panel, observation: np.ndarray, origin: np.ndarray, moves: Tensor) -> Tensor:
    """Move the forecasts of series that are closed for the season to where earlier seasons opened."""
    silence = origin - line.time[observation]
    for case in np.flatnonzero((silence > CLOSED_DAYS) & (silence < YEAR_DAYS) & (line.age[observation] > CLOSED_DAYS)):
        seasons = _earlier_seasons(line, observation[case], origin[case], moves.shape[1])
        if len(seasons) >= LEAST_SEASONS:
            # Most long silences are lapses in reporting. So go only as far as every one of those years went.
            departures = torch.from_numpy(np.array(seasons)).float() - moves[case, :, MEDIAN]
            moves[case] += torch.zeros(moves.shape[1]).clamp(*departures.aminmax(dim=0))[:, None]
    return moves


def within_reach(line: Panel, observation: np.ndarray, moves: Tensor) -> Tensor:
    """Keep every quantile within a factor of three of the last two years' prices, so that no jump blows a band up."""
    past = Windows.of(line, observation).history(REACH_DAYS).nan_to_num()
    lowest, highest = (extreme[:, None, None] for extreme in past.aminmax(dim=1))
    return moves.clamp(lowest - REACH, highest + REACH)
