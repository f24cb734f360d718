"""Chronos-Bolt: a T5 encoder over patches of days, and one decoder token that gives all quantiles."""

from pathlib import Path

import torch
from pydantic import PositiveInt
from torch import Tensor

from fedchronos_common.models.fast.checkpoint import Checkpoint, NotCoveredError
from fedchronos_common.models.fast.factors import AdaptedModules
from fedchronos_common.models.fast.patches import Frame, PatchEmbedding, PatchNetwork, PatchSettings, summed_pinball
from fedchronos_common.models.fast.t5 import Encoder, OneTokenDecoder
from fedchronos_common.quantiles import LEVELS


class _Settings(PatchSettings):
    prediction_length: PositiveInt


class Bolt:
    """See ``Backbone``."""

    sampled = False

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        checkpoint = Checkpoint(folder, device, dtype)
        config, settings = checkpoint.config, checkpoint.settings(_Settings)
        published = settings.quantiles == LEVELS and settings.use_reg_token and config.decoder_start_token_id == 0
        if not published or config.feed_forward_proj != "relu":
            raise NotCoveredError
        self.device, self.dtype, self.horizon, self._settings = device, dtype, settings.prediction_length, settings
        self._embed = PatchEmbedding(checkpoint, 2 * settings.input_patch_size)
        predicted = len(LEVELS) * self.horizon
        self._project = PatchNetwork(checkpoint, "output_patch_embedding", config.d_model, predicted, torch.float32)
        self._adapted = AdaptedModules(checkpoint)
        self._encoder = Encoder(checkpoint, self._adapted, settings.context_length // settings.input_patch_stride + 2)
        self._decoder = OneTokenDecoder(checkpoint, self._adapted)
        self.layout = self._adapted.layout

    def base_weight(self, module: str) -> Tensor:
        return self._adapted.base_weight(module)

    def _standard_quantiles(self, context: Tensor, adapters: Tensor) -> tuple[Tensor, Frame]:
        standard, frame = self._settings.standardised(context)
        tokens, packing = self._embed(self._settings.patches(standard), len(adapters))
        factors = self._adapted.factors(adapters)
        state = self._decoder(self._embed.start, self._encoder(tokens, packing, factors), packing, factors)
        return self._project(state).view(len(context), len(LEVELS), -1).mT, frame

    def quantiles(self, context: Tensor, adapters: Tensor) -> Tensor:
        standard, frame = self._standard_quantiles(context, adapters)
        return frame.restored(standard)

    def loss(self, context: Tensor, target: Tensor, adapters: Tensor) -> Tensor:
        standard, frame = self._standard_quantiles(context, adapters)
        return summed_pinball(frame.floored().standard(target), standard)
