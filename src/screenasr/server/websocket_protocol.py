"""uvicorn's WebSocket protocol, with a keepalive that tolerates backpressure.

Ping and pong frames share a TCP stream with the audio, so they are delayed by all the audio that is unread.
"""

import asyncio
from typing import Any, override

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from screenasr_client.protocol import WATCH_PATH

_MAX_READ_AHEAD_BYTES = 32 * 2**20  # 17 minutes of 16-bit mono audio at 16 kHz.
_MESSAGE_OVERHEAD_BYTES = 256  # Bounds the number of empty messages.


class _MessageQueue(asyncio.Queue[Any]):
    byte_count = 0

    @override
    def put_nowait(self, item: Any) -> None:
        super().put_nowait(item)
        self.byte_count += _get_message_size(item)

    @override
    def get_nowait(self) -> Any:
        item = super().get_nowait()
        self.byte_count -= _get_message_size(item)
        return item


class WebSocketProtocol(WebSocketsSansIOProtocol):
    """Reads ahead, so that a client's pings are answered, and treats any input as proof of a live peer."""

    queue: _MessageQueue

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.queue = _MessageQueue()
        self._last_read_at = 0.0

    @override
    def data_received(self, data: bytes) -> None:
        self._last_read_at = self.loop.time()
        super().data_received(data)
        self._read_ahead()

    @override
    async def receive(self) -> Any:
        if self.read_paused:  # The peer's silence counts only while the socket is being read.
            self._last_read_at = self.loop.time()
        message = await super().receive()
        self._read_ahead()
        return message

    @override
    def keepalive_timeout(self) -> None:
        assert self.ping_timeout is not None
        is_backpressured = self.read_paused and self._is_audio_stream
        if is_backpressured or self.loop.time() - self._last_read_at < self.ping_timeout:
            self.pong_timer = self.loop.call_later(self.ping_timeout, self.keepalive_timeout)
        else:
            super().keepalive_timeout()

    @property
    def _is_audio_stream(self) -> bool:
        return self.scope["path"] != WATCH_PATH  # Subscribers need no token, so they get no buffer.

    def _read_ahead(self) -> None:
        if self.read_paused and self._is_audio_stream and self.queue.byte_count < _MAX_READ_AHEAD_BYTES:
            self.read_paused = False
            self.transport.resume_reading()


def _get_message_size(message: dict[str, Any]) -> int:
    return len(message.get("bytes") or message.get("text") or "") + _MESSAGE_OVERHEAD_BYTES
