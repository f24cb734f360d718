"""IBM's Tiny Time Mixer, through granite-tsfm: with LoRA on every linear layer, or with all its weights free."""

import copy
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional

from fedchronos_common.errors import FedChronosError
from fedchronos_common.models.fast.patches import floored_scale
from fedchronos_common.models.fast.site_lora import SiteLora
from fedchronos_common.quantiles import LEVELS

# TTM predicts one path. Its band is a normal one of this many standard deviations of the context, which each series
# then calibrates on its own past.
USUAL_ERROR = 0.6


def require_granite() -> Any:
    """Return the library's class for the model."""
    os.environ.setdefault("TSFM_PYTHON_LOGGING_LEVEL", "WARNING")  # importing it sets up the root logger
    try:
        from tsfm_public.models.tinytimemixer import TinyTimeMixerForPrediction
    except ImportError:
        raise FedChronosError("Tiny Time Mixer needs granite-tsfm: install FedChronos with its extra [ttm]") from None
    return TinyTimeMixerForPrediction


def load_ttm(folder: Path) -> Any:
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()
    try:
        model = require_granite().from_pretrained(str(folder), dtype=torch.float32)
    except (SafetensorError, ValueError, RuntimeError) as error:
        raise FedChronosError(f"the model in {folder} cannot be loaded: {error}") from error
    if model.config.resolution_prefix_tuning or model.config.num_input_channels != 1:
        raise FedChronosError("this Tiny Time Mixer needs a frequency token or several channels, and is not supported")
    return model.requires_grad_(False).eval()


class Mixer:
    """See ``Backbone``."""

    sampled = False
    model: Any

    @property
    def horizon(self) -> int:
        return int(self.model.config.prediction_filter_length or self.model.config.prediction_length)

    def _path(self, standard: Tensor, adapters: Tensor) -> Tensor:
        raise NotImplementedError

    def _predicted(self, context: Tensor, adapters: Tensor) -> tuple[Tensor, Tensor]:
        """Return the path and the context's scale. The model takes one length of context, and no missing value."""
        context = functional.pad(context, (self.model.config.context_length - context.shape[1], 0), value=torch.nan)
        centre = context.nanmean(1, keepdim=True)
        scale = floored_scale(centre, (context - centre).square().nanmean(1, keepdim=True).sqrt()).clamp(min=1e-6)
        standard = ((context - centre) / scale).nan_to_num()[..., None]
        return self._path(standard, adapters)[..., 0].float() * scale + centre, scale

    def quantiles(self, context: Tensor, adapters: Tensor) -> Tensor:
        path, scale = self._predicted(context, adapters)
        levels = torch.arange(1, len(LEVELS) + 1, device=path.device) / 10
        return path[..., None] + USUAL_ERROR * scale[..., None] * torch.special.ndtri(levels)

    def loss(self, context: Tensor, target: Tensor, adapters: Tensor) -> Tensor:
        path, scale = self._predicted(context, adapters)
        return (((target.nan_to_num() - path) / scale).square() * (~target.isnan())).mean(1)


class TinyTimeMixer(Mixer, SiteLora):
    targets = ("patcher", "fc1", "fc2", "attn_layer", "adapter", "base_forecast_block")

    def __init__(self, folder: Path, device: torch.device) -> None:
        super().__init__(load_ttm(folder), device)

    def _path(self, standard: Tensor, adapters: Tensor) -> Tensor:
        with self.adapted(adapters):
            return self.model(past_values=standard, return_loss=False).prediction_outputs


class WholeTinyTimeMixer(Mixer):
    """For full fine-tuning: its "adapter" is the change to every weight, and ends up as a new base model."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.model, self.device = load_ttm(folder).to(device), device
        self._weights = dict(self.model.named_parameters())
        self.layout = _EveryWeight(sum(weight.numel() for weight in self._weights.values()))
        self._swapping = threading.Lock()  # functional_call swaps weights inside the one model

    def _changed(self, change: Tensor) -> dict[str, Tensor]:
        parts = change.split([weight.numel() for weight in self._weights.values()])
        return {name: old + part.view_as(old) for (name, old), part in zip(self._weights.items(), parts, strict=True)}

    def _path(self, standard: Tensor, adapters: Tensor) -> Tensor:
        def one_site(change: Tensor, windows: Tensor) -> Tensor:
            inputs = {"past_values": windows, "return_loss": False}
            return torch.func.functional_call(self.model, self._changed(change), (), inputs).prediction_outputs

        with self._swapping:
            if len(adapters) == 1:
                return one_site(adapters[0], standard)
            return torch.vmap(one_site)(adapters, standard.unflatten(0, (len(adapters), -1))).flatten(0, 1)

    def save(self, change: np.ndarray, folder: Path) -> None:
        tuned = copy.deepcopy(self.model)
        tuned.load_state_dict(self._changed(torch.tensor(change, device=self.device)), strict=False)
        tuned.save_pretrained(folder)


class _EveryWeight:
    def __init__(self, size: int) -> None:
        self.size = size

    def fresh(self, seed: int) -> np.ndarray:
        return np.zeros(self.size, dtype=np.float32)
