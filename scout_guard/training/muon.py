"""Muon (Jordan et al., 2024). Torch's own always uses bfloat16, which is slow on most CPUs."""

from typing import cast

import torch
from torch import Tensor

from scout_guard.runtime.precision import FAST_FLOAT

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4


@torch.no_grad()
def muon_step(matrix: Tensor, momentum: Tensor, rate: float) -> None:
    """Move a matrix along its orthogonalised momentum, about as far as AdamW would move it."""
    gradient = cast(Tensor, matrix.grad)
    momentum.lerp_(gradient, 1 - _MOMENTUM)
    direction = _orthogonalised(gradient.lerp(momentum, _MOMENTUM))
    matrix.mul_(1 - 0.05 * rate).sub_(direction, alpha=0.2 * rate * max(matrix.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = (matrix / (matrix.norm() + 1e-12)).to(FAST_FLOAT)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
