"""What the rest of the product may know about a pre-trained model."""

from importlib import import_module
from typing import Protocol

import torch
from torch import Tensor

from fedchronos.adapter import AdapterLayout
from fedchronos.errors import FedChronosError
from fedchronos.models.source import ModelSource

LEVELS = tuple(level / 10 for level in range(1, 10))
# The library's class for a model: our module and class for it, imported on demand since chronos takes seconds.
BACKBONES = {
    "ChronosPipeline": ("chronos_t5", "ChronosT5"),
    "ChronosBoltPipeline": ("bolt", "Bolt"),
    "Chronos2Pipeline": ("chronos2", "Chronos2"),
    "Chronos3Pipeline": ("chronos3", "Chronos3"),
    "TinyTimeMixerForPrediction": ("ttm", "TinyTimeMixer"),
}
NOT_TRAINABLE = "Chronos-3 cannot be fine-tuned; `fedchronos forecast --model` uses it as it is"
LEAST_RELATIVE_SCALE = 1e-3


class Backbone(Protocol):
    """A frozen model that runs many sites at once, each under its own adapter.

    ``adapters`` is [sites, layout.size]. Windows are [sites * batch, days], site after site, with NaN for missing days.
    """

    layout: AdapterLayout
    device: torch.device
    horizon: int
    sampled: bool  # its quantiles come from sampled paths, and so have no gradient

    def quantiles(self, context: Tensor, adapters: Tensor) -> Tensor:
        """Return [windows, horizon, LEVELS], in the context's own unit."""

    def loss(self, context: Tensor, target: Tensor, adapters: Tensor) -> Tensor:
        """Return the [windows] loss that the model was pre-trained with."""

    def base_weight(self, module: str) -> Tensor:
        """Return the frozen [outputs, inputs] matrix of one of the layout's modules."""


def pinball(miss: Tensor) -> Tensor:
    """Turn [..., LEVELS] of truth less quantile into twice the mean pinball loss, comparable to an absolute error."""
    levels = torch.arange(1, len(LEVELS) + 1, device=miss.device) / 10
    return 2 * (miss * (levels - (miss < 0).float())).mean(-1)


def floored_scale(centre: Tensor, scale: Tensor) -> Tensor:
    """The library gives a constant context a scale of almost zero, by which any later move is an enormous error."""
    return torch.maximum(scale, LEAST_RELATIVE_SCALE * centre.abs())


def require_trainable(layout: AdapterLayout) -> None:
    if not layout.size:
        raise FedChronosError(NOT_TRAINABLE)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index or "0").isdigit()):
        raise FedChronosError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise FedChronosError(f"PyTorch finds no device {name!r} on this machine: use --device cpu")
    return torch.device(name)


def training_dtype(device: torch.device) -> torch.dtype:
    """Pick bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def load_backbone(source: ModelSource, device: str = "auto", *, training: bool = False) -> Backbone:
    """Load a model. Forecasts stay in float32: bfloat16 would round them differently from batch to batch."""
    place = choose_device(device)
    if source.pipeline not in BACKBONES:
        raise FedChronosError(f"{source.name} is no Chronos-T5, Chronos-Bolt, Chronos-2, Chronos-3 or TTM model")
    module, name = BACKBONES[source.pipeline]
    backbone = getattr(import_module(f"fedchronos.models.{module}"), name)
    return backbone(source.folder, place, training_dtype(place) if training else torch.float32)
