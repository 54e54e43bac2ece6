"""Publishes a stream's captions to read-only subscribers."""

import asyncio
import time
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from fastapi import APIRouter, Request, Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from screenasr.server.errors import HttpError
from screenasr.server.settings import HANDSHAKE_TIMEOUT_SECONDS
from screenasr.utils.units import Seconds
from screenasr_client.protocol import WATCH_PATH, Event, Final, Partial, Watch, derive_channel

_NOT_LIVE_CLOSE_CODE = 4404
_KEY_HEADER = "X-Broadcast-Key"
_MAX_RECENT_FINALS = 20  # For a subscriber that joins late or reconnects.
_CHANNEL_TTL_SECONDS: Seconds = 30.0  # Since the publisher's last caption or heartbeat.
_POLL_INTERVAL_SECONDS: Seconds = 5.0
_SEND_TIMEOUT_SECONDS: Seconds = 30.0

_background_tasks: set[asyncio.Task[None]] = set()  # The event loop holds only weak references.

type CaptionUpdate = tuple[int, list[str]]  # The latest sequence number, and the captions as JSON.


class Channels(Protocol):
    async def publish_caption(
        self, channel: str, publisher_id: str, caption: str | None, is_final: bool
    ) -> None:
        """A `caption` of None is a heartbeat, which only keeps the channel open."""

    async def remove_publisher(self, channel: str, publisher_id: str) -> None:
        """The recent finals stay until the channel expires, in case the publisher reconnects."""

    async def revoke_channel(self, channel: str) -> None:
        """Deletes the captions, and ignores the channel's publishers until it expires."""

    async def poll_captions(self, channel: str, last_sequence: int) -> CaptionUpdate | None:
        """Long-polls for captions after `last_sequence`. None if there are none, and no publisher."""

    async def is_live(self, channel: str) -> bool:
        """Whether the channel has a publisher and is not revoked."""


@dataclass
class _Channel:
    finals: deque[tuple[int, str]] = field(default_factory=lambda: deque(maxlen=_MAX_RECENT_FINALS))
    partial: tuple[int, str] | None = None
    latest_sequence: int = 0
    # The expiry time of each, because a publisher on a replica that crashed is never removed.
    publishers: dict[str, float] = field(default_factory=dict)
    is_revoked: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    expiry_timer: asyncio.TimerHandle | None = None

    @property
    def is_live(self) -> bool:
        return not self.is_revoked and max(self.publishers.values(), default=0) > time.monotonic()

    def wake_subscribers(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


class LocalChannels:
    def __init__(self) -> None:
        self._channels: dict[str, _Channel] = {}

    async def publish_caption(
        self, channel: str, publisher_id: str, caption: str | None, is_final: bool
    ) -> None:
        state = self._channels.setdefault(channel, _Channel())
        state.publishers[publisher_id] = time.monotonic() + _CHANNEL_TTL_SECONDS
        if state.expiry_timer:
            state.expiry_timer.cancel()
        state.expiry_timer = asyncio.get_running_loop().call_later(
            _CHANNEL_TTL_SECONDS, self._channels.pop, channel
        )
        if caption and not state.is_revoked:
            # Based on the wall clock, so that it keeps increasing after a restart.
            state.latest_sequence = max(time.time_ns() // 1000, state.latest_sequence + 1)
            state.partial = None if is_final else (state.latest_sequence, caption)
            state.finals += [(state.latest_sequence, caption)] * is_final
            state.wake_subscribers()

    async def remove_publisher(self, channel: str, publisher_id: str) -> None:
        if state := self._channels.get(channel):
            state.publishers.pop(publisher_id, None)
            state.wake_subscribers()

    async def revoke_channel(self, channel: str) -> None:
        if state := self._channels.get(channel):
            state.is_revoked, state.partial = True, None
            state.finals.clear()
            state.wake_subscribers()

    async def poll_captions(self, channel: str, last_sequence: int) -> CaptionUpdate | None:
        if not (state := self._channels.get(channel)):
            return None
        if state.is_live and state.latest_sequence <= last_sequence:
            with suppress(TimeoutError):
                await asyncio.wait_for(state.changed.wait(), _POLL_INTERVAL_SECONDS)
        entries = [*state.finals, *filter(None, [state.partial])]
        captions = [caption for sequence, caption in entries if sequence > last_sequence]
        return (state.latest_sequence, captions) if state.is_live or captions else None

    async def is_live(self, channel: str) -> bool:
        return channel in self._channels and self._channels[channel].is_live


class BroadcastPublisher:
    """Publishes one stream's captions in order. Subscribers get only the text, and no screen data."""

    def __init__(self, channels: Channels, key: str) -> None:
        self._channels, self._channel = channels, derive_channel(key)
        self._captions: asyncio.Queue[Partial | Final | None] = asyncio.Queue()
        _background_tasks.add(task := asyncio.create_task(self._publish_captions()))
        task.add_done_callback(_background_tasks.discard)

    def enqueue_event(self, event: Event) -> None:
        if isinstance(event, Partial | Final):
            self._captions.put_nowait(event)

    def close(self) -> None:
        self._captions.put_nowait(None)

    async def _publish_captions(self) -> None:
        publisher_id = uuid.uuid4().hex
        while True:
            await self._channels.publish_caption(self._channel, publisher_id, None, False)
            with suppress(TimeoutError):
                while caption := await asyncio.wait_for(self._captions.get(), _POLL_INTERVAL_SECONDS):
                    text = caption.model_dump_json(include={"type", "text", "stable"})
                    await self._channels.publish_caption(
                        self._channel, publisher_id, text, isinstance(caption, Final)
                    )
                await self._channels.remove_publisher(self._channel, publisher_id)
                return


def create_broadcast_router(channels: Channels) -> APIRouter:
    router = APIRouter()

    @router.delete(WATCH_PATH)
    async def revoke_broadcast(request: Request) -> Response:
        """The key is the credential, so a tab that has no token yet can revoke without delay."""
        if not (key := request.headers.get(_KEY_HEADER)):
            raise HttpError(400, f"send the broadcast key in the {_KEY_HEADER} header")
        await channels.revoke_channel(derive_channel(key))
        return Response(status_code=204)

    return router


async def serve_subscriber(socket: WebSocket, channels: Channels) -> None:
    async def relay_captions(request: Watch) -> None:
        # Only a subscriber that joined a live channel gets the last finals after the publisher has left.
        if not await channels.is_live(request.channel):
            return
        last_sequence = request.seen
        while update := await channels.poll_captions(request.channel, last_sequence):
            last_sequence, captions = update
            # A subscriber that stops reading causes only this one message to be buffered.
            await asyncio.wait_for(
                socket.send_text(f'{{"seen":{last_sequence},"captions":[{",".join(captions)}]}}'),
                _SEND_TIMEOUT_SECONDS,
            )

    await socket.accept()
    with suppress(TimeoutError, ValueError, KeyError, WebSocketDisconnect, RuntimeError, OSError):
        await relay_captions(
            Watch.model_validate_json(
                await asyncio.wait_for(socket.receive_text(), HANDSHAKE_TIMEOUT_SECONDS)
            )
        )
        await socket.close(_NOT_LIVE_CLOSE_CODE)
