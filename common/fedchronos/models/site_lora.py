"""One LoRA adapter per site inside any library model, by swapping some of its linear layers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from fedchronos.adapter import AdapterLayout

# Sites train side by side in threads, on one model, so the adapters in use belong to the thread and not to the model.
_FACTORS: ContextVar[tuple[Tensor, ...]] = ContextVar("factors")


def adapted_modules(model: nn.Module, targets: tuple[str, ...] = (".q", ".v")) -> dict[str, Any]:
    return {name: module for name, module in model.named_modules() if name.endswith(targets)}


def layout_of(modules: dict[str, Any]) -> AdapterLayout:
    return AdapterLayout(tuple((name, linear.in_features, linear.out_features) for name, linear in modules.items()))


class _SiteLinear(nn.Module):
    def __init__(self, frozen: nn.Linear, number: int, scale: float, window_axis: int) -> None:
        super().__init__()
        self.frozen, self.number, self.scale, self.window_axis = frozen, number, scale, window_axis

    @property
    def weight(self) -> Tensor:
        return self.frozen.weight

    def forward(self, inputs: Tensor) -> Tensor:
        down, up = _FACTORS.get()[2 * self.number : 2 * self.number + 2]
        by_window = inputs.movedim(self.window_axis, 0)
        change = (by_window.reshape(len(down), -1, inputs.shape[-1]) @ down.mT * self.scale) @ up.mT
        return self.frozen(inputs) + change.view(*by_window.shape[:-1], -1).movedim(0, self.window_axis)


class SiteLora:
    """The part of a ``Backbone`` that all models without a faster path of their own share."""

    targets: tuple[str, ...] = (".q", ".v")

    def __init__(
        self, model: Any, device: torch.device, dtype: torch.dtype, window_axis: Callable[[str], int] = lambda _: 0
    ) -> None:
        self.model, self.device, self.dtype = model.requires_grad_(False).eval().to(device), device, dtype
        self._modules = adapted_modules(model, self.targets)
        self.layout = layout_of(self._modules)
        scale = self.layout.alpha / self.layout.rank
        for number, (name, linear) in enumerate(self._modules.items()):
            model.set_submodule(name, _SiteLinear(linear, number, scale, window_axis(name)))

    def base_weight(self, module: str) -> Tensor:
        return self._modules[module].weight

    @contextmanager
    def adapted(self, adapters: Tensor) -> Iterator[None]:
        parts = zip(adapters.split(self.layout.sizes, dim=1), self.layout.shapes.values(), strict=True)
        token = _FACTORS.set(tuple(part.unflatten(1, shape) for part, shape in parts))
        try:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
                yield
        finally:
            _FACTORS.reset(token)
