"""Chronos-2, with every window as a group of its own, so that no series sees another."""

import math
from pathlib import Path

import torch
from torch import Tensor

from fedchronos.errors import FedChronosError
from fedchronos.models.backbone import LEVELS, floored_scale, pinball
from fedchronos.models.loading import load_pipeline
from fedchronos.models.site_lora import SiteLora
from fedchronos.settings import DEFAULT_HORIZON


class Chronos2(SiteLora):
    """See ``Backbone``."""

    sampled = False
    horizon = DEFAULT_HORIZON

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        pipeline = load_pipeline(folder)
        # Its second layer of each block attends across windows, and so has time first.
        super().__init__(pipeline.inner_model, device, dtype, window_axis=lambda name: int(".layer.1." in name))
        config = self.model.chronos_config
        if not set(LEVELS) <= set(config.quantiles):
            raise FedChronosError("this Chronos-2 variant does not predict the quantiles from 0.1 to 0.9")
        self._levels = [config.quantiles.index(level) for level in LEVELS]
        self._patches = math.ceil(self.horizon / config.output_patch_size)

    def quantiles(self, context: Tensor, adapters: Tensor) -> Tensor:
        with self.adapted(adapters):
            predicted = self.model(context=context, num_output_patches=self._patches).quantile_preds
        return predicted[:, self._levels, : self.horizon].mT.float()

    def loss(self, context: Tensor, target: Tensor, adapters: Tensor) -> Tensor:
        standardise = self.model.instance_norm
        _, (centre, scale) = standardise(context)
        frame = centre, floored_scale(centre, scale)
        predicted, _ = standardise(self.quantiles(context, adapters).flatten(1), frame)
        wanted, _ = standardise(target, frame)
        miss = wanted.nan_to_num()[..., None] - predicted.unflatten(1, (self.horizon, -1))
        return (pinball(miss) * (target == target)).sum(-1)
