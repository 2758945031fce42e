"""Request metrics for Prometheus."""

import time

import prometheus_client
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class MetricsMiddleware:
    """Records in `registry` the latency of `app` by route name and status, including rejected requests."""

    def __init__(self, app: ASGIApp, registry: prometheus_client.CollectorRegistry) -> None:
        self._app = app
        self._latency = prometheus_client.Histogram(
            "visword_request_seconds", "Time to the start of the response", ["route", "status"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route_name = getattr(scope.get("route"), "name", "other")
                self._latency.labels(route_name, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, send_timed)
