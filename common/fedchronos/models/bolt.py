"""Chronos-Bolt: the library's model and loading, with its two T5 stacks swapped for faster ones."""

import copy
from pathlib import Path

import torch
from torch import Tensor

from fedchronos.errors import FedChronosError
from fedchronos.models.backbone import LEVELS, floored_scale, pinball
from fedchronos.models.loading import load_pipeline
from fedchronos.models.site_lora import adapted_modules, layout_of
from fedchronos.models.t5 import Encoder, Factors, OneTokenDecoder


class Bolt:
    """See ``Backbone``."""

    sampled = False

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        pipeline = load_pipeline(folder)
        model = pipeline.inner_model
        config = model.chronos_config
        if tuple(config.quantiles) != LEVELS or model.config.feed_forward_proj != "relu" or not config.use_reg_token:
            raise FedChronosError("this Chronos-Bolt variant differs from the published ones, and is not supported")
        model.requires_grad_(False).eval().to(device)
        self.device, self.dtype, self.horizon = device, dtype, int(config.prediction_length)
        self._modules = adapted_modules(model)
        self.layout = layout_of(self._modules)
        self._longest = config.context_length
        self._standardise, self._patch = model.instance_norm, model.patch
        self._embed = copy.deepcopy(model.input_patch_embedding).to(dtype)
        self._project = model.output_patch_embedding
        self._register, self._start = model.shared.weight[
            [model.config.reg_token_id, model.config.decoder_start_token_id]
        ]
        self._encoder = Encoder(model.encoder, dtype, self._longest // config.input_patch_stride + 1)
        self._decoder = OneTokenDecoder(model.decoder, dtype)
        gains = torch.stack(self._encoder.gains + self._decoder.gains)
        self._down_gains = gains[:, None, None] * (self.layout.alpha / self.layout.rank)

    def base_weight(self, module: str) -> Tensor:
        return self._modules[module].weight

    def _factors(self, adapters: Tensor) -> Factors:
        # All of T5's q and v have one shape, so their factors are cut out and converted together.
        (_, inputs, outputs), rank = self.layout.modules[0], self.layout.rank
        by_module = adapters.unflatten(1, (len(self.layout.modules), -1)).transpose(0, 1)
        down, up = by_module.split([rank * inputs, outputs * rank], dim=-1)
        down, up = down.unflatten(2, (rank, inputs)) * self._down_gains, up.unflatten(2, (outputs, rank))
        return zip(down.mT.to(self.dtype).unbind(), up.mT.to(self.dtype).unbind(), strict=True)

    def _standard_quantiles(self, context: Tensor, adapters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        standard, (centre, scale) = self._standardise(context[:, -self._longest :])
        patches = self._patch(standard)
        seen = patches == patches
        tokens = self._embed(torch.cat([patches.nan_to_num(), seen], dim=-1).to(self.dtype))
        tokens = torch.cat([tokens.float(), self._register.expand(len(tokens), 1, -1)], dim=1)
        visible = torch.nn.functional.pad(seen.any(-1), (0, 1), value=True)
        factors = self._factors(adapters)
        state = self._decoder(self._start, self._encoder(tokens, visible, factors), visible, factors)
        return self._project(state).view(len(context), len(LEVELS), -1).mT, centre[..., None], scale[..., None]

    def quantiles(self, context: Tensor, adapters: Tensor) -> Tensor:
        standard, centre, scale = self._standard_quantiles(context, adapters)
        return standard * scale + centre

    def loss(self, context: Tensor, target: Tensor, adapters: Tensor) -> Tensor:
        standard, centre, scale = self._standard_quantiles(context, adapters)
        wanted = (target[..., None] - centre) / floored_scale(centre, scale)
        return (pinball(wanted.nan_to_num() - standard) * (target == target)).sum(-1)
