"""A detector's training run: a folder with its settings and its latest checkpoint."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor, nn

from scope_daemon.detection.detector import Detector, DetectorInfo
from scope_daemon.errors import ScopeError
from scope_daemon.files import write_bytes
from scope_daemon.training.detector import unfolding
from scope_daemon.training.detector.backbone import Variant
from scope_daemon.training.detector.batches import batch
from scope_daemon.training.detector.faster_rcnn import FasterRcnn, build
from scope_daemon.training.detector.fields import Fields
from scope_daemon.training.detector.hard_examples import HardExamples
from scope_daemon.training.detector.losses import detection_loss, refinement_loss
from scope_daemon.training.detector.scoring import patient_hash
from scope_daemon.training.fitting import best_device, fit
from scope_daemon.training.sets.coco import Example

SETTINGS, CHECKPOINT, REFINEMENT = "run.json", "checkpoint.pt", "refinement.pt"
RATES = {"compact": 5e-3, "paper": 1e-4}
CELLS_A_CROP = 8
"""The refinement head's batches are so many times as large."""
TUNING_SHARE = 0.15
"""Of that rate, for a run that starts from a trained model and should not forget what it knew."""


class Recipe(BaseModel, frozen=True):
    preset: str = "compact"
    variant: Variant = "complex"
    steps: int
    refinement_steps: int
    rate: float | None = None
    batch: int = 12
    minutes: float | None = None
    seed: int = 0

    def on(self, examples: list[Example], start_from: Path | None = None) -> "Run":
        sizes = {round(example.image.pixel_um, 4) for example in examples}
        if len(sizes) != 1:
            raise ScopeError(f"Training needs fields of one pixel size, not {sorted(sizes)} um.")
        if not (self.steps or start_from):
            raise ScopeError("0 steps train nothing. Give more, or a model to start from.")
        seen = {patient_hash(example.patient) for example in examples}
        if start_from:
            earlier = _described(start_from)
            if isinstance(earlier, DetectorInfo) and earlier.format == 1:
                raise ScopeError(
                    f"{start_from} has the layers of release 0.1.0. It still detects, but "
                    "training needs a newer model to start from."
                )
            if (earlier.preset, earlier.variant) != (self.preset, self.variant):
                raise ScopeError(
                    f"{start_from} is {earlier.preset} and {earlier.variant}. Ask for the same."
                )
            seen.update(earlier.seen_patients)
        rate = self.rate or RATES[self.preset] * (TUNING_SHARE if start_from else 1)
        settings = self.model_dump() | {"rate": rate}
        return Run(**settings, pixel_um=sizes.pop(), seen_patients=tuple(sorted(seen)))


class Run(Recipe, frozen=True):
    rate: float
    pixel_um: float
    seen_patients: tuple[str, ...]
    """Hashes of those that it, or the model that it started from, learnt from."""


def _settings(folder: Path) -> Run:
    try:
        return Run.model_validate_json((folder / SETTINGS).read_bytes())
    except (FileNotFoundError, ValidationError):
        raise ScopeError(
            f"{folder} holds no run of this version. Give a folder that `train` wrote, or an "
            "exported model."
        ) from None


def _described(path: Path) -> Run | DetectorInfo:
    return _settings(path) if path.is_dir() else Detector(path).info


def stepper(advance: Callable[[int], None]) -> Callable[[int, float], None]:
    """A `report` that moves a progress bar to each step, past those done before a resume."""
    done = 0

    def report(step: int, _: float) -> None:
        nonlocal done
        advance(step - done)
        done = step

    return report


def _network(run: Run) -> FasterRcnn:
    network = build(run.preset, run.variant)
    network.refinement = network.refinement if run.refinement_steps else None
    return network


def train(
    run: Run,
    examples: list[Example],
    folder: Path,
    report: Callable[[int, float], None],
    start_from: Path | None = None,
) -> None:
    """Train the Faster-RCNN and then its refinement head, or go on where the same run stopped."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / CHECKPOINT).exists() and _settings(folder) != run:
        raise ScopeError(
            f"{folder} holds a run with other settings or data. Choose another folder."
        )
    write_bytes(folder / SETTINGS, run.model_dump_json(indent=1).encode())
    torch.manual_seed(run.seed)
    device, network = best_device(), _network(run)
    fields = Fields(examples, device)
    if start_from and start_from.is_dir():
        network.load_state_dict(load(start_from)[1].state_dict(), strict=False)
    elif start_from:
        unfolding.restore(network, start_from, batch(fields, run.batch)[0].cpu())
    network.to(device)

    def stage(
        part: nn.Module, loss_at: Callable[[int], Tensor], name: str, steps: int, before: int
    ) -> None:
        fit(
            part,
            loss_at,
            steps=steps,
            seed=run.seed,
            rate=run.rate,
            muon=True,
            seconds=run.minutes and 60 * run.minutes * steps / (run.steps + run.refinement_steps),
            checkpoint=(folder / name).read_bytes() if (folder / name).exists() else None,
            save=partial(write_bytes, folder / name),
            report=lambda step, loss: report(before + step, loss),
        )

    def first_loss(_: int) -> Tensor:
        with torch.autocast(device.type, enabled=False):
            drawn = batch(fields, run.batch)
        return detection_loss(network, *drawn)

    stage(network, first_loss, CHECKPOINT, run.steps, 0)
    if head := network.refinement:
        hard = HardExamples(network, fields)

        def second_loss(_: int) -> Tensor:
            with torch.autocast(device.type, enabled=False):
                drawn = hard.batch(CELLS_A_CROP * run.batch)
            return refinement_loss(head, *drawn)

        stage(head, second_loss, REFINEMENT, run.refinement_steps, run.steps)


def load(folder: Path) -> tuple[Run, FasterRcnn]:
    run = _settings(folder)
    network = _network(run)
    for part, name, steps in (
        (network, CHECKPOINT, run.steps),
        (network.refinement, REFINEMENT, run.refinement_steps),
    ):
        if part:
            state = (
                torch.load(folder / name, map_location="cpu") if (folder / name).exists() else {}
            )
            if state.get("step") != steps:
                raise ScopeError(
                    f"The run in {folder} is not finished. Give `train` the same command again."
                )
            part.load_state_dict(state["network"])
    return run, network.eval()
