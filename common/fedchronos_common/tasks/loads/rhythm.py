"""A building's weekly rhythm, which fills its gaps and is the forecast to beat."""

import torch
from torch import Tensor
from torch.nn import functional

from fedchronos_common.tasks.loads.task import DAY, WEEK

# Each week counts this much of the one after it.
MEMORY = 0.6


def _by_phase(hours: Tensor, period: int) -> Tensor:
    """Average [windows, hours] into the [windows, period] hours that follow; NaN for an hour never seen."""
    cycles = functional.pad(hours, (-hours.shape[1] % period, 0), value=torch.nan).unflatten(1, (-1, period))
    seen = ~cycles.isnan()
    weights = MEMORY ** (seen.flip(1).cumsum(1).flip(1) - 1.0) * seen
    return (cycles.nan_to_num() * weights).sum(1) / weights.sum(1)


def usual_week(hours: Tensor) -> Tensor:
    """Return the next week as earlier weeks had it. An hour that none had comes from other days, or other hours."""
    week = _by_phase(hours, WEEK)
    if (unseen := week.isnan().any(1)).any():
        some = hours[unseen]
        day = _by_phase(some, DAY).repeat(1, WEEK // DAY)
        day = torch.where(~day.isnan(), day, some.nanmean(1, keepdim=True))
        week[unseen] = torch.where(week[unseen].isnan(), day, week[unseen])
    return week


def repeated(week: Tensor, hours: int) -> Tensor:
    return week[:, torch.arange(hours) % WEEK]


def filled(hours: Tensor) -> Tensor:
    """Fill each window's gaps from its own usual week."""
    gappy, whole = hours.isnan().any(1), hours.clone()
    usual = usual_week(hours[gappy])[:, torch.arange(-hours.shape[1], 0) % WEEK]
    whole[gappy] = torch.where(hours[gappy].isnan(), usual, hours[gappy])
    return whole
