"""A training set held on the device that learns from it."""

import tempfile
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from scope_daemon.cells import Stage
from scope_daemon.training.sets.coco import IGNORED, Example

NOWHERE = (-1e4, -1e4, 1, 1, IGNORED, IGNORED)


class Truth(NamedTuple):
    """For each of B squares. Lists of unequal length are filled with ignored boxes, far away."""

    boxes: Tensor
    labels: Tensor
    stages: Tensor
    """IGNORED where it is not known."""
    complete: Tensor


class _Pictures:
    """Pictures of two planes and any size, end to end in half precision."""

    def __init__(self, sizes: Tensor) -> None:
        self._sizes, areas = sizes, sizes.prod(1)
        self._starts, shape = areas.cumsum(0) - areas, (int(areas.sum()), 2)
        if sizes.is_cuda:
            self._pixels = sizes.new_zeros(shape, dtype=torch.half)
        else:
            # Backed by a file, a set may be larger than the memory.
            with tempfile.TemporaryFile() as file:
                self._pixels = torch.from_numpy(np.memmap(file, np.float16, "w+", shape=shape))

    def put(self, number: int, planes: Tensor) -> None:
        self._pixels[int(self._starts[number]) :][: planes[0].numel()] = planes.flatten(1).T

    def squares(self, numbers: Tensor, corners: Tensor, side: int) -> Tensor:
        """(B, 2, side, side). Edges repeat."""
        sizes = self._sizes[numbers, :, None]
        steps = corners[..., None] + torch.arange(side, device=corners.device)
        x, y = steps.clamp(min=0).minimum(sizes - 1).unbind(1)
        rows = self._starts[numbers, None] + y * sizes[:, 0]
        pixels = self._pixels.view(torch.int32)[:, 0].take(rows[..., None] + x[:, None])
        return pixels[..., None].view(torch.half).permute(0, 3, 1, 2).float()


def _notes(example: Example) -> Tensor:
    stages = [list(Stage).index(stage) if stage else IGNORED for stage in example.stages]
    notes = np.column_stack([example.boxes, example.labels, stages])
    return torch.from_numpy(np.vstack([notes, NOWHERE]) - NOWHERE).float()


class Fields:
    def __init__(self, examples: list[Example], device: torch.device) -> None:
        images = [example.image for example in examples]
        self.sizes = torch.tensor([(image.width, image.height) for image in images], device=device)
        self._complete = torch.tensor([image.complete for image in images], device=device)
        self._nowhere = torch.tensor(NOWHERE, device=device)
        self._notes = pad_sequence(list(map(_notes, examples)), True).to(device) + self._nowhere
        self._waves, self._tints = _Pictures(self.sizes), _Pictures((self.sizes + 1) // 2)
        for number, example in enumerate(examples):
            amplitude, phase = torch.from_numpy(example.planes()).to(device).float()
            self._waves.put(number, amplitude * torch.stack([phase.cos(), phase.sin()]))
            if (tint := example.tint(example.best_colouring)) is not None:
                self._tints.put(number, torch.from_numpy(tint).to(device))

    def squares(self, numbers: Tensor, corners: Tensor, side: int) -> tuple[Tensor, Tensor]:
        """From even corners: the wave's two parts (B, 2, side, side), and the tint at half that."""
        return (
            self._waves.squares(numbers, corners, side),
            self._tints.squares(numbers, corners // 2, side // 2),
        )

    def truth(self, numbers: Tensor, corners: Tensor, side: int) -> Truth:
        """What reaches into each square, placed from its corner."""
        notes = self._notes[numbers]
        notes[..., :2] -= corners[:, None]
        near = ((notes[..., :2] - side / 2).abs() < (side + notes[..., 2:4]) / 2).all(-1)
        order = near.float().topk(max(int(near.sum(1).max()), 1)).indices[..., None]
        notes = notes.where(near[..., None], self._nowhere).take_along_dim(order, 1)
        labels, stages = notes[..., 4:].long().unbind(-1)
        return Truth(notes[..., :4], labels, stages, self._complete[numbers])

    def any_box(self, numbers: Tensor, label: int) -> tuple[Tensor, Tensor]:
        """The centre of a random box with this label in each field, and whether there is one."""
        notes = self._notes[numbers]
        lot, chosen = (torch.rand_like(notes[..., 4]) * (notes[..., 4] == label)).max(1)
        return notes.take_along_dim(chosen[:, None, None], 1)[:, 0, :2], lot > 0
