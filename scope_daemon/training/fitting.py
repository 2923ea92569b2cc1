"""A training loop for one network: seeded, resumable, on CPU or GPU."""

import io
import math
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from scope_daemon.errors import ScopeError
from scope_daemon.threads import keep_freed_memory

CHECKPOINT_EVERY = 200
WARM_UP = 100


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def half_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, native)


def as_matrix(weight: Tensor) -> Tensor:
    """Outputs by inputs. The weights of an algebra have its components in front."""
    return weight.flatten(0, int(weight.ndim == 5)).flatten(1)


class _Optimiser:
    """AdamW, and if asked Muon for the hidden layers, which then learn several times as fast."""

    def __init__(self, network: nn.Module, muon: bool) -> None:
        weights = [p for p in network.parameters() if p.ndim > 1]
        hidden = [p for p in weights if muon and min(as_matrix(p).shape) >= 16]
        # Muon takes only matrices, so it is given views of the weights.
        self._views = {p: as_matrix(p.detach()) for p in hidden}
        groups = [
            {"params": [p for p in weights if p not in self._views], "weight_decay": 0.05},
            {"params": [p for p in network.parameters() if p.ndim == 1], "weight_decay": 0},
        ]
        self.parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, fused=True)]
        if hidden:
            views = list(self._views.values())
            self.parts.append(torch.optim.Muon(views, momentum=0.9, adjust_lr_fn="match_rms_adamw"))

    def step(self, rate: float) -> None:
        for weight, view in self._views.items():
            view.grad = None if weight.grad is None else as_matrix(weight.grad)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = rate
            part.step()


def scheduled(peak: float, step: int, steps: int) -> float:
    """The learning rate warms up, and then falls along a cosine."""
    warmth = min(1, (step + 1) / min(WARM_UP, 0.1 * steps))
    return peak * warmth * (1 + math.cos(math.pi * step / steps)) / 2


def fit(
    network: nn.Module,
    loss_at: Callable[[int], Tensor],
    *,
    steps: int,
    seed: int,
    rate: float,
    muon: bool = False,
    seconds: float | None = None,
    checkpoint: bytes | None = None,
    save: Callable[[bytes], None] | None = None,
    report: Callable[[int, float], None] = lambda step, loss: None,
) -> None:
    """Train in place. `save` gets a checkpoint now and then, from which a later call goes on.

    If it falls behind, it skips steps so as to end within `seconds`, at the end of its schedule.
    """
    keep_freed_memory()
    device = next(network.parameters()).device
    optimiser, first = _Optimiser(network, muon), 0
    if checkpoint:
        state = torch.load(io.BytesIO(checkpoint), map_location=device)
        network.load_state_dict(state["network"])
        for part, saved in zip(optimiser.parts, state["optimisers"], strict=True):
            part.load_state_dict(saved)
        first = state["step"]

    def keep(step: int) -> None:
        if save:
            optimisers, buffer = [part.state_dict() for part in optimiser.parts], io.BytesIO()
            state = {"network": network.state_dict(), "optimisers": optimisers, "step": step}
            torch.save(state, buffer)
            save(buffer.getvalue())

    network.train()
    began, kept = time.monotonic(), first
    for step in range(first, steps):
        if seconds and WARM_UP < step < first + steps * (time.monotonic() - began) / seconds - 1:
            continue
        torch.manual_seed(seed * 1_000_003 + step)
        with half_precision(device):
            loss = loss_at(step)
        network.zero_grad()
        torch.autograd.backward(loss)
        if not nn.utils.clip_grad_norm_(network.parameters(), 5).isfinite():
            raise ScopeError(
                f"Step {step} gave a gradient that is not finite. Check the fields for NaN."
            )
        optimiser.step(scheduled(rate, step, steps))
        report(step + 1, loss.item())
        if step + 1 >= kept + CHECKPOINT_EVERY:
            keep(kept := step + 1)
    keep(steps)
    network.eval()
