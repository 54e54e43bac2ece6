"""The FastAPI configuration for every screenasr application."""

from fastapi import FastAPI

from screenasr.server.errors import HttpError, handle_http_error, handle_routing_error


def create_base_app() -> FastAPI:
    """An application with no routes, no OpenAPI pages and no telemetry, that handles `HttpError`."""
    return FastAPI(
        openapi_url=None,
        # By default FastAPI reports URLs and exceptions, which can contain a user's terms, to the process's
        # OpenTelemetry providers, and FASTAPI_OTEL_AUTO_CONFIGURE makes it install exporters.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={
            HttpError: handle_http_error,
            404: handle_routing_error,
            405: handle_routing_error,
        },
    )
