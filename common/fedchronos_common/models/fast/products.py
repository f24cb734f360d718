"""Products with a frozen matrix.

On a CPU, PyTorch gives float32 products to MKL, which uses an AMD core at half its speed. oneDNN, which already takes
the bfloat16 ones, does not; PyTorch's compiler reaches it by the same operator.
"""

from typing import Any

import torch
from torch import Tensor

_INSTEAD_OF_MKL = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


class _ThroughOneDnn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrix: Tensor) -> Tensor:
        ctx.matrix = matrix
        # The operator may return a view, to which a caller could not add in place.
        return torch.ops.mkldnn._linear_pointwise(rows, matrix.T, None, "none", [], "").detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return frozen_product(gradients[0], ctx.matrix.T), None


def frozen_product(rows: Tensor, matrix: Tensor) -> Tensor:
    """Return ``rows @ matrix``, with no gradient for the matrix."""
    if _INSTEAD_OF_MKL and rows.is_cpu and rows.dtype == torch.float32:
        return _ThroughOneDnn.apply(rows, matrix)
    return rows @ matrix
