"""HTTP error responses."""

from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from screenasr.server.access import get_denial_reason, is_authorized
from screenasr.server.settings import Settings

RETRY_AFTER_SECONDS = 5
_MAX_MESSAGE_LENGTH = 500
_ERROR_CODES = {
    400: "invalid_value", 401: "invalid_api_key", 403: "forbidden", 404: "not_found",
    405: "method_not_allowed", 408: "timeout", 413: "too_large", 429: "overloaded", 500: "internal",
    503: "shutting_down",
}  # fmt: skip


class HttpError(Exception):
    def __init__(
        self, status: int, message: str, parameter: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message[:_MAX_MESSAGE_LENGTH])
        self.status, self._parameter, self._code = status, parameter, code or _ERROR_CODES[status]

    @property
    def details(self) -> dict[str, str | None]:
        """The error object, in OpenAI's format on every route."""
        error_type = "server_error" if self.status >= 500 else "invalid_request_error"
        return {
            "message": str(self),
            "type": error_type,
            "param": self._parameter,
            "code": self._code,
        }

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": str(RETRY_AFTER_SECONDS)} if self.status in (429, 503) else {}

    def to_response(self) -> Response:
        return JSONResponse({"error": self.details}, self.status, self.headers)


async def handle_http_error(_: Request, error: Exception) -> Response:
    assert isinstance(error, HttpError)
    return error.to_response()


async def handle_routing_error(request: Request, error: Exception) -> Response:
    """Handles the router's 404 and 405."""
    assert isinstance(error, HTTPException)
    response = HttpError(
        error.status_code, f"there is no route {request.method} {request.scope['path']}"
    ).to_response()
    response.headers.update(error.headers or {})
    return response


def check_origin(headers: Mapping[str, str], settings: Settings) -> None:
    if reason := get_denial_reason(headers, settings):
        raise HttpError(403, reason)


def check_token(headers: Mapping[str, str], settings: Settings, token: str | None = None) -> None:
    if not is_authorized(headers, settings, token):
        raise HttpError(401, "the token is missing or wrong")


def check_access(request: Request, settings: Settings) -> None:
    check_origin(request.headers, settings)
    check_token(request.headers, settings)
