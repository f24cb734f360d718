"""How hard a window is for a model: its CV-RMSE, made safe for windows whose mean is near zero."""

import torch
from torch import Tensor

# An idle week is judged against this share of the building's use before it, and a dead meter against a watt-hour.
LEAST_SHARE_OF_CONTEXT, LEAST_SIZE = 0.25, 1e-3


def typical_size(target: Tensor, context: Tensor) -> Tensor:
    """Return CV-RMSE's [windows] denominator. Sizes are averaged, so that exports do not cancel consumption."""
    before = LEAST_SHARE_OF_CONTEXT * context.abs().nanmean(1)
    return torch.fmax(target.abs().nanmean(1), before).nan_to_num().clamp(min=LEAST_SIZE)


def cv_rmse(forecast: Tensor, target: Tensor, context: Tensor) -> Tensor:
    """Score [windows, steps] forecasts on the steps that ``target`` knows."""
    known = ~target.isnan()
    error = torch.linalg.vector_norm((forecast - target.nan_to_num()) * known, dim=1)
    return error / known.sum(1).clamp(min=1).sqrt() / typical_size(target, context)
