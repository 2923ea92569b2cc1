"""The ASGI application."""

from importlib.resources import files
from typing import Any, Literal

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from pydantic import BaseModel

from scope_daemon import __version__
from scope_daemon.api import problems
from scope_daemon.api.access import Anyone
from scope_daemon.api.daemon import Daemon
from scope_daemon.api.guard import Guard
from scope_daemon.api.media import gives
from scope_daemon.api.metrics import LaboratoryCollector
from scope_daemon.api.routes import (
    analyses,
    cells,
    comparisons,
    deliveries,
    exchange,
    fhir,
    images,
    laboratory,
    patients,
    people,
    quality,
    readers,
    review,
    scans,
    sessions,
)

PAGES = files("scope_daemon") / "web"


class Health(BaseModel):
    status: Literal["ok", "failing"]
    problems: list[str]
    version: str = __version__


def create_app(daemon: Daemon) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="scope-daemon",
        version=__version__,
        summary="Malaria parasitemia from a Fourier ptychographic microscope.",
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
    )
    app.state.daemon, registry = daemon, CollectorRegistry()
    registry.register(LaboratoryCollector(daemon.lab))
    seconds = Histogram(
        "scope_request_seconds", "Time to answer.", ["route", "status"], registry=registry
    )
    app.add_middleware(Guard, seconds=seconds)
    problems.install(app)
    for module in (
        scans,
        review,
        readers,
        patients,
        analyses,
        images,
        exchange,
        fhir,
        deliveries,
        cells,
        laboratory,
        quality,
        comparisons,
        sessions,
        people,
    ):
        app.include_router(module.router, prefix="/api/v1", responses=problems.DOCUMENTED)
    app.include_router(sessions.link_router)

    @app.get("/health", responses={503: {"model": Health}})
    async def health(response: Response) -> Health:
        """503 while a worker cannot work, or nothing can be stored."""
        found = daemon.problems()
        response.status_code = 503 if found else 200
        return Health(status="failing" if found else "ok", problems=found)

    @app.get(
        "/metrics",
        response_class=Response,
        responses=gives("text/plain")["responses"] | problems.DOCUMENTED,
    )
    def metrics(_: Anyone) -> Response:
        return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")

    @app.get("/", include_in_schema=False)
    async def bench() -> Response:
        return Response((PAGES / "index.html").read_bytes(), media_type="text/html")

    app.mount("/web", StaticFiles(directory=str(PAGES)))
    describe = app.openapi

    def openapi() -> dict[str, Any]:
        document = describe()
        document["components"]["schemas"]["Problem"] = problems.Problem.model_json_schema()
        return document

    app.openapi = openapi  # type: ignore[method-assign]
    return app
