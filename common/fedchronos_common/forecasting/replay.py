"""Each case's past forecasts, made again on steps up to its origin that the prior, or the run, did not train on."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedchronos_common.data.timeline import Timeline
from fedchronos_common.quantiles import LEVELS
from fedchronos_common.tasks.recipe import Recipe


class Learned(NamedTuple):
    """A run's adapter and statistics, with the step numbers from which they may be judged and used."""

    adapter: np.ndarray
    judged_from: int
    used_from: int
    statistics: Mapping[str, list[float]] = {}


class Cases(NamedTuple):
    observation: np.ndarray  # the last of its series by the origin
    origin: np.ndarray
    prior_from: np.ndarray  # the first origin from which the prior may forecast its series


def replay(
    recipe: Recipe[Any],
    line: Timeline,
    run_line: Timeline,
    cases: Cases,
    initial_adapter: np.ndarray,
    run: Learned | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the prior's moves, the run's and the true ones. The run's repeat the prior's where it cannot be judged."""
    plan, observation, origin = recipe.replay, cases.observation[:, None], cases.origin[:, None]
    assert plan is not None
    starts = (origin // plan.stride - np.arange(plan.forecasts)) * plan.stride
    earlier = line.latest(line.owner[observation], starts)
    time = line.time[earlier]
    valid = (earlier >= 0) & (earlier < observation) & (starts - time < plan.stride)
    valid &= (time >= cases.prior_from[:, None]) & (line.rank[earlier] >= plan.least_history)
    judged = valid & ((time >= run.judged_from) & (origin >= run.used_from) if run else False)

    def fill(moves: Tensor, chosen: np.ndarray, forecast: Callable[[np.ndarray], Tensor]) -> None:
        if chosen.any():
            distinct, where = np.unique(earlier[chosen], return_inverse=True)
            moves[chosen] = forecast(distinct)[where]

    truth = torch.full((*valid.shape, plan.horizon), torch.nan)
    if valid.any():
        truth[valid] = recipe.outcomes(line, earlier[valid], np.broadcast_to(origin, valid.shape)[valid])
    by_prior = torch.zeros(*truth.shape, len(LEVELS))
    fill(by_prior, judged, lambda some: recipe.replayed(line, some, initial_adapter))
    fill(by_prior, valid & ~judged, lambda some: recipe.replayed_roughly(line, some, initial_adapter))
    by_run = by_prior.clone()
    if run:
        fill(by_run, judged, lambda some: recipe.replayed(run_line, some, run.adapter))
    return by_prior, by_run, truth
