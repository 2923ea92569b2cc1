"""Turn an exported detector back into a network that can be trained further."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from scope_daemon.training.algebra import AlgebraConv, Block
from scope_daemon.training.detector.faster_rcnn import FasterRcnn


def _exported_weights(path: Path) -> dict[str, Tensor]:
    graph = onnx.load(path).graph
    weights = {one.name: torch.tensor(onnx.numpy_helper.to_array(one)) for one in graph.initializer}
    for node in graph.node:
        if node.op_type == "QLinearConv":
            _, unit, _, kernel, step, *_, bias = node.input
            for name, scale in ((kernel, weights[step]), (bias, weights[step] * weights[unit])):
                plain = (weights[name].movedim(0, -1) * scale).movedim(-1, 0)
                weights[name.removesuffix("_quantized")] = plain
    return weights


def _unfold(layer: AlgebraConv, folded: Tensor) -> Tensor:
    """Give the layer the weights of a plain convolution, up to the returned factor for each output.

    A complex layer's outputs are [A, -B] and [B, A], each times its own batch normalisation.
    """
    size, _, inputs, *_ = layer.weight.shape
    parts = folded[None]
    if size == 2:
        upper, lower = folded.chunk(2)
        a, b = upper[:, :inputs], lower[:, :inputs]
        twice = torch.cat([lower[:, inputs:], -b], 1)
        once = torch.cat([a, upper[:, inputs:]], 1)
        ratio = (twice * once).sum((1, 2, 3), True) / (once**2).sum((1, 2, 3), True).clamp(1e-20)
        parts = torch.stack([a, b / torch.where(ratio == 0, 1, ratio)])
    # Muon's steps have a fixed size, which suits weights as large as fresh ones.
    length = (parts**2).sum((0, 2, 3, 4), True).sqrt().clamp(1e-12)
    layer.weight.copy_(2 * parts / length)
    own = layer.real_weight()
    return (own * folded).sum((1, 2, 3)) / (own**2).sum((1, 2, 3)).clamp(1e-20)


def _normalise_by(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    """Take on the statistics of these inputs, and go on computing the same function."""
    assert norm.running_mean is not None
    assert norm.running_var is not None
    mean, variance = inputs[0].mean((0, 2, 3)), inputs[0].var((0, 2, 3))
    slope = norm.weight / (norm.running_var + norm.eps).sqrt()
    norm.bias.add_(slope * (mean - norm.running_mean))
    norm.weight.copy_(slope * (variance + norm.eps).sqrt())
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance)


@torch.no_grad()
def restore(network: FasterRcnn, path: Path, sample: Tensor) -> None:
    """Export folds batch normalisation away, so its statistics come from the planes in `sample`."""
    weights, hooks, folded = _exported_weights(path), [], set()
    for name, block in network.named_modules():
        if isinstance(block, Block) and (key := f"{name}.0.weight") in weights:
            layer, norm, _ = block
            assert isinstance(layer, AlgebraConv)
            assert isinstance(norm, nn.BatchNorm2d)
            norm.reset_running_stats()
            norm.weight.copy_(_unfold(layer, weights[key]) * (1 + norm.eps) ** 0.5)
            norm.bias.copy_(weights[f"{name}.0.bias"])
            hooks.append(norm.register_forward_pre_hook(_normalise_by))
            folded.add(key)
    network.load_state_dict({k: v for k, v in weights.items() if k not in folded}, strict=False)
    network.eval()(torch.cat(list(sample), 2)[None])
    for hook in hooks:
        hook.remove()
