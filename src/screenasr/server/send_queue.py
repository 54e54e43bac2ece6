"""The queue of events for one client."""

import asyncio
from collections import deque
from collections.abc import Callable

from screenasr.server.metrics import Metrics
from screenasr_client.protocol import Error, Event

_COALESCED_EVENT_TYPES = ("partial", "progress", "active_terms")


class SendQueue:
    """Never blocks producers. For a slow reader it drops superseded events, then ends the stream."""

    def __init__(self, max_bytes: int, metrics: Metrics) -> None:
        self.ended = asyncio.Event()  # Set when the stream's last event is enqueued.
        self.listener: Callable[[Event], None] | None = None
        self._max_bytes, self._metrics = max_bytes, metrics
        self._loop = asyncio.get_running_loop()
        self._queue: deque[tuple[str, str]] = deque()
        self._latest_by_type: dict[str, tuple[str, str]] = {}
        self._queued_bytes = 0
        self._not_empty = asyncio.Event()

    def put(self, event: Event) -> None:
        """Thread-safe."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._enqueue_event, event, event.model_dump_json())

    async def get(self) -> str | None:
        while not self._queue:
            if self.ended.is_set():
                return None
            self._not_empty.clear()
            await self._not_empty.wait()
        event_type, text = self._queue.popleft()
        self._latest_by_type.pop(event_type, None)
        self._queued_bytes -= len(text)
        return text

    def _enqueue_event(self, event: Event, text: str) -> None:
        if self.ended.is_set():
            return
        if self.listener:
            self.listener(event)
        if stale := self._latest_by_type.pop(event.type, None):
            self._queue.remove(stale)
            self._queued_bytes -= len(stale[1])
        if self._queued_bytes > self._max_bytes:
            event = Error(code="slow_reader", message="too much output is unread", retry_after=0)
            text = event.model_dump_json()
        self._queue.append((event.type, text))
        self._queued_bytes += len(text)
        if event.type in _COALESCED_EVENT_TYPES:
            self._latest_by_type[event.type] = event.type, text
        if isinstance(event, Error):
            self._metrics.errors.labels(event.code).inc()
        if event.type == "closed" or (isinstance(event, Error) and event.fatal):
            self.ended.set()
        self._not_empty.set()
