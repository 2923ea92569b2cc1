"""As much of a FHIR R4 server as a client needs to order, and to read the answer."""

import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from scope_daemon.api import problems
from scope_daemon.api.access import Anyone
from scope_daemon.api.daemon import Lab
from scope_daemon.api.media import gives
from scope_daemon.api.routes.scans import IdempotencyKey
from scope_daemon.errors import ScopeError
from scope_daemon.laboratory.scan_view import ScanView
from scope_daemon.lis.fhir import intake, served
from scope_daemon.lis.fhir.elements import MEDIA_TYPE
from scope_daemon.lis.fhir.orders import ServiceRequest

BasedOn = Annotated[str, Query(alias="based-on", description="The ServiceRequest, or its id.")]


class Fhir(JSONResponse):
    media_type = MEDIA_TYPE


def _wants_fhir(request: Request) -> bool:
    return "fhir" in request.headers.get("accept", "") or "_format" in request.query_params


def _base(request: Request) -> str:
    return str(request.url_for("describe_fhir")).removesuffix("/metadata")


class _Route(APIRoute):
    """A FHIR client gets an error as an OperationOutcome."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await usual(request)
            except (HTTPException, RequestValidationError, ScopeError) as error:
                if not _wants_fhir(request):
                    raise
                problem = json.loads(bytes((await problems.answer(request, error)).body))
                status, headers = problem["status"], getattr(error, "headers", None)
                return Fhir(served.outcome(status, problem["detail"]), status, headers)

        return handle


router = APIRouter(prefix="/fhir", tags=["exchange"], route_class=_Route)


@router.get("/metadata", **gives(MEDIA_TYPE))
def describe_fhir(request: Request, _: Anyone) -> Response:
    return Fhir(served.capabilities(_base(request)))


@router.post("/ServiceRequest", status_code=201, response_model=ScanView)
def order_by_fhir(
    body: ServiceRequest,
    request: Request,
    response: Response,
    caller: Anyone,
    lab: Lab,
    idempotency_key: IdempotencyKey = None,
) -> ScanView | Response:
    """Answers with the scan, or with the ServiceRequest if `Accept` asks for FHIR.

    A request with an `identifier` is safe to repeat without a key.
    """
    scan = intake.take(lab, body, caller.name, caller.role, idempotency_key)
    location = {"Location": f"{_base(request)}/ServiceRequest/{scan.id}"}
    if _wants_fhir(request):
        return Fhir(intake.read(lab, "ServiceRequest", scan.id), 201, location)
    response.headers.update(location)
    return scan


@router.get("/ServiceRequest", **gives(MEDIA_TYPE))
def search_requests(identifier: str, request: Request, _: Anyone, lab: Lab) -> Response:
    return Fhir(served.searchset(_base(request), intake.requests_numbered(lab, identifier)))


@router.get("/DiagnosticReport", **gives(MEDIA_TYPE))
def search_reports(
    based_on: BasedOn,
    request: Request,
    _: Anyone,
    lab: Lab,
    include: Annotated[str, Query(alias="_include")] = "",
) -> Response:
    found = intake.results_of(lab, based_on)
    return Fhir(served.reports(_base(request), found, include.startswith(served.RESULTS)))


@router.get("/{kind}/{resource_id}", **gives(MEDIA_TYPE))
def read_resource(
    kind: Literal["ServiceRequest", "DiagnosticReport", "Observation", "Specimen", "Device"],
    resource_id: str,
    _: Anyone,
    lab: Lab,
) -> Response:
    return Fhir(intake.read(lab, kind, resource_id))
