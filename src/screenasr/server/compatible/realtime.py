"""OpenAI's realtime transcription API: a socket adapter between its protocol and the native one.

A native stream's sample rate, language and pause are fixed, so an update that changes one of them closes the
stream and starts another on the same socket.
"""

import asyncio
import base64
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import override

import av
import numpy as np
from pydantic import ValidationError
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from screenasr.server.compatible.adapter import JsonObject, SocketAdapter, make_request_message
from screenasr.server.compatible.options import convert_validation_error
from screenasr.server.compatible.realtime_events import PendingFlush, TurnTranslator, create_id, make_event
from screenasr.server.compatible.realtime_options import ClientEvent, SessionConfig
from screenasr.server.connection import Connection
from screenasr.server.errors import HttpError, check_token
from screenasr.server.service import Service
from screenasr_client import protocol

_KEY_PREFIX = "openai-insecure-api-key."  # Browsers send the key as a subprotocol.
_G711_CODECS = {"audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}


@dataclass
class _SessionState:
    """The state that outlasts a native stream."""

    token: str | None
    start: protocol.Start
    config: SessionConfig = field(default_factory=SessionConfig)
    session_id: str = field(default_factory=lambda: create_id("sess"))
    translator: TurnTranslator = field(default_factory=TurnTranslator)
    received_seconds: float = 0.0

    def make_session_event(self, event_type: str) -> JsonObject:
        identity = {"id": self.session_id, "object": "realtime.transcription_session"}
        return make_event(event_type, session=identity | self.config.model_dump())


async def serve_stream(socket: WebSocket, service: Service) -> None:
    subprotocols: list[str] = socket.scope["subprotocols"]
    token = next(
        (name.removeprefix(_KEY_PREFIX) for name in subprotocols if name.startswith(_KEY_PREFIX)), None
    )
    try:
        check_token(socket.headers, service.settings, token)
        if reason := service.get_overload_reason():
            raise HttpError(429, reason)
    except HttpError as error:
        await socket.send_denial_response(error.to_response())
        return
    state = _SessionState(token, SessionConfig().create_start_request(service))
    with suppress(WebSocketDisconnect):
        await socket.accept("realtime" if "realtime" in subprotocols else None)
        await socket.send_json(state.make_session_event("session.created"))
        while True:
            adapter = _RealtimeAdapter(socket, service, state)
            await adapter.connection.run()
            if not adapter.is_restarting:
                return


class _RealtimeAdapter(SocketAdapter):
    """Adapts one native stream."""

    def __init__(self, socket: WebSocket, service: Service, state: _SessionState) -> None:
        super().__init__(socket)
        self.connection = Connection(self, service)
        self.is_restarting = False
        self._service, self._state = service, state
        self._config = state.config  # Differs from the session's while this stream is closing.

    async def accept(self) -> None:
        """The socket is already open."""

    @override
    async def close(self) -> None:
        if not self.is_restarting:
            await super().close()

    @override
    def _translate_event(self, event: protocol.Event) -> list[JsonObject]:
        self.is_restarting = event.type == "closed"
        return self._state.translator.translate_event(event, self._config, self.connection.language)

    @override
    async def _translate_requests(self) -> AsyncIterator[Message]:
        state = self._state
        yield make_request_message(
            state.start.model_copy(update={"token": state.token, "start": state.received_seconds})
        )
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            request = await self._translate_message(message)
            yield make_request_message(request)
            if request == protocol.Command(type="close"):
                break  # The client's next messages belong to the next stream.
        yield {"type": "websocket.disconnect"}

    async def _translate_message(self, message: Message) -> protocol.Request | bytes:
        """An invalid client event gets an `error` event, and leaves the session open."""
        event_id = None
        try:
            try:
                event = ClientEvent.model_validate_json(message.get("text") or message.get("bytes") or "")
            except ValidationError as error:
                raise convert_validation_error(error) from None
            event_id = event.event_id
            return await self._translate_client_event(event)
        except HttpError as error:
            await self._socket.send_json(make_event("error", error=error.details | {"event_id": event_id}))
            return protocol.Command(type="ping")

    async def _translate_client_event(self, event: ClientEvent) -> protocol.Request | bytes:
        state = self._state
        match event.type:
            case "input_audio_buffer.append":
                pcm = _decode_audio(event.audio, state.config.audio.input.format.type)
                state.received_seconds += len(pcm) / protocol.SAMPLE_BYTES["s16le"] / state.start.sample_rate
                return pcm
            case "input_audio_buffer.commit" | "input_audio_buffer.clear":
                flush = PendingFlush(state.received_seconds, is_commit=event.type.endswith("commit"))
                state.translator.pending_flushes.append(flush)
                return protocol.Command(type="flush")
            case "session.update":
                return await self._update_session(event.session)
        raise HttpError(400, f"the event {event.type} is not supported: this server only transcribes", "type")

    async def _update_session(self, update: JsonObject) -> protocol.Request:
        state = self._state
        config = state.config.apply_update(update)
        start = await asyncio.to_thread(config.create_start_request, self._service)
        previous_start, state.start, state.config = state.start, start, config
        await self._socket.send_json(state.make_session_event("session.updated"))
        if start != previous_start.model_copy(update={"terms": start.terms}):
            return protocol.Command(type="close")
        self._config = config
        return protocol.SetTerms(terms=start.terms)


def _decode_audio(audio: str, audio_format: str) -> bytes:
    """Returns 16-bit PCM."""
    try:
        data = base64.b64decode(audio, validate=True)
    except ValueError:
        raise HttpError(400, "audio is not base64", "audio") from None
    if not data or audio_format not in _G711_CODECS:
        return data
    decoder = av.CodecContext.create(_G711_CODECS[audio_format], "r")
    assert isinstance(decoder, av.AudioCodecContext)
    decoder.sample_rate, decoder.layout = 8000, "mono"
    return b"".join(np.asarray(frame.to_ndarray()).tobytes() for frame in decoder.decode(av.Packet(data)))
