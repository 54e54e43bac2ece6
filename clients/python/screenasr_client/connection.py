"""One WebSocket connection: its handshake, and the detection of a silent outage."""

import asyncio
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, Self

from pydantic import BaseModel, ValidationError
from websockets import CloseCode, ConnectionClosed, InvalidHandshake, InvalidStatus, InvalidURI
from websockets.asyncio.client import ClientConnection, connect

from screenasr_client.errors import ClientError
from screenasr_client.protocol import EVENT_ADAPTER, Command, Error, Event, Ready, Rejection, TermsSet
from screenasr_client.urls import is_local_url

TERMS_TIMEOUT_SECONDS = 60.0  # The server answers no ping while it compiles a term list.
_CONNECT_RETRY_SECONDS = 0.2
_CLOSE_TIMEOUT_SECONDS = 1.0
_MAX_PING_INTERVAL_SECONDS = 5.0
_MIN_PINGS_PER_TIMEOUT = 3


class ResponseTimeoutError(ClientError):
    pass


class Connection:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    @classmethod
    async def open(cls, url: str, ssl_context: ssl.SSLContext | None, timeout_seconds: float) -> Self:
        options: dict[str, Any] = {"ssl": ssl_context} if ssl_context else {}
        try:
            socket = await connect(
                url,
                proxy=None if is_local_url(url) else True,
                max_size=None,
                compression=None,
                open_timeout=timeout_seconds,
                ping_timeout=None,  # A pong waits behind the audio backlog, so any event counts instead.
                close_timeout=_CLOSE_TIMEOUT_SECONDS,
                **options,
            )
        except (InvalidURI, ssl.SSLCertVerificationError) as error:
            raise ClientError("connection", f"cannot use {url}: {str(error).splitlines()[0]}") from error
        except (OSError, InvalidHandshake, ConnectionClosed) as error:
            is_permanent = isinstance(error, InvalidStatus) and error.response.status_code < 500
            retry_after = None if is_permanent else _CONNECT_RETRY_SECONDS
            raise ClientError("connection", f"cannot connect to {url}: {error}", retry_after) from error
        return cls(socket)

    async def run_handshake(self, requests: Sequence[BaseModel]) -> list[Rejection]:
        """Sends each request after the previous response, and returns the terms that were rejected."""
        rejections: list[Rejection] = []
        for request in requests:
            await self.send_message(request)
            while not isinstance(
                event := await self.receive_event(lambda: TERMS_TIMEOUT_SECONDS), Ready | TermsSet
            ):
                if isinstance(event, Error):
                    raise ClientError(event.code, event.message)
            rejections += event.rejected
        return rejections

    async def send_message(self, message: bytes | BaseModel) -> bool:
        """Returns False if the connection has ended. `receive_event` raises the cause."""
        try:
            await self._socket.send(message if isinstance(message, bytes) else message.model_dump_json())
        except ConnectionClosed:
            return False
        return True

    async def receive_event(self, get_timeout: Callable[[], float]) -> Event:
        """Pings a silent server. Raises `ClientError` for whatever ends the connection."""
        interval_seconds = min(get_timeout() / _MIN_PINGS_PER_TIMEOUT, _MAX_PING_INTERVAL_SECONDS)
        # Counts intervals, not elapsed time, so that a blocked event loop is not taken for an outage.
        for interval_index in count():
            if interval_index >= round((timeout_seconds := get_timeout()) / interval_seconds):
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(interval_seconds):
                    # On a congested socket the ping would block, and delay the events that do arrive.
                    if interval_index and not self._socket.transport.get_write_buffer_size():
                        await self.send_message(Command(type="ping"))
                    return await self._read_event()
        self._socket.transport.abort()
        message = f"the server has not responded for {timeout_seconds:g} s"
        raise ResponseTimeoutError("connection", message, 0.0)

    async def close(self) -> None:
        if self._socket.transport.get_write_buffer_size():  # A close frame would wait behind that data.
            self._socket.transport.abort()
        await self._socket.close()

    async def _read_event(self) -> Event:
        try:
            event = EVENT_ADAPTER.validate_json(await self._socket.recv())
        except ValidationError:
            raise ClientError(
                "connection", "the server sent a message that does not match the protocol"
            ) from None
        except ConnectionClosed as error:
            is_too_big = error.rcvd and error.rcvd.code == CloseCode.MESSAGE_TOO_BIG
            retry_after = None if is_too_big else 0.0
            raise ClientError("connection", f"the connection was lost: {error}", retry_after) from error
        if isinstance(event, Error) and event.fatal:
            raise ClientError(event.code, event.message, event.retry_after)
        return event
