"""One optimiser that applies Muon (Jordan et al. 2024) to weight matrices and AdamW to other parameters."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
ADAM_UPDATE_RMS = 0.2  # Muon's update is scaled to this, so both groups share one learning rate


def _orthogonalise_updates(updates: Tensor, dtype: torch.dtype) -> Tensor:
    """Apply Newton-Schulz iterations to (matrices, rows, columns)."""
    transpose = updates.shape[1] > updates.shape[2]
    x = ((updates.mT if transpose else updates) / updates.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)).to(
        dtype
    )
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if transpose else x).to(updates.dtype)


class Muon(torch.optim.AdamW):
    def __init__(self, params: dict[str, Any], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for name, weight in params.items():
            is_matrix = weight.ndim > 1 and min(weight.shape[0], weight[0].numel()) >= 32
            (matrices if is_matrix and "embed" not in name else others).append(weight)
        groups = [{"params": matrices, "weight_decay": weight_decay}, {"params": others, "weight_decay": 0.0}]
        super().__init__(groups, lr=lr, betas=(0.9, 0.98))
        self.dtype = dtype

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        by_shape = defaultdict(list)  # matrices of one shape are updated as a batch, which saves GPU launches
        for weight in self.param_groups[0]["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            self._update_matrices(weights)
        super().step()
        return loss

    @torch.no_grad()
    def _update_matrices(self, weights: list[Any]) -> None:
        lr, weight_decay = self.param_groups[0]["lr"], self.param_groups[0]["weight_decay"]
        gradients = [weight.grad for weight in weights]
        for weight in weights:
            if not (state := self.state[weight]):
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            weight.grad = None  # AdamW skips parameters without a gradient
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        nesterov = torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)
        updates = _orthogonalise_updates(nesterov.flatten(2), self.dtype)
        step_size = lr * ADAM_UPDATE_RMS * max(updates.shape[1:]) ** 0.5
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        torch._foreach_sub_(weights, updates.reshape(nesterov.shape).contiguous().unbind(), alpha=step_size)
