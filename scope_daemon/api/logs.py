"""The daemon's log: JSON lines on standard error, with nothing of any patient."""

import logging
import sys
import traceback
from pathlib import Path

import structlog


def _frames_only(
    _: object, __: str, event: structlog.typing.EventDict
) -> structlog.typing.EventDict:
    """An exception's message may quote a request, so only its kind and its place are logged."""
    error = event.pop("exc_info", None)
    if isinstance(error := error[1] if isinstance(error, tuple) else error, BaseException):
        places = [
            f"{Path(f.filename).name}:{f.lineno} {f.name}"
            for f in traceback.extract_tb(error.__traceback__)
        ]
        event.update(error=type(error).__name__, at=places[-8:])
    return event


def log_as_json() -> None:
    steps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        _frames_only,
    ]
    renderer = structlog.processors.JSONRenderer()
    structlog.configure([*steps, renderer], logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=steps)
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
