"""Commands for white cells."""

import math
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from scope_daemon.cli.common import (
    AsJson,
    ModelFile,
    Seed,
    check_output,
    note,
    print_json,
    progress,
)
from scope_daemon.errors import ScopeError

if TYPE_CHECKING:
    from scope_daemon.detection.blasts import BlastScorer, Verdict
    from scope_daemon.training.white_cells.crops import Crop

BATCH = 32


def _a_number(pixel_um: float | None) -> float | None:
    if pixel_um and math.isnan(pixel_um):
        raise ScopeError("--pixel-um 'nan' is not a number that can be used.")
    return pixel_um


Crops = Annotated[
    list[Path],
    Argument(help="Folders or zip files of labelled crops. docs/white-cells.md gives the names."),
]
_pixel_size = partial(Option, min=0.002, max=1, callback=_a_number)
PixelSize = Annotated[
    float | None,
    _pixel_size(help="The pictures' pixel at the slide. Unless given, it is judged from each one."),
]
Epochs = Annotated[int, Option(min=1)]
HoldOut = Annotated[
    bool, Option("--hold-out", help="Leave out a quarter of the subjects on glass, to measure on.")
]
OnnxFile = Annotated[Path, Option("--output", "-o", help="The ONNX file.")]


def _pictures_in(name: str) -> list[str]:
    from scope_daemon.recording.pictures import SUFFIXES

    if not Path(name).is_dir():
        return [name]
    found = (path for path in Path(name).rglob("[!.]*") if path.suffix.lower() in SUFFIXES)
    return sorted(map(str, found)) or [name]


def _judge_files(
    scorer: "BlastScorer", names: list[str], pixel_um: float | None
) -> list["Verdict | ScopeError"]:
    from scope_daemon.recording.pictures import read_reduced

    crops, errors = [], {}
    for number, name in enumerate(names):
        try:
            if (path := Path(name)).is_dir():
                raise ScopeError(f"{name} holds no PNG, JPEG, TIFF or BMP files.")
            rgb, step = read_reduced(path, name)
            crops.append((rgb, pixel_um and pixel_um * step))
        except ScopeError as error:
            errors[number] = error
    found = iter(scorer.judge(crops))
    return [errors.get(number) or next(found) for number in range(len(names))]


def classify_cells(
    images: Annotated[
        list[str], Argument(metavar="IMAGE...", help="Crops of one cell each, or folders of them.")
    ],
    as_json: AsJson = False,
    model: ModelFile = None,
    pixel_um: PixelSize = None,
) -> None:
    """Name white cells, and score their likeness to blasts. It is never a diagnosis."""
    from scope_daemon.detection.blasts import DEFAULT_MODEL, BlastScorer, Verdict
    from scope_daemon.threads import in_parallel

    names = [name for image in images for name in _pictures_in(image)]
    scorer = BlastScorer(model or DEFAULT_MODEL)
    with progress("Scoring", len(names)) as advance:

        def judge(first: int) -> list[Verdict | ScopeError]:
            advance(BATCH)
            return _judge_files(scorer, names[first : first + BATCH], pixel_um)

        found = [one for batch in in_parallel(judge, range(0, len(names), BATCH)) for one in batch]
    verdicts = [one if isinstance(one, Verdict) else Verdict(reason=str(one)) for one in found]
    rows = list(zip(names, verdicts, strict=True))
    if as_json:
        print_json([{"file": name, **verdict._asdict()} for name, verdict in rows])
    else:
        for name, (score, kind, reason) in rows:
            print(f"{'-':27}  {name}  {reason}" if reason else f"{score:.3f}  {kind:20}  {name}")
    if errors := [str(one) for one in found if isinstance(one, ScopeError)]:
        note("\n".join(errors))
        raise Exit(1)


def compare_algebras(
    crops: Crops,
    output: Annotated[
        Path, Option("--output", "-o", help="A folder for the figures. The same command resumes.")
    ],
    repeats: Annotated[int, Option(min=1)] = 10,
    epochs: Epochs = 20,
    split: Annotated[
        Literal["random", "subject"],
        Option(help="Halves at random as in the paper, or by subject."),
    ] = "random",
    resnet: Annotated[bool, Option("--resnet", help="Add a ResNet-18, trained alike.")] = False,
    resnet_weights: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="Add one that starts from this safetensors file."),
    ] = None,
    pixel_um: PixelSize = None,
    seed: Seed = 0,
) -> None:
    """Run the leukemia paper's experiment: 18 configurations, box plots and t-tests."""
    from scope_daemon.training.white_cells import experiment
    from scope_daemon.training.white_cells.crops import load_crops
    from scope_daemon.training.white_cells.learning import RESNET, Design

    designs = [*experiment.CONFIGURATIONS]
    if resnet:
        designs.append(Design(RESNET, "rgb"))
    if resnet_weights:
        designs.insert(0, Design(RESNET, "rgb", resnet_weights))
    with progress("Training", repeats) as advance:
        scores = experiment.run(
            load_crops(crops, pixel_um), designs, output, split, repeats, epochs, seed, advance
        )
    print(experiment.write_figures(scores, output))


def _training_crops(sources: list[Path], pixel_um: float | None, hold_out: bool) -> list["Crop"]:
    from scope_daemon.training.white_cells.crops import held_out, load_crops

    crops = load_crops(sources, pixel_um)
    return list(compress(crops, ~held_out(crops))) if hold_out else crops


def train_blasts(
    crops: Crops,
    output: OnnxFile,
    algebra: Annotated[str, Option(help="real, or one of A[-1,-1] ... B[+1,+1].")] = "A[+1,+1]",
    encoding: Annotated[Literal["rgb", "hsv"], Option()] = "rgb",
    epochs: Epochs = 45,
    pixel_um: PixelSize = None,
    microscope: Annotated[
        bool,
        Option("--microscope", help="Also learn the cells as the simulated microscope shows them."),
    ] = False,
    teacher: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="Learn from a ResNet-18 with these weights too."),
    ] = None,
    calibrate: Annotated[
        bool, Option("--calibrate", help="Set the threshold by cross-validation over subjects.")
    ] = False,
    hold_out: HoldOut = False,
    seed: Seed = 0,
) -> None:
    """Train the white-cell network on the crops, and export it."""
    from scope_daemon.training.white_cells import learning, recipe
    from scope_daemon.training.white_cells.microscope import with_scanned_copies

    check_output(output)
    cells = _training_crops(crops, pixel_um, hold_out)
    with progress("Training", 1) as advance:
        cells = with_scanned_copies(cells, seed) if microscope else cells
        design = learning.Design(algebra, encoding)
        model, *twins = recipe.made(design, cells, epochs, seed, advance, teacher, calibrate)
    learning.export(model, output)
    for line in recipe.how_the_twins_did(twins, cells, seed):
        print(line)


def train_finder(
    crops: Crops,
    output: OnnxFile,
    pixel_um: Annotated[float, _pixel_size(help="The crops' pixel at the slide.")],
    epochs: Epochs = 20,
    hold_out: HoldOut = False,
    seed: Seed = 0,
) -> None:
    """Train the network that finds the cell in a crop, on photographs with one in the middle."""
    from scope_daemon.training.white_cells import learning
    from scope_daemon.training.white_cells.microscope import drawn_like

    check_output(output)
    cells = _training_crops(crops, pixel_um, hold_out)
    with progress("Training", 1) as advance:
        learning.train_finder(cells + drawn_like(cells, seed), epochs, seed, output, advance)
