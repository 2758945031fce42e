"""The checks that every request passes first: host, origin, size, token and load."""

import enum
import hmac
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from visword_app.http.responses import build_error_response

MAX_UPLOAD_BYTES = 256 << 20  # uploads are spooled to disk
MAX_BODY_BYTES = 1 << 20  # other bodies are read into memory
MAX_CONCURRENT_REQUESTS = 128
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
PAGE_DIRECTORY = Path(__file__).parents[1] / "page"

_READ_ONLY_POST_PATHS = re.compile(r"/api/collections/[^/]+/(search|annotate|explain|uploads)")
_CONTENT_POLICY = (
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_POLICY,
    "Cache-Control": "no-store",  # keeps patients' images out of the browser's disk cache
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Role(enum.Enum):
    """What a token allows."""

    READER = enum.auto()
    WRITER = enum.auto()


@dataclass(frozen=True)
class Tokens:
    """The secret of each role."""

    write: str = field(repr=False)
    read: str = field(repr=False)

    def find_role(self, token: str) -> Role | None:
        """Return the role of `token`, or None if it is neither secret."""
        for role, secret in ((Role.WRITER, self.write), (Role.READER, self.read)):
            if hmac.compare_digest(token.encode(), secret.encode()):
                return role
        return None


class AccessControlMiddleware:
    """Passes `app` the requests that carry one of `tokens` and name loopback or one of `allowed_hosts`."""

    def __init__(self, app: ASGIApp, tokens: Tokens, allowed_hosts: Collection[str] = ()) -> None:
        self._app = app
        self._tokens = tokens
        self._allowed_hosts = {*LOOPBACK_HOSTS, *map(str.lower, allowed_hosts)}
        self._active_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        received_bytes = 0

        async def receive_limited() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > _get_body_limit(scope):
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE.value, _describe_body_limit(scope))
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if scope["path"] == "/docs":  # Swagger UI starts from an inline script
                    headers["Content-Security-Policy"] = _CONTENT_POLICY.replace("'self'", "'self' 'unsafe-inline'", 1)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        response = await self._intercept_request(Request(scope, receive_limited))
        self._active_count += 1
        try:
            await (response or self._app)(scope, receive_limited, send_with_headers)
        finally:
            self._active_count -= 1

    async def _intercept_request(self, request: Request) -> Response | None:
        """Return the response to a request that must not reach the application, or else None."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        path = request.scope["path"]
        hostname, port = re.fullmatch(r"(.*?)(?::(\d+))?", host, re.DOTALL).groups()  # type: ignore[union-attr]
        if hostname not in self._allowed_hosts:  # prevents DNS rebinding
            detail = f'the Host "{hostname[:100]}" is not allowed; start the server with --allow-host NAME'
            return build_error_response(HTTPStatus.BAD_REQUEST, detail)
        if origin and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return build_error_response(HTTPStatus.FORBIDDEN, "cross-origin requests are not allowed")
        if int(request.headers.get("content-length") or 0) > _get_body_limit(request.scope):
            return build_error_response(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _describe_body_limit(request.scope))
        if path == "/api/health":
            return None
        cookie_name = f"visword-{port or 0}"  # browsers share cookies between ports
        if path == "/" and (request.method == "POST" or "token" in request.query_params):
            return await self._log_in(request, cookie_name)
        return self._authorize_request(request, cookie_name)

    def _authorize_request(self, request: Request, cookie_name: str) -> Response | None:
        path = request.scope["path"]
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        role = self._tokens.find_role(
            bearer.strip() if scheme.lower() == "bearer" else request.cookies.get(cookie_name, "")
        )
        if not role and path == "/":
            return _render_login_page("")
        if not role:
            return build_error_response(
                HTTPStatus.UNAUTHORIZED, "a token is required; send Authorization: Bearer TOKEN"
            )
        is_read = request.method in ("GET", "HEAD") or (
            request.method == "POST" and _READ_ONLY_POST_PATHS.fullmatch(path)
        )
        if role is Role.READER and not is_read:
            return build_error_response(
                HTTPStatus.FORBIDDEN, "this token is read-only; use the other one to change a collection"
            )
        if self._active_count >= MAX_CONCURRENT_REQUESTS:
            detail = f"{MAX_CONCURRENT_REQUESTS} requests are in progress; retry in a moment"
            return build_error_response(HTTPStatus.TOO_MANY_REQUESTS, detail)
        request.state.role = role
        return None

    async def _log_in(self, request: Request, cookie_name: str) -> Response:
        """Store the token in a cookie, and redirect to the URL without it."""
        parameters = request.query_params.multi_items()
        try:
            form = parse_qsl((await request.body()).decode(errors="replace"))
        except HTTPException as error:
            return build_error_response(error.status_code, error.detail)
        token = dict(parameters + form).get("token", "").strip()
        if not self._tokens.find_role(token):
            return _render_login_page("That token is not right. A generated one changes at every start.")
        query = urlencode([(name, value) for name, value in parameters if name != "token"])
        response = RedirectResponse(f"/?{query}" if query else "/", HTTPStatus.SEE_OTHER.value)
        response.set_cookie(cookie_name, token, httponly=True, samesite="strict", secure=request.url.scheme == "https")
        return response


def _get_body_limit(scope: Scope) -> int:
    is_multipart = dict(scope["headers"]).get(b"content-type", b"").startswith(b"multipart/")
    is_upload = is_multipart and scope["method"] == "POST" and scope["path"].startswith("/api/")
    return MAX_UPLOAD_BYTES if is_upload else MAX_BODY_BYTES


def _describe_body_limit(scope: Scope) -> str:
    return f"the body exceeds the limit of {_get_body_limit(scope) >> 20} MiB; add large files with `visword ingest`"


def _render_login_page(error_message: str) -> Response:
    headers = {"Content-Security-Policy": f"{_CONTENT_POLICY}; style-src 'unsafe-inline'", "WWW-Authenticate": "Bearer"}
    page = (PAGE_DIRECTORY / "login.html").read_text("utf-8").replace("{error}", error_message)
    return HTMLResponse(page, HTTPStatus.UNAUTHORIZED.value, headers)
