"""The visible tokens of a batch as the rows of one matrix, so that nothing is computed for the hidden ones.

Only attention needs tokens in their places, on the grid of [windows, places].
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

# A CPU compiles a bfloat16 product anew for every shape, and keeps it, so a grid has only this many sizes of matrix.
ROW_COUNTS = 32


class _Route(NamedTuple):
    sources: Tensor  # for each row of the result
    blanks: Tensor | None = None  # rows of the result that have no source

    def follow(self, rows: Tensor) -> Tensor:
        moved = rows.index_select(0, self.sources)
        return moved if self.blanks is None else moved.index_fill_(0, self.blanks, 0)


class _Rearrange(torch.autograd.Function):
    """Move rows one to one. Its gradient is the way back, which is much faster than PyTorch's sum over indices."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, there: _Route, back: _Route) -> Tensor:
        ctx.back = back
        return there.follow(rows)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.back.follow(gradients[0]), None, None


class Packing:
    """Rows are site after site, as many for each: a site with fewer visible tokens fills up with hidden ones."""

    def __init__(self, visible: Tensor, sites: int = 1) -> None:
        self.visible = visible
        by_site = visible.reshape(sites, -1)
        most = int(by_site.sum(1).max())  # the one wait for a GPU
        step = math.ceil(by_site.shape[1] / ROW_COUNTS)
        rows = math.ceil(max(most, 1) / step) * step
        first = torch.arange(sites, device=visible.device)[:, None] * by_site.shape[1]
        order = first + (~by_site).byte().argsort(dim=1, stable=True)
        self._kept, self._dropped = order[:, :rows].flatten(), order[:, rows:].flatten()
        self._routes: dict[int, tuple[_Route, _Route]] = {}

    def hiding(self, dtype: torch.dtype) -> Tensor:
        """Return the [windows, 1, 1, places] bias that keeps attention away from hidden tokens."""
        # Finite, so that a window with nothing visible gives no NaN.
        return torch.where(self.visible, 0.0, -1e30).to(dtype)[:, None, None]

    def pack(self, grid: Tensor) -> Tensor:
        """Turn [windows, places, ...] inputs into rows."""
        return grid.flatten(0, 1).index_select(0, self._kept)

    def _to_and_from_grid(self, heads: int) -> tuple[_Route, _Route]:
        if heads not in self._routes:
            (windows, places), device = self.visible.shape, self.visible.device
            slots = torch.arange(windows * heads * places, device=device).view(windows, heads, places).mT.flatten(0, 1)
            kept, dropped = slots[self._kept].flatten(), slots[self._dropped].flatten()
            sources = kept.new_zeros(slots.numel()).index_copy_(0, kept, torch.arange(len(kept), device=device))
            self._routes[heads] = _Route(sources, dropped), _Route(kept)
        return self._routes[heads]

    def spread(self, rows: Tensor, heads: int = 1) -> Tensor:
        """Turn [rows, heads * width] into [windows, heads, places, width], with zeros where there is no row."""
        there, back = self._to_and_from_grid(heads)
        grid = _Rearrange.apply(rows.view(len(rows) * heads, -1), there, back)
        return grid.view(len(self.visible), heads, self.visible.shape[1], -1)

    def collect(self, grid: Tensor) -> Tensor:
        """Undo ``spread``."""
        back, there = self._to_and_from_grid(grid.shape[1])
        return _Rearrange.apply(grid.flatten(0, 2), there, back).view(len(self._kept), -1)


class Unpacked:
    """Rows that hold every place of every window."""

    def __init__(self, windows: int) -> None:
        self._windows = windows

    def spread(self, rows: Tensor, heads: int) -> Tensor:
        return rows.view(self._windows, -1, heads, rows.shape[1] // heads).transpose(1, 2)

    def collect(self, grid: Tensor) -> Tensor:
        return grid.transpose(1, 2).flatten(2).flatten(0, 1)


Rows = Packing | Unpacked
