"""Every error as RFC 9457 problem details."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException

from scope_daemon.api.field_errors import FieldError, field_errors
from scope_daemon.errors import (
    ConflictError,
    NotFoundError,
    ScopeError,
    StaleError,
    UnavailableError,
    explain,
)
from scope_daemon.storage.faults import DISK_FULL, describe_fault

MEDIA_TYPE = "application/problem+json"
STATUS = {NotFoundError: 404, ConflictError: 409, UnavailableError: 503}
log = structlog.get_logger()


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: Sequence[FieldError] = ()


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {
        "description": HTTPStatus(status).phrase,
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for status in (400, 401, 403, 404, 409, 413, 422, 429)
}


def problem(
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    kind: str = "about:blank",
    errors: Sequence[FieldError] = (),
) -> JSONResponse:
    body = Problem(
        type=kind,
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail.encode(errors="replace").decode(),
        errors=errors,
    )
    return JSONResponse(body.model_dump(), status, headers, MEDIA_TYPE)


async def answer(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return problem(422, f"{explain(error)}.", errors=field_errors(error))
    if isinstance(error, StaleError):
        return problem(409, str(error), kind="stale")
    if isinstance(error, ScopeError):
        status = next((n for kind, n in STATUS.items() if isinstance(error, kind)), 422)
        at_fault = FieldError(field=error.field or "", message=str(error))
        return problem(status, str(error), errors=[at_fault] if error.field else [])
    if isinstance(error, DBAPIError | OSError):
        log.error("cannot use the data folder", cause=type(error).__name__)
    if fault := describe_fault(error):
        return problem(507 if fault == DISK_FULL else 503, fault)
    return problem(500, "The daemon failed. Its log has the cause.")


def install(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, ScopeError, DBAPIError, OSError, Exception):
        app.add_exception_handler(kind, answer)
