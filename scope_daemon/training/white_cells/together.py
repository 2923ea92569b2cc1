"""Train several small networks on the same batches.

Such networks leave a GPU waiting for Python. So there a whole step is recorded once and replayed,
and nothing in a step may read a value back or make a tensor from a list.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor, nn

from scope_daemon.threads import keep_freed_memory
from scope_daemon.training.fitting import as_matrix, half_precision, scheduled

RATE = 6e-3
PRETRAINED_RATE = 1e-3
STEPS_BEFORE_RECORDING = 3
Advance = Callable[[float], None]


@cache
def _stream(number: int) -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def answers(networks: Sequence[nn.Module], inputs: Sequence[Tensor]) -> Tensor:
    """(networks, N, outputs), each for its own input. A GPU runs them side by side."""
    with half_precision(inputs[0].device):
        if not inputs[0].is_cuda:
            return torch.stack([n(x) for n, x in zip(networks, inputs, strict=True)]).float()
        main, found = torch.cuda.current_stream(), []
        for number, network in enumerate(networks):
            _stream(number).wait_stream(main)
            with torch.cuda.stream(_stream(number)):
                found.append(network(inputs[number]))
        for number in range(len(networks)):
            main.wait_stream(_stream(number))
        return torch.stack(found).float()


class _Muon:
    """Muon for algebra weights of one shape. Torch's takes them one by one, at a fixed rate."""

    def __init__(self, weights: list[nn.Parameter], rate: Tensor) -> None:
        self._weights, self._rate = weights, rate
        self._views = [as_matrix(weight.detach()) for weight in weights]
        self._momentum = torch.zeros_like(torch.stack(self._views))

    def step(self) -> None:
        slope = torch.stack([as_matrix(w.grad) for w in self._weights if w.grad is not None])
        way = slope.lerp(self._momentum.lerp_(slope, 0.1), 0.9)
        way = (way / (way.norm(dim=(1, 2), keepdim=True) + 1e-7)).bfloat16()
        # Newton-Schulz steps, which bring every singular value near 1.
        for _ in range(5):
            gram = way @ way.mT
            way = way.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), way, beta=3.4445)
        now = torch.stack(self._views)
        moved = now - self._rate * (0.1 * now + 0.2 * max(way.shape[1:]) ** 0.5 * way)
        torch._foreach_copy_(self._views, moved.unbind())


def _replayed(step: Callable[[], None]) -> Callable[[], None]:
    """The first calls are made as usual, since they choose kernels and set up the optimiser."""
    torch.backends.cudnn.benchmark = True
    graph, aside, calls = torch.cuda.CUDAGraph(), _stream(-1), 0

    def call() -> None:
        nonlocal calls
        if (calls := calls + 1) <= STEPS_BEFORE_RECORDING:
            torch.cuda.synchronize()
            with torch.cuda.stream(aside):
                step()
            torch.cuda.synchronize()
            return
        if calls == STEPS_BEFORE_RECORDING + 1:
            with torch.cuda.graph(graph, stream=aside):
                step()
        graph.replay()

    return call


def fit_together(
    networks: Sequence[nn.Module], loss: Callable[[], Tensor], steps: int, advance: Advance
) -> None:
    """Hidden algebra layers learn by Muon and the rest by AdamW, more slowly in a ResNet."""
    keep_freed_memory()
    everything = nn.ModuleList(networks).train()
    device = next(everything.parameters()).device
    rates = {peak: torch.zeros((), device=device) for peak in (RATE, PRETRAINED_RATE)}
    hidden, others = defaultdict(list), defaultdict(list)
    for network in networks:
        of_an_algebra = any(weight.ndim == 5 for weight in network.parameters())
        for weight in network.parameters():
            if weight.ndim == 5 and weight.shape[0] * weight.shape[2] > 4:
                hidden[as_matrix(weight).shape].append(weight)
            else:
                others[RATE if of_an_algebra else PRETRAINED_RATE, weight.ndim > 1].append(weight)
    groups = [
        {"params": weights, "lr": rates[peak], "weight_decay": 0.05 * decays}
        for (peak, decays), weights in others.items()
    ]
    adam = torch.optim.AdamW(groups, fused=True, capturable=device.type == "cuda")
    muons = [_Muon(weights, rates[RATE]) for weights in hidden.values()]

    def step() -> None:
        everything.zero_grad()
        torch.autograd.backward(loss())
        adam.step()
        for muon in muons:
            muon.step()

    take = _replayed(step) if device.type == "cuda" else step
    for number in range(steps):
        for peak, rate in rates.items():
            rate.fill_(scheduled(peak, number, steps))
        take()
        advance(1 / steps)
    everything.eval().zero_grad()
