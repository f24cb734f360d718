"""A T5-like model's folder, read without its libraries, which take seconds to import."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import BaseModel, PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fedchronos_common.artifacts.base_model import FILES
from fedchronos_common.errors import FedChronosError

Settings = TypeVar("Settings", bound=BaseModel)


class NotCoveredError(Exception):
    """The model differs from the published ones in a way that these layers do not cover."""


class Architecture(BaseModel):
    """What is used of ``config.json``, with the libraries' defaults."""

    d_model: PositiveInt
    d_ff: PositiveInt
    d_kv: PositiveInt
    num_heads: PositiveInt
    num_layers: PositiveInt
    num_decoder_layers: PositiveInt | None = None
    feed_forward_proj: str = "relu"
    layer_norm_epsilon: float = 1e-6
    relative_attention_num_buckets: PositiveInt = 32
    relative_attention_max_distance: PositiveInt = 128
    rope_theta: float = 10_000
    decoder_start_token_id: int = 0
    chronos_config: dict[str, Any]


class Checkpoint:
    """Weights by name, for a model that multiplies in ``dtype`` on ``device``; from the file, unless ``loaded``."""

    def __init__(
        self, folder: Path, device: torch.device, dtype: torch.dtype, loaded: Mapping[str, Tensor] | None = None
    ) -> None:
        self.folder, self.device, self.dtype, self._loaded = folder, device, dtype, loaded
        try:
            self.config = Architecture.model_validate_json((folder / FILES[0]).read_bytes())
        except (OSError, ValidationError) as error:
            raise self._unloadable(error) from error

    def _unloadable(self, cause: object) -> FedChronosError:
        if isinstance(cause, ValidationError):
            first = cause.errors()[0]
            cause = ": ".join([FILES[0], *map(str, first["loc"]), first["msg"]])
        return FedChronosError(f"the model in {self.folder} cannot be loaded: {cause}")

    def settings(self, kind: type[Settings]) -> Settings:
        """Read the part of the configuration that Chronos adds to T5's."""
        try:
            return kind.model_validate(self.config.chronos_config)
        except ValidationError as error:
            raise self._unloadable(error) from error

    def _stored(self, name: str) -> Tensor:
        if self._loaded is not None:
            return self._loaded[name]
        try:
            # Mapped anew for each weight, so that the whole file is never in memory beside what is made of it.
            with safe_open(self.folder / FILES[1], "pt") as file:
                return file.get_tensor(name)
        except (OSError, SafetensorError) as error:
            raise self._unloadable(error) from error

    def weight(self, name: str, *shape: int) -> Tensor:
        """Return a float32 copy of a weight, which must have the shape that the configuration implies."""
        stored = self._stored(name)
        if stored.shape != shape:
            raise self._unloadable(f"{name} has the shape {list(stored.shape)}, but {FILES[0]} implies {list(shape)}")
        return stored.to(self.device, torch.float32, copy=True)
