"""How windows of prices meet the backbone: anchored, which is ours, or plain, as in the FedChronos paper."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fedchronos.cores import in_passes
from fedchronos.forecasting.head import HEAD_DAYS, Head, interpolation
from fedchronos.forecasting.loss import MEDIAN, forecast_loss, usual_error
from fedchronos.forecasting.summary import summarise
from fedchronos.forecasting.windows import IMPLAUSIBLE, Windows
from fedchronos.models.backbone import Backbone
from fedchronos.paper import bridged
from fedchronos.prior import Prior

Batch = dict[str, Tensor]
# The backbone's share of the forecast by day. It sees prices in patches of days, so it knows least about tomorrow.
BACKBONE_SHARE = {1: 0.1, 7: 0.15, 28: 0.3}
# Without this pull towards the head's median, an adapter learns the few price cycles in its data by heart.
PULL_TO_HEAD = 0.2


class Recipe(Protocol):
    backbone: Backbone

    def batch(self, windows: Windows, until: int | None) -> Batch:
        """Prepare windows for ``loss``, on the CPU, knowing no day after ``until``."""

    def loss(self, batch: Batch, adapters: Tensor) -> Tensor:
        """Return the [windows] training loss."""

    def quantiles(self, windows: Windows, adapter: Tensor) -> Tensor:
        """Return [windows, days, 9] ordered quantiles of the log move from the anchor, on the CPU."""


def _forecast(backbone: Backbone, context: Tensor, adapter: Tensor) -> Tensor:
    return in_passes(lambda some: backbone.quantiles(some, adapter[None]), context, backbone.device)


class Anchored:
    """The backbone sees log prices less their season, relative to the last report, and is averaged with the head.

    Sites train through that average, to mend its errors. A starter is trained ``alone``, as a second opinion: on the
    archive that the head has already learned from, the errors that are left are mostly chance.
    """

    def __init__(self, backbone: Backbone, head: Head, context: int, *, alone: bool = False) -> None:
        self.backbone, self.head, self.context, self.alone = backbone, head, context, alone
        self._days = torch.arange(1, backbone.horizon + 1)
        share = torch.tensor(list(BACKBONE_SHARE.values())) @ interpolation(tuple(BACKBONE_SHARE))
        self.share = share[self._days, None].to(backbone.device)

    def _inputs(self, windows: Windows, days: Tensor) -> Batch:
        season, summary = windows.season(np.arange(1 - self.context, self.backbone.horizon + 1)), summarise(windows)
        return {
            "context": windows.history(self.context) - season[:, : self.context],
            "season": season[:, self.context :, None],
            "head": self.head(summary, days)[0],
            "scale": summary.scale,
            "has_curve": windows.has_curve,
        }

    def batch(self, windows: Windows, until: int | None) -> Batch:
        return self._inputs(windows, self._days) | {"target": windows.moves(self.backbone.horizon, until)}

    @staticmethod
    def mirrored(batch: Batch, sign: Tensor) -> Batch:
        """Turn the windows whose [windows, 1] ``sign`` is -1 upside down."""
        return batch | {
            "context": batch["context"] * sign,
            "target": batch["target"] * sign,
            "season": batch["season"] * sign[..., None],
            "head": (batch["head"] * sign[..., None]).sort(-1).values,
        }

    def _departure(self, batch: Batch, own: Tensor) -> Tensor:
        """Return the backbone's ``own`` quantiles, in season, less the head's."""
        return own + batch["season"] - batch["head"][:, : self.backbone.horizon]

    def values(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return contexts and targets as prices out of season, with the anchor as their unit."""
        return batch["context"].exp(), (batch["target"] - batch["season"][..., 0]).exp()

    def predicted(self, batch: Batch, adapters: Tensor) -> Tensor:
        return self.backbone.quantiles(batch["context"], adapters)[..., MEDIAN].exp()

    def loss(self, batch: Batch, adapters: Tensor) -> Tensor:
        if self.backbone.sampled:
            return self.backbone.loss(batch["context"], batch["target"] - batch["season"][..., 0], adapters)
        departure = self._departure(batch, self.backbone.quantiles(batch["context"], adapters))
        days = self._days.to(adapters.device)
        quantiles = batch["head"] + (departure if self.alone else self.share * departure)
        loss = forecast_loss(quantiles, batch["target"], batch["scale"], batch["has_curve"], days)
        if self.alone:
            return loss + PULL_TO_HEAD * (departure[..., MEDIAN] / usual_error(batch["scale"], days)).square().mean(1)
        return loss

    def quantiles(self, windows: Windows, adapter: Tensor) -> Tensor:
        inputs = self._inputs(windows, torch.arange(1, HEAD_DAYS + 1))
        correction = self.share.cpu() * self._departure(inputs, _forecast(self.backbone, inputs["context"], adapter))
        # Past the backbone's horizon, its last correction stays.
        carried = correction[:, torch.arange(HEAD_DAYS).clamp(max=self.backbone.horizon - 1)]
        return (inputs["head"] + carried).sort(-1).values


class Plain:
    """The backbone sees the prices themselves, and is trained with its own loss."""

    def __init__(self, backbone: Backbone, context: int) -> None:
        self.backbone, self.context = backbone, context

    def batch(self, windows: Windows, until: int | None) -> Batch:
        panel, reports = windows.panel, windows.reports
        target = panel.future(reports, self.backbone.horizon, until)
        return {"context": panel.history(reports, self.context).exp(), "target": target.exp()}

    def loss(self, batch: Batch, adapters: Tensor) -> Tensor:
        return self.backbone.loss(batch["context"], batch["target"], adapters)

    def quantiles(self, windows: Windows, adapter: Tensor) -> Tensor:
        # Bridged here and not in the table, where a gap across the origin would be filled from a later price.
        context = bridged(windows.panel.history(windows.reports, self.context).exp())
        ratios = _forecast(self.backbone, context, adapter) / windows.anchor.exp()[..., None]
        return ratios.clamp(min=np.exp(-IMPLAUSIBLE)).log().sort(-1).values


def recipe_of(prior: Prior, backbone: Backbone, context: int) -> Recipe:
    return Plain(backbone, context) if prior.card.plain else Anchored(backbone, Head.of(prior.head), context)
