"""Run the daemon."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from scope_daemon import __version__
from scope_daemon.cli.common import (
    DATA_DIR,
    DataDir,
    FaultOptions,
    ModelFile,
    RigFile,
    SensorSize,
    Simulate,
    calibration_folder,
    choose_microscope,
)
from scope_daemon.errors import ScopeError

SMALL_SENSOR_CELLS = 12_000


def serve(
    context: typer.Context,
    simulate: Simulate = False,
    rig: RigFile = None,
    host: Annotated[str, Option(envvar="SCOPE_HOST")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, envvar="SCOPE_PORT")] = 8000,
    data_dir: DataDir = DATA_DIR,
    sensor: SensorSize = None,
    fault: FaultOptions = None,
    manual_stage: Annotated[
        bool, Option("--manual-stage", help="Simulate a stage that is moved by hand.")
    ] = False,
    model: ModelFile = None,
    tls_cert: Annotated[
        Path | None, Option(help="A certificate chain, in PEM.", envvar="SCOPE_TLS_CERT")
    ] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.", envvar="SCOPE_TLS_KEY")] = None,
    allow_clear_text: Annotated[
        bool, Option("--allow-clear-text", help="Serve beyond loopback without TLS.")
    ] = False,
    mllp_port: Annotated[
        int | None,
        Option(min=1, max=65535, help="Take HL7 orders on this port.", envvar="SCOPE_MLLP_PORT"),
    ] = None,
    mllp_clear_text: Annotated[
        bool,
        Option(
            "--mllp-clear-text",
            help="Take HL7 orders without TLS, though the pages have it.",
            envvar="SCOPE_MLLP_CLEAR_TEXT",
        ),
    ] = False,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Count malaria-infected red cells with a Fourier ptychographic microscope.

    With --simulate or --rig and no command, serve the REST API and the technician's pages.
    """
    if version:
        print(f"scope-daemon {__version__}")
        raise typer.Exit
    if context.invoked_subcommand:
        sources = filter(None, map(context.get_parameter_source, context.params))
        if any(source.name == "COMMANDLINE" for source in sources):
            raise ScopeError(
                f"Put the options after the command: scope-daemon {context.invoked_subcommand} ..."
            )
        return
    microscope, bench = choose_microscope(simulate, rig, sensor, fault)
    move_slide = None
    if manual_stage:
        if bench is None:
            raise ScopeError("--manual-stage is for --simulate. A real rig leaves out its [stage].")
        from scope_daemon.simulator.hand import Hand

        hand = Hand(bench)
        microscope, move_slide = hand.microscope(), hand.move_slide

    from scope_daemon.acquisition.calibration_files import with_calibration
    from scope_daemon.analysis.model import describe
    from scope_daemon.api.server import Network, run
    from scope_daemon.clinical.orders import Simulation
    from scope_daemon.clinical.settings import Settings
    from scope_daemon.detection.detector import DEFAULT_MODEL, Detector
    from scope_daemon.laboratory.context import Laboratory
    from scope_daemon.optics.illumination import upsampling
    from scope_daemon.storage.store import Store
    from scope_daemon.workers.acquisition import Equipment
    from scope_daemon.workers.supervisor import Supervisor

    network = Network(host, port, tls_cert, tls_key, allow_clear_text, mllp_port, mllp_clear_text)
    detector = Detector(model := (model or DEFAULT_MODEL).absolute())
    detector.check_pixel(microscope.rig.pixel_um / upsampling(microscope.rig))
    described, defaults = describe(detector), Settings()
    if bench and microscope.frame_pixels < 4_000_000:
        fields = round(30e6 / microscope.frame_pixels)
        defaults = Settings(target_cells=SMALL_SENSOR_CELLS, enough_cells=10_000, max_fields=fields)

    def load_slide(wanted: Simulation) -> None:
        assert bench
        bench.slide = bench.slide.smear(
            wanted.parasitemia_percent, wanted.seed, blast_percent=wanted.blast_percent
        )

    microscope, maps = with_calibration(
        microscope, calibration_folder(data_dir.absolute(), microscope)
    )
    store = Store(data_dir.absolute())
    lab = Laboratory(store, described, microscope.rig, microscope.frame_pixels, defaults)
    equipment = Equipment(microscope, maps, load_slide if bench else None, move_slide)
    run(Supervisor(lab, equipment, model), network)
