"""Assembly of the ASGI application."""

from collections.abc import Sequence
from http import HTTPStatus

import prometheus_client
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from visword.errors import InputError, NotFoundError, UnavailableError, ViswordError
from visword_app.http import edit_routes, routes, schemas
from visword_app.http.admission import limit_concurrency
from visword_app.http.metrics import MetricsMiddleware
from visword_app.http.middleware import PAGE_DIRECTORY, AccessControlMiddleware, Tokens
from visword_app.http.responses import build_error_response, build_json_response
from visword_app.http.state import ApplicationState

_ERROR_STATUSES = {
    InputError: HTTPStatus.BAD_REQUEST,
    NotFoundError: HTTPStatus.NOT_FOUND,
    UnavailableError: HTTPStatus.SERVICE_UNAVAILABLE,
    ViswordError: HTTPStatus.INTERNAL_SERVER_ERROR,
}


def create_app(state: ApplicationState, tokens: Tokens, allowed_hosts: Sequence[str] = ()) -> ASGIApp:
    """Return the application on `state`, which accepts `tokens`, and `allowed_hosts` besides loopback."""
    app = FastAPIOffline(
        title="visword",
        version="1",
        redoc_url=None,
        lifespan=limit_concurrency,
        responses={status: {"model": schemas.ErrorResponse} for status in ("4XX", "5XX")},
    )
    app.state.visword = state
    registry = prometheus_client.CollectorRegistry()
    prometheus_client.ProcessCollector(registry=registry)
    app.include_router(routes.router)
    app.include_router(edit_routes.router)
    app.mount("/page", StaticFiles(directory=PAGE_DIRECTORY))

    @app.get("/", name="page", include_in_schema=False)
    def get_page() -> Response:
        return FileResponse(PAGE_DIRECTORY / "index.html")

    @app.get("/api/health", name="health", response_model=schemas.HealthStatus)
    def check_health() -> Response:
        """200 if Solr responds, or else 503. It needs no token, and reveals nothing else."""
        try:
            state.client.without_retries().check_connection()
        except ViswordError:
            return build_error_response(HTTPStatus.SERVICE_UNAVAILABLE, "Solr does not answer")
        return build_json_response(schemas.HealthStatus().to_json())

    @app.get("/metrics", name="metrics", response_class=Response)
    def get_metrics() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(prometheus_client.generate_latest(registry), media_type=prometheus_client.CONTENT_TYPE_LATEST)

    @app.exception_handler(ViswordError)
    async def handle_library_error(_: Request, error: ViswordError) -> Response:
        status = next(status for error_type, status in _ERROR_STATUSES.items() if isinstance(error, error_type))
        return build_error_response(status, str(error))

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        detail = "; ".join(f"{details['loc'][-1]}: {details['msg']}" for details in error.errors())
        return build_error_response(HTTPStatus.UNPROCESSABLE_ENTITY, detail)

    return MetricsMiddleware(AccessControlMiddleware(app, tokens, allowed_hosts), registry)
