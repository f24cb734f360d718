"""Chronos-3, through its public pipeline. Its library cannot fine-tune it, so its adapter is empty."""

from pathlib import Path

import torch
from torch import Tensor

from fedchronos_common.artifacts.adapter import AdapterLayout
from fedchronos_common.errors import FedChronosError
from fedchronos_common.models.backbone import NOT_TRAINABLE
from fedchronos_common.models.library import load_pipeline
from fedchronos_common.quantiles import LEVELS
from fedchronos_common.settings import DEFAULT_HORIZON


class Chronos3:
    """See ``Backbone``."""

    sampled = False
    horizon = DEFAULT_HORIZON
    layout = AdapterLayout(())

    def __init__(self, folder: Path, device: torch.device) -> None:
        pipeline = load_pipeline(folder)
        self._pipeline, self.device = pipeline, device
        pipeline.model.to(device)

    def quantiles(self, context: Tensor, adapters: Tensor) -> Tensor:
        # By default this pipeline lets the series of a batch inform each other.
        predicted, _ = self._pipeline.predict_quantiles(
            list(context.cpu()), self.horizon, list(LEVELS), cross_learning=False
        )
        return torch.cat(predicted).to(self.device)

    def loss(self, context: Tensor, target: Tensor, adapters: Tensor) -> Tensor:
        raise FedChronosError(NOT_TRAINABLE)

    def base_weight(self, module: str) -> Tensor:
        raise KeyError(module)
