"""The base of the sockets that translate a vendor's protocol for `Connection`."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any

from fastapi import status
from starlette.types import Message
from starlette.websockets import WebSocket

from screenasr_client import protocol

type JsonObject = dict[str, Any]


class SocketAdapter(ABC):
    def __init__(self, socket: WebSocket) -> None:
        self.headers = socket.headers
        self._socket = socket
        self._requests = self._translate_requests()
        self._close_code: int = status.WS_1000_NORMAL_CLOSURE

    async def receive(self) -> Message:
        # Once the translation has ended or been cancelled, input is only being discarded.
        return await anext(self._requests, None) or await self._socket.receive()

    async def send_text(self, data: str) -> None:
        event = protocol.EVENT_ADAPTER.validate_json(data)
        if isinstance(event, protocol.Error) and event.fatal:
            is_retryable = event.retry_after is not None
            self._close_code = (
                status.WS_1011_INTERNAL_ERROR if is_retryable else status.WS_1008_POLICY_VIOLATION
            )
        for message in self._translate_event(event):
            await self._socket.send_json(message)

    async def close(self) -> None:
        await self._socket.close(self._close_code)

    @abstractmethod
    def _translate_requests(self) -> AsyncIterator[Message]:
        """Reads the socket, and yields the equivalent messages of the native protocol."""

    @abstractmethod
    def _translate_event(self, event: protocol.Event) -> list[JsonObject]: ...


def make_request_message(request: protocol.Request | bytes) -> Message:
    if isinstance(request, bytes):
        return {"type": "websocket.receive", "bytes": request}
    return {"type": "websocket.receive", "text": request.model_dump_json()}
