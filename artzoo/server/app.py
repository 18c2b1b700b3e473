"""The FastAPI application, and the uvicorn server that runs it."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Annotated, Literal

import uvicorn
from fastapi import FastAPI, Query, Request, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, Response
from fastapi_offline import FastAPIOffline

from artzoo.core.errors import InputError
from artzoo.server import jobs, schema
from artzoo.server.connections import TimeoutProtocol
from artzoo.server.limits import CapacityError, Limits, Quota
from artzoo.server.origins import OriginMiddleware
from artzoo.server.page import build_page_router
from artzoo.server.registry import ModelInfo, ModelRegistry
from artzoo.server.streams import serve_stream
from artzoo.server.uploads import UploadReader

STATUS_CODES = {jobs.DurationLimitError: 413, InputError: 400, CapacityError: 503}  # subclasses first
SHUTDOWN_TIMEOUT_SECONDS = 2


async def _handle_error(request: Request, error: Exception) -> Response:
    status_code = next(code for kind, code in STATUS_CODES.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error)}, status_code)


def _add_api_routes(app: FastAPI, registry: ModelRegistry, limits: Limits, pool: jobs.JobPool) -> None:
    uploads = UploadReader(registry, limits)
    stream_quota = Quota(limits.stream_count, f"{limits.stream_count} concurrent streams")

    @app.get("/v1/models")
    async def list_models() -> list[ModelInfo]:
        """List the values of `model`. `latency` is in seconds, and null for a model that cannot stream."""
        return list(registry.infos.values())

    @app.post(
        "/v1/predict", responses=schema.PREDICT_RESPONSES, openapi_extra={"requestBody": schema.UPLOAD_BODY}
    )
    async def predict(
        request: Request,
        model: Annotated[str, Query(description="A name from `/v1/models`")] = registry.default_name,
        text: Annotated[str | None, Query(description="The transcript, if the body is not a form")] = None,
        audio_channel: Annotated[
            int | None, Query(description="From 1. By default, channels are mixed")
        ] = None,
        output_format: Annotated[Literal["json", "csv"], Query(alias="format")] = "json",
    ) -> Response:
        """Estimate a trajectory from an audio file, as `artzoo predict` does."""
        async with uploads.read_job(request, model=model, text=text, audio_channel=audio_channel) as job:
            if output_format == "csv":
                return Response(await pool.run_job(jobs.predict_csv, job), media_type="text/csv")
            return Response(await pool.run_job(jobs.predict_json, job), media_type="application/json")

    @app.post("/playback", include_in_schema=False)
    async def predict_playback(request: Request) -> Response:
        async with uploads.read_job(request) as job:
            return Response(await pool.run_job(jobs.predict_playback, job), media_type="application/json")

    @app.websocket("/v1/stream")
    async def stream(websocket: WebSocket) -> None:
        await serve_stream(websocket, registry, limits, stream_quota)


def build_app(registry: ModelRegistry, limits: Limits, host: str, allowed_origins: Sequence[str]) -> FastAPI:
    """Return the application, which accepts `host` and the local names in the Host header."""
    pool = jobs.JobPool(registry, limits)

    @asynccontextmanager
    async def manage_workers(app: FastAPI) -> AsyncIterator[None]:
        pool.start_workers()
        yield
        pool.stop_workers()

    app = FastAPIOffline(
        title="artzoo",
        version=version("artzoo"),
        description=schema.describe_api(limits),
        redoc_url=None,
        lifespan=manage_workers,
        exception_handlers=dict.fromkeys(STATUS_CODES, _handle_error),
        telemetry={"auto_configure": False},  # environment variables must not enable an exporter
    )
    _add_api_routes(app, registry, limits, pool)
    app.include_router(build_page_router(registry, limits))
    app.add_middleware(CORSMiddleware, allow_origins=allowed_origins, allow_methods=["GET", "POST"])
    app.add_middleware(OriginMiddleware, host, allowed_origins)
    return app


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a listening socket. Port 0 selects a free port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0].rstrip(".")
        raise OSError(
            f"Cannot listen on {host}, port {port}: {cause}. Set another --host or --port."
        ) from error
    # Connections inherit this option. asyncio sets it only on sockets that it created.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def build_server(app: FastAPI, limits: Limits) -> uvicorn.Server:
    """Return a server for `app`. Start it with `run([listener])`."""
    config = uvicorn.Config(
        app,
        http=partial(TimeoutProtocol, limits),  # type: ignore[arg-type]
        ws="websockets-sansio",
        ws_max_size=limits.message_bytes,
        ws_per_message_deflate=False,  # audio does not compress
        ws_ping_interval=None,  # a pong can queue behind audio; the idle timeout detects a lost client
        access_log=False,  # a URL may contain a transcript
        log_level="error",
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
