"""From the sites' flat adapters to the factors that each adapted matrix multiplies by."""

from functools import cached_property

import torch
from torch import Tensor

from fedchronos_common.artifacts.adapter import AdapterLayout
from fedchronos_common.models.fast.checkpoint import Checkpoint

Factors = dict[str, tuple[Tensor, Tensor]]  # by module: down [sites, inputs, rank] and up [sites, rank, outputs]


class AdaptedModules:
    """A model's query and value matrices, which all have one shape. Sublayers add theirs, in the library's order."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, config = checkpoint, checkpoint.config
        self._inputs, self._outputs = config.d_model, config.num_heads * config.d_kv
        self._gains: dict[str, Tensor] = {}

    def add(self, module: str, gain: Tensor) -> None:
        """Add a module that gets its inputs without their norm's ``gain``, which its down factor must supply."""
        self._gains[module] = gain

    @cached_property
    def layout(self) -> AdapterLayout:
        return AdapterLayout(tuple((module, self._inputs, self._outputs) for module in self._gains))

    def base_weight(self, module: str) -> Tensor:
        return self._checkpoint.weight(f"{module}.weight", self._outputs, self._inputs)

    def factors(self, adapters: Tensor) -> Factors:
        rank, dtype = self.layout.rank, self._checkpoint.dtype
        scale = torch.stack(list(self._gains.values()))[:, None, None] * (self.layout.alpha / rank)
        by_module = adapters.unflatten(1, (len(self._gains), -1)).transpose(0, 1)
        down, up = by_module.split([rank * self._inputs, self._outputs * rank], dim=-1)
        down, up = down.unflatten(2, (rank, -1)) * scale, up.unflatten(2, (-1, rank))
        pairs = zip(down.mT.to(dtype).unbind(), up.mT.to(dtype).unbind(), strict=True)
        return dict(zip(self._gains, pairs, strict=True))
