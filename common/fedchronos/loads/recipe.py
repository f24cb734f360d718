"""How windows of loads meet the backbone: in kWh as they are, with its own forecast fed back to reach further."""

import numpy as np
import torch
from torch import Tensor

from fedchronos.cores import in_passes
from fedchronos.forecasting.recipes import Batch
from fedchronos.loads.rhythm import WEEK, filled
from fedchronos.models.backbone import Backbone, pinball
from fedchronos.settings import LONGEST_HORIZON
from fedchronos.timeline import Timeline
from fedchronos.training.difficulty import cv_rmse, typical_size

# Now and then one odd window gives a gradient a thousand times the usual, from which AdamW does not recover.
LARGEST_GRADIENT = 0.1


def contexts(line: Timeline, reports: np.ndarray, origins: np.ndarray, hours: int) -> Tensor:
    """Return the hours up to each origin, without gaps. The whole weeks of a silent meter are skipped."""
    silence = torch.from_numpy((origins - line.time[reports]) % WEEK)[:, None]
    known = torch.nn.functional.pad(line.history(reports, hours), (0, WEEK), value=torch.nan)
    whole = known.gather(1, torch.arange(hours) + silence)
    # A context shorter than the silence would hold no reading at all.
    whole[:, 0] = torch.where(whole.isnan().all(1), known[:, hours - 1], whole[:, 0])
    return filled(whole)


def expected(quantiles: Tensor) -> Tensor:
    """Estimate the mean. Loads are skewed, and a squared error is least around the mean, not the median."""
    return quantiles.mean(-1)


class LoadRecipe:
    def __init__(self, backbone: Backbone, context: int) -> None:
        self.backbone, self.context = backbone, context
        # A model learns from its own fed-back forecasts too, unless they are sampled, and so have no gradient.
        self.hours = backbone.horizon if backbone.sampled else LONGEST_HORIZON

    def batch(self, line: Timeline, reports: np.ndarray, until: int | np.ndarray | None = None) -> Batch:
        context = filled(line.history(reports, self.context))
        return {"context": context, "target": line.future(reports, self.hours, until)}

    def quantiles(self, context: Tensor, adapters: Tensor, hours: int) -> Tensor:
        """Return [windows, hours, 9] in kWh."""
        blocks = [self.backbone.quantiles(context, adapters)]
        while len(blocks) * self.backbone.horizon < hours:
            context = torch.cat([context, expected(blocks[-1]).detach()], 1)
            blocks.append(self.backbone.quantiles(context[:, -self.context :], adapters))
        return torch.cat(blocks, 1)[:, :hours]

    def forecast(self, context: Tensor, adapter: np.ndarray, hours: int) -> Tensor:
        """Return ordered quantiles for any number of contexts, on the CPU."""
        device = self.backbone.device
        adapters = torch.tensor(adapter, device=device)[None]
        return in_passes(lambda some: self.quantiles(some, adapters, hours).sort(-1).values, context, device)

    def loss(self, batch: Batch, adapters: Tensor) -> Tensor:
        """Errors count against the building's size, as CV-RMSE counts them, and not against its variance."""
        context, target = batch["context"], batch["target"]
        if self.backbone.sampled:
            return self.backbone.loss(context, target, adapters)
        if adapters.requires_grad:
            adapters = adapters.clone()
            adapters.register_hook(lambda gradient: gradient.renorm(2, 0, LARGEST_GRADIENT))
        quantiles, known = self.quantiles(context, adapters, self.hours), target == target
        band = (pinball(target.nan_to_num()[..., None] - quantiles) * known).sum(1) / known.sum(1).clamp(min=1)
        return cv_rmse(expected(quantiles), target, context) + band / typical_size(target, context)

    def values(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch["context"], batch["target"]

    def predicted(self, batch: Batch, adapters: Tensor) -> Tensor:
        return expected(self.quantiles(batch["context"], adapters, self.hours))
