"""Limits on concurrent uploads, which leave worker threads free for the requests without one."""

import contextlib
import os
from collections.abc import AsyncIterator

import anyio
import anyio.to_thread
from fastapi import FastAPI, Request

_CORE_COUNT = os.cpu_count() or 1


@contextlib.asynccontextmanager
async def limit_concurrency(app: FastAPI) -> AsyncIterator[None]:
    """Set the limits for the lifespan of `app`. More concurrent requests would only share the cores and add memory."""
    anyio.to_thread.current_default_thread_limiter().total_tokens = 3 * _CORE_COUNT + 2
    # Adding a video takes minutes, so it must not keep uploaded queries waiting.
    app.state.upload_limiters = {is_addition: anyio.Semaphore(_CORE_COUNT) for is_addition in (False, True)}
    yield


async def admit_upload(request: Request) -> AsyncIterator[None]:
    """Make a `request` with an upload wait for its turn, without holding a worker thread."""
    is_upload = request.headers.get("content-type", "").lower().startswith("multipart/")
    limiter = request.app.state.upload_limiters[request.url.path.endswith("/images")]
    async with limiter if is_upload else contextlib.nullcontext():
        yield
