"""One LoRA adapter per site inside any library model, by swapping some of its linear layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from fedchronos_common.artifacts.adapter import AdapterLayout

# Sites train side by side in threads, on one model, so the adapters in use belong to the thread and not to the model.
_FACTORS: ContextVar[tuple[Tensor, ...]] = ContextVar("factors")


class _SiteLinear(nn.Module):
    def __init__(self, frozen: nn.Linear, number: int, scale: float) -> None:
        super().__init__()
        self.frozen, self.number, self.scale = frozen, number, scale

    @property
    def weight(self) -> Tensor:
        return self.frozen.weight

    def forward(self, inputs: Tensor) -> Tensor:
        down, up = _FACTORS.get()[2 * self.number : 2 * self.number + 2]
        change = (inputs.reshape(len(down), -1, inputs.shape[-1]) @ down.mT * self.scale) @ up.mT
        return self.frozen(inputs) + change.view(*inputs.shape[:-1], -1)


class SiteLora:
    """The part of a ``Backbone`` that adapts a model which runs on its library's own layers."""

    targets: tuple[str, ...]  # the names of the adapted linear layers

    def __init__(self, model: Any, device: torch.device) -> None:
        self.model, self.device = model.requires_grad_(False).eval().to(device), device
        self._modules = {
            name: module for name, module in model.named_modules() if name.rpartition(".")[2] in self.targets
        }
        self.layout = AdapterLayout(
            tuple((name, linear.in_features, linear.out_features) for name, linear in self._modules.items())
        )
        scale = self.layout.alpha / self.layout.rank
        for number, (name, linear) in enumerate(self._modules.items()):
            model.set_submodule(name, _SiteLinear(linear, number, scale))

    def base_weight(self, module: str) -> Tensor:
        return self._modules[module].weight

    @contextmanager
    def adapted(self, adapters: Tensor) -> Iterator[None]:
        parts = zip(adapters.split(self.layout.sizes, dim=1), self.layout.shapes.values(), strict=True)
        token = _FACTORS.set(tuple(part.unflatten(1, shape) for part, shape in parts))
        try:
            yield
        finally:
            _FACTORS.reset(token)
