"""Make sets, and train, export and evaluate a detector. Those three need the extra `train`."""

import math
import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from scope_daemon.cli.common import ModelFile, Seed, check_output, note, print_json, progress

CocoSet = Annotated[
    Path,
    Argument(help="A folder with annotations.json and the reconstructed fields that it names."),
]
Steps = Annotated[int, Option(min=0, help="For the Faster-RCNN. 0 keeps that of --start-from.")]
RefinementSteps = Annotated[
    int, Option(min=0, help="For the refinement head, which needs thousands. 0 leaves it out.")
]
Preset = Annotated[Literal["compact", "paper"], Option()]
Variant = Annotated[Literal["intensity", "real", "complex"], Option()]
FalseRate = Annotated[
    float,
    Option(min=0, max=0.5, help="The share of healthy cells that the threshold lets through."),
]
STEPS = 6000
FALSE_RATE = 0.0012


def make_set(
    data: Annotated[Path, Argument(help="The folder of public data that the model's card names.")],
    output: Annotated[Path, Option("--output", "-o")],
    fields: Annotated[int, Option(min=0, help="Training fields, 4 MB each.")] = 1000,
    held_out: Annotated[
        bool, Option(help="Also make the fields that set the threshold and test the model.")
    ] = True,
    seed: Seed = 0,
    minutes: Annotated[
        float, Option(min=0, help="Begin no field after so long.", show_default=False)
    ] = math.inf,
) -> None:
    """Pass the public photographs through the simulated microscope, to make a training set."""
    from scope_daemon.reconstruction.field import warm_up
    from scope_daemon.training.sets.public import Sources
    from scope_daemon.training.sets.writing import write_set

    deadline, sources = time.monotonic() + 60 * minutes, Sources.load(data)
    plans = sources.training(fields, seed) if fields else []
    if held_out:
        plans += sources.held_out("threshold", seed) + sources.held_out("test", seed)
    warm_up()
    with progress("Imaging", len(plans)) as advance:
        write_set([plan.entry for plan in plans], output, seed, advance, deadline)


