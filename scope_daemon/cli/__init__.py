"""The command line: parse, wire and print. Commands import what they need when they run."""

import gc
import sys

import typer

from scope_daemon.cli import (
    analyze,
    backup,
    cells,
    instrument,
    learning,
    reconstruct,
    serve,
    synthesize,
)
from scope_daemon.errors import ScopeError

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    no_args_is_help=True,
)
app.callback(invoke_without_command=True)(serve.serve)
for command in (
    analyze.analyze,
    reconstruct.reconstruct,
    synthesize.synthesize,
    cells.classify_cells,
    instrument.doctor,
    instrument.calibrate,
    instrument.capture,
    backup.backup,
    backup.restore,
    learning.make_set,
    learning.propose,
    learning.correct,
    learning.train,
    learning.export,
    learning.evaluate,
    learning.cross_validate,
    cells.compare_algebras,
    cells.train_blasts,
    cells.train_finder,
):
    app.command()(command)


def main() -> None:
    # The libraries' many objects live for ever, and need not be sifted while they load.
    gc.set_threshold(100_000)
    try:
        app()
    except ScopeError as error:
        sys.exit(str(error))
    except OSError as error:
        place = f" {error.filename}" if error.filename else ""
        sys.exit(
            f"Cannot use{place or ' a file'}: {error.strerror or error}. Check the path "
            "and the room on its disk."
        )
    except MemoryError:
        sys.exit("There is not enough memory. Close other programs, or use a smaller crop.")
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "onnx", "onnxscript", "matplotlib", "safetensors"):
            raise
        sys.exit(f"This command needs {error.name}. In the checkout: pip install '.[train]'.")
