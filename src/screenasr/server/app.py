"""The ASGI application and its routes."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from screenasr.server.base_app import create_base_app
from screenasr.server.broadcast import create_broadcast_router, serve_subscriber
from screenasr.server.compatible import deepgram, realtime
from screenasr.server.compatible.deepgram_prerecorded import create_deepgram_router
from screenasr.server.compatible.openai import create_openai_router
from screenasr.server.connection import Connection
from screenasr.server.errors import HttpError, check_access, check_origin
from screenasr.server.page import create_page_router
from screenasr.server.recordings import create_recording_router
from screenasr.server.service import Service
from screenasr_client.protocol import STREAM_PATH, WATCH_PATH

# Beyond `max_streams`, for connections that have not started a stream or are receiving a rejection.
_MAX_EXTRA_CONNECTIONS = 64


def create_app(service: Service) -> FastAPI:
    app = create_base_app()
    settings = service.settings

    @app.get("/healthz")
    async def get_health() -> Response:
        if service.is_healthy:
            return PlainTextResponse("ok\n")
        return PlainTextResponse("a worker has stopped\n", 503)

    @app.get("/readyz")
    async def get_readiness() -> Response:
        reason = "shutting down" if service.draining.is_set() else service.get_overload_reason()
        return PlainTextResponse(f"{reason or 'ready'}\n", 503 if reason else 200)

    @app.get("/metrics")
    async def get_metrics(request: Request) -> Response:
        check_access(request, settings)
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.websocket(STREAM_PATH)
    async def handle_stream(socket: WebSocket) -> None:
        await run_connection(socket, lambda: Connection(socket, service).run())

    @app.websocket("/v1/listen")
    async def handle_deepgram_stream(socket: WebSocket) -> None:
        await run_connection(socket, lambda: deepgram.serve_stream(socket, service))

    @app.websocket("/v1/realtime")
    async def handle_realtime_stream(socket: WebSocket) -> None:
        await run_connection(socket, lambda: realtime.serve_stream(socket, service))

    @app.websocket(WATCH_PATH)
    async def handle_subscriber(socket: WebSocket) -> None:
        if await admit_connection(socket, service.subscriber_count < settings.max_subscribers):
            service.subscriber_count += 1
            try:
                await serve_subscriber(socket, service.channels)
            finally:
                service.subscriber_count -= 1

    @app.websocket("/{path:path}")
    async def reject_unknown_route(socket: WebSocket, path: str) -> None:
        await socket.send_denial_response(
            HttpError(404, f"there is no WebSocket route /{path}").to_response()
        )

    async def run_connection(socket: WebSocket, handler: Callable[[], Awaitable[None]]) -> None:
        has_capacity = service.connection_count < settings.max_streams + _MAX_EXTRA_CONNECTIONS
        if await admit_connection(socket, has_capacity):
            service.connection_count += 1
            try:
                await handler()
            finally:
                service.connection_count -= 1

    async def admit_connection(socket: WebSocket, has_capacity: bool) -> bool:
        """Returns False after rejecting the handshake."""
        try:
            check_origin(socket.headers, settings)
            if not has_capacity:
                raise HttpError(503, "too many connections", code="overloaded")
        except HttpError as error:
            await socket.send_denial_response(error.to_response())
            return False
        return True

    for router in (
        create_recording_router(service),
        create_openai_router(service),
        create_deepgram_router(service),
        create_page_router(),
    ):
        app.include_router(router)
    app.include_router(create_broadcast_router(service.channels))
    if settings.origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=settings.origins, allow_methods=["*"], allow_headers=["*"]
        )
    return app