def propose(
    sources: Annotated[
        list[Path],
        Argument(help="Recordings, one a patient, or photographs in a folder for each patient."),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The new set's folder.")],
    tiles: Annotated[int, Option(min=1, max=100, help="From each, of about 200 cells.")] = 4,
    pixel_um: Annotated[
        float | None, Option(min=0.01, max=5, help="A photograph's pixel at the slide.")
    ] = None,
    model: ModelFile = None,
) -> None:
    """Make a set from your own slides, with boxes to correct in CVAT, Label Studio or QuPath."""
    from scope_daemon.detection.detector import DEFAULT_MODEL, Detector
    from scope_daemon.training.sets import corrections, proposals

    detector = Detector(model or DEFAULT_MODEL)
    with progress("Reading", len(sources)) as advance:
        proposals.propose(sources, output, detector, tiles, pixel_um, advance)
    note(f"Correct the boxes in {output / corrections.FOLDER}, and then run `correct`.")


def correct(
    folder: CocoSet,
    files: Annotated[
        list[Path], Argument(help="COCO files, or QuPath's GeoJSON for each picture.")
    ],
) -> None:
    """Take corrected boxes back into a set that `propose` made."""
    from scope_daemon.training.sets import corrections

    note(f"Took the boxes of {corrections.take_back(folder, files)} pictures.")


def train(
    folder: CocoSet,
    output: Annotated[
        Path, Option("--output", "-o", help="The run's folder. The same command again resumes it.")
    ],
    steps: Steps = STEPS,
    refinement_steps: RefinementSteps = STEPS,
    preset: Preset = "compact",
    variant: Variant = "complex",
    seed: Seed = 0,
    start_from: Annotated[
        Path | None,
        Option(help="An exported model or an earlier run, whose weights this one starts with."),
    ] = None,
    rate: Annotated[
        float | None,
        Option(min=1e-6, help="The highest learning rate. By default it is low with --start-from."),
    ] = None,
    batch: Annotated[int, Option(min=1, help="Crops in a step. A GPU takes 128 with ease.")] = 12,
    minutes: Annotated[
        float | None, Option(min=0.01, help="Skip steps if need be, so that they end in this time.")
    ] = None,
) -> None:
    """Train a detector on a COCO set, on the GPU if there is one."""
    from scope_daemon.training.detector import runs
    from scope_daemon.training.sets import coco

    examples = coco.part(coco.load_set(folder), "train")
    recipe = runs.Recipe(
        steps=steps,
        refinement_steps=refinement_steps,
        preset=preset,
        variant=variant,
        rate=rate,
        batch=batch,
        minutes=minutes,
        seed=seed,
    )
    run = recipe.on(examples, start_from)
    with progress("Training", steps + refinement_steps) as advance:
        runs.train(run, examples, output, runs.stepper(advance), start_from)


def export(
    source: Annotated[
        Path,
        Argument(help="A folder that `train` wrote, or a model to be measured again as it is."),
    ],
    folder: CocoSet,
    output: Annotated[Path, Option("--output", "-o", help="The ONNX file.")],
    false_positive_rate: FalseRate = FALSE_RATE,
) -> None:
    """Set the thresholds on one part of the set, measure on another, and write the model.

    It prints what it measured, as JSON.
    """
    from scope_daemon.training.detector.export import Draft, colourings
    from scope_daemon.training.sets import coco

    check_output(output)
    examples = coco.load_set(folder)
    tuning, testing = coco.part(examples, "threshold"), coco.part(examples, "test")
    draft = Draft.of(source, tuning)
    total = len(tuning) + len(testing) * len(colourings(tuning + testing))
    with progress("Measuring", total) as advance:
        draft = draft.measured(tuning, testing, false_positive_rate, advance)
    draft.check_useful()
    draft.save(output)
    print_json(draft.info.model_dump(include={"threshold", "unmistakable", "measured"}))


def evaluate(
    model: Annotated[Path, Argument(help="An exported detector.")],
    folder: CocoSet,
    against: Annotated[Path | None, Option(help="A second model, for McNemar's test.")] = None,
    every_field: Annotated[
        bool, Option("--all", help="Use the whole set, not only its test part.")
    ] = False,
    colour: Annotated[
        Literal["none", "centre", "ring"] | None,
        Option(help="The colour frames to use. By default, each field's best."),
    ] = None,
) -> None:
    """Print the paper's tables, and sensitivity against false-positive rate, as JSON."""
    from scope_daemon.detection.detector import Detector
    from scope_daemon.performance import Colouring
    from scope_daemon.training.detector import metrics, scoring
    from scope_daemon.training.sets import coco

    examples = coco.load_set(folder) if every_field else coco.part(coco.load_set(folder), "test")
    colouring = Colouring(colour) if colour else None
    detectors = [Detector(path) for path in (model, against) if path]
    for detector in detectors:
        scoring.check_unseen(detector.info, examples)
    with progress("Scoring", len(examples) * len(detectors)) as advance:
        scored = [
            (scoring.score_set(detector, examples, colouring, advance), detector.info.threshold)
            for detector in detectors
        ]
    figures = metrics.report(*scored[0])
    print_json(
        figures | {"mcnemar": metrics.mcnemar(*scored[0], *scored[1])} if against else figures
    )


def cross_validate(
    folder: CocoSet,
    output: Annotated[
        Path,
        Option("--output", "-o", help="A folder for each fold's run. The same command resumes."),
    ],
    folds: Annotated[int, Option(min=3)] = 5,
    steps: Steps = STEPS,
    refinement_steps: RefinementSteps = STEPS,
    preset: Preset = "compact",
    variant: Variant = "complex",
    seed: Seed = 0,
    false_positive_rate: FalseRate = FALSE_RATE,
) -> None:
    """Train, set the threshold and test k times, on different patients each time."""
    from scope_daemon.training.detector import cross_validation, runs
    from scope_daemon.training.sets import coco

    recipe = runs.Recipe(
        steps=steps, refinement_steps=refinement_steps, preset=preset, variant=variant, seed=seed
    )
    with progress("Training", folds * (steps + refinement_steps)) as advance:
        figures = cross_validation.cross_validate(
            coco.load_set(folder), output, folds, recipe, false_positive_rate, advance
        )
    print_json(figures)
