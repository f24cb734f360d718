"""Choosing how a model runs: on our fast layers if they cover it, and otherwise on its library's.

The libraries take seconds to import, so only a model that needs them does that.
"""

from collections.abc import Callable
from contextlib import suppress

import torch

from fedchronos_common.artifacts.base_model import TTM, ModelSource
from fedchronos_common.errors import FedChronosError
from fedchronos_common.models.backbone import NOT_TRAINABLE, Backbone, choose_device, training_dtype
from fedchronos_common.models.fast.bolt import Bolt
from fedchronos_common.models.fast.checkpoint import NotCoveredError
from fedchronos_common.models.fast.chronos2 import Chronos2
from fedchronos_common.models.fast.chronos_t5 import ChronosT5
from fedchronos_common.models.fast.ttm import TinyTimeMixer
from fedchronos_common.settings import Lora


def _fast(source: ModelSource, device: torch.device, dtype: torch.dtype) -> Backbone:
    match source.pipeline:
        case "ChronosBoltPipeline":
            return Bolt(source.folder, device, dtype)
        case "Chronos2Pipeline":
            return Chronos2(source.folder, device, dtype)
        case "ChronosPipeline":
            from fedchronos_common.models.library import load_pipeline

            return ChronosT5(load_pipeline(source.folder), source.folder, device, dtype)
        case "TinyTimeMixerForPrediction":
            return TinyTimeMixer(source.folder, device)
    raise NotCoveredError


def load_with_library(source: ModelSource, device: torch.device, lora: Lora) -> Backbone:
    from fedchronos_common.models import chronos3, library

    if source.pipeline == TTM:
        return library.LibraryMixer(source.folder, lora, device)
    if source.pipeline == "Chronos3Pipeline":
        return chronos3.Chronos3(source.folder, device)
    classes: dict[str, Callable[..., Backbone]] = {
        "ChronosBoltPipeline": library.LibraryBolt,
        "Chronos2Pipeline": library.LibraryChronos2,
        "ChronosPipeline": library.LibraryT5,
    }
    if source.pipeline not in classes:
        raise FedChronosError(f"{source.name} is no Chronos-T5, Chronos-Bolt, Chronos-2, Chronos-3 or TTM model")
    return classes[source.pipeline](library.load_pipeline(source.folder), lora, device)


def _load(source: ModelSource, device: torch.device, dtype: torch.dtype, lora: Lora) -> Backbone:
    with suppress(NotCoveredError):
        fast = _fast(source, device, dtype)
        if lora.but(targets=sorted(lora.targets) or fast.layout.lora.targets) == fast.layout.lora:
            return fast
    return load_with_library(source, device, lora)


def load_backbone(source: ModelSource, device: str = "auto", lora: Lora | None = None) -> Backbone:
    """Load a model to forecast with, in float32: bfloat16 would round differently from batch to batch."""
    return _load(source, choose_device(device), torch.float32, lora or Lora())


def load_trainable(source: ModelSource, device: str = "auto", lora: Lora | None = None) -> Backbone:
    place = choose_device(device)
    backbone = _load(source, place, training_dtype(place), lora or Lora())
    if not backbone.layout.size:
        raise FedChronosError(NOT_TRAINABLE)
    return backbone
