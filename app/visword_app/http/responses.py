"""JSON responses."""

import json
from http import HTTPStatus

from starlette.responses import Response

from visword.metadata.normalization import escape_surrogates

_ERROR_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "5"},
}


def build_json_response(value: object, status: int = HTTPStatus.OK) -> Response:
    """Return `value` with `status`. FastAPI's encoder is slower, and rejects a path that is not UTF-8."""
    return Response(
        json.dumps(value, separators=(",", ":")), int(status), _ERROR_HEADERS.get(status), "application/json"
    )


def build_error_response(status: int, detail: str) -> Response:
    """Return the error `status` with the message `detail`."""
    return build_json_response({"detail": escape_surrogates(detail)}, status)
