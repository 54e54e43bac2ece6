"""Deepgram's live API: a socket adapter between Deepgram's protocol and the native one."""

import asyncio
from collections.abc import AsyncIterator
from typing import Literal, override

from pydantic import BaseModel
from starlette.types import Message
from starlette.websockets import WebSocket

from screenasr.errors import MediaError
from screenasr.media.streaming_decoder import StreamingAudioDecoder
from screenasr.server.compatible.adapter import JsonObject, SocketAdapter, make_request_message
from screenasr.server.compatible.deepgram_events import EventTranslator
from screenasr.server.compatible.deepgram_format import make_error_response
from screenasr.server.compatible.deepgram_options import LiveOptions, parse_options
from screenasr.server.compatible.options import select_language
from screenasr.server.connection import Connection
from screenasr.server.errors import HttpError, check_token
from screenasr.server.pcm_decoder import detect_container
from screenasr.server.service import Service
from screenasr_client import protocol

_NATIVE_COMMANDS = {"KeepAlive": "ping", "Finalize": "flush", "CloseStream": "close"}


class _ControlMessage(BaseModel):
    type: Literal["KeepAlive", "Finalize", "CloseStream", "Configure"]
    keyterms: list[str] | None = None
    features: dict[str, bool] | None = None


async def serve_stream(socket: WebSocket, service: Service) -> None:
    """Like Deepgram, rejects an invalid request during the handshake where possible."""
    scheme, token = [*socket.scope["subprotocols"], None, None][:2]  # Browsers send the key this way.
    try:
        check_token(socket.headers, service.settings, token)
        options = parse_options(socket.query_params, LiveOptions)
        start = options.create_start_request(token, select_language(options.language_hints, service))
        if reason := service.get_overload_reason():
            raise HttpError(429, reason)
    except HttpError as error:
        await socket.send_denial_response(make_error_response(error))
        return
    adapter = _DeepgramAdapter(socket, service, options, start, scheme)
    try:
        await adapter.connection.run()
    finally:
        adapter.close_decoder()


class _DeepgramAdapter(SocketAdapter):
    def __init__(
        self,
        socket: WebSocket,
        service: Service,
        options: LiveOptions,
        start: protocol.Start,
        subprotocol: str | None,
    ) -> None:
        super().__init__(socket)
        self.connection = Connection(self, service)
        self._options, self._start, self._subprotocol = options, start, subprotocol
        self._translator = EventTranslator(options, lambda: self.connection.language)
        self._decoder: StreamingAudioDecoder | None = None
        self._has_received_audio = False

    async def accept(self) -> None:
        await self._socket.accept(self._subprotocol)

    def close_decoder(self) -> None:
        if self._decoder:
            self._decoder.close()

    @override
    def _translate_event(self, event: protocol.Event) -> list[JsonObject]:
        return self._translator.translate_event(event)

    @override
    async def _translate_requests(self) -> AsyncIterator[Message]:
        yield make_request_message(self._start)
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            if message.get("bytes"):
                async for pcm in self._decode_audio(message["bytes"]):
                    yield pcm
                if self._decoder:  # Prevents an idle timeout while the decoder yields no audio.
                    yield make_request_message(protocol.Command(type="ping"))
                continue
            # An empty binary message is the legacy form of CloseStream.
            text = '{"type": "CloseStream"}' if message.get("text") is None else message["text"]
            control = _ControlMessage.model_validate_json(text)
            if control.type == "Configure":
                yield make_request_message(await self._handle_configure(control))
                continue
            if control.type == "CloseStream" and self._decoder:
                async for pcm in self._decode_audio(b""):
                    yield pcm
            if control.type == "Finalize":
                self._translator.pending_finalize_times.append(self._translator.received_seconds)
            yield make_request_message(
                protocol.Command.model_validate({"type": _NATIVE_COMMANDS[control.type]})
            )
        yield message

    async def _handle_configure(self, control: _ControlMessage) -> protocol.Request:
        if unsupported := [name for name, enabled in (control.features or {}).items() if enabled]:
            await self._socket.send_json(
                self._translator.make_configure_failure(
                    "CONFIGURE_FEATURE_NOT_SUPPORTED", f"{unsupported[0][:100]} is not supported"
                )
            )
            return protocol.Command(type="ping")
        if control.keyterms is not None:
            self._options.keyterm = control.keyterms
        self._translator.pending_keyterms.append(self._options.keyterm)
        return protocol.SetTerms(terms=self._options.build_terms(self._options.keyterm))

    async def _decode_audio(self, data: bytes) -> AsyncIterator[Message]:
        start = self._start
        if not self._has_received_audio:
            self._has_received_audio, self._decoder = True, self._create_decoder(data)
        self._translator.digest.update(data)
        chunks = self._decoder.feed(data) if self._decoder else iter([data])
        while pcm := await asyncio.to_thread(next, chunks, b"") if self._decoder else next(chunks, b""):
            sample_count = len(pcm) / protocol.SAMPLE_BYTES[start.encoding] / start.channels
            self._translator.received_seconds += sample_count / start.sample_rate
            yield make_request_message(pcm)

    def _create_decoder(self, header: bytes) -> StreamingAudioDecoder | None:
        options, start, raw_format = self._options, self._start, None
        if options.is_raw and not detect_container(header):
            if options.encoding in ("linear16", "linear32"):
                return None
            raw_format = {
                "format": str(options.encoding),
                "sample_rate": str(start.sample_rate),
                "ch_layout": f"{start.channels}c",
            }
        elif options.encoding == "opus" and not detect_container(header):
            raise MediaError("encoding=opus is supported only inside Ogg or WebM")
        return StreamingAudioDecoder(
            start.sample_rate, start.channels, "flt" if start.encoding == "f32le" else "s16", raw_format
        )
