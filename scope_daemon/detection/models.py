"""Exported networks: where they are, what they say of themselves, and running them."""

import hashlib
from pathlib import Path
from typing import TypeVar

import onnxruntime
from pydantic import BaseModel, ValidationError

from scope_daemon.errors import ScopeError, explain

METADATA_KEY = "scope_daemon"
_PACKAGE = Path(__file__).parents[1]
# The wheel carries the folder inside the package; a checkout has it at the top.
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"
Info = TypeVar("Info", bound=BaseModel)


def open_model(
    path: Path | str, kind: type[Info]
) -> tuple[onnxruntime.InferenceSession, Info, str]:
    """The session, the metadata and the file's SHA-256. Threads share the session, a core each."""
    # For a program that imported onnxruntime before this package could turn its telemetry off.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    try:
        content = Path(path).read_bytes()
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except OSError as error:
        raise ScopeError(f"Cannot read the model {path}: {error.strerror}.") from None
    except Exception as error:  # onnxruntime's errors share no base class.
        raise ScopeError(f"{path} is not an ONNX model that can be run: {error}") from None
    metadata = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}")
    try:
        return session, kind.model_validate_json(metadata), hashlib.sha256(content).hexdigest()
    except ValidationError as error:
        raise ScopeError(
            f"The model {path} does not fit: in its metadata, {explain(error)}. "
            "Use one that scope-daemon exported for this job."
        ) from None
