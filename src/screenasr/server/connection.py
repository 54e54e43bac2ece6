"""One WebSocket connection: validates the client's messages and dispatches them to the workers."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Protocol

from pydantic import ValidationError
from starlette.types import Message
from starlette.websockets import WebSocketDisconnect

from screenasr.errors import MediaError, ModelError, TermsError
from screenasr.server.access import is_authorized
from screenasr.server.broadcast import BroadcastPublisher
from screenasr.server.errors import RETRY_AFTER_SECONDS
from screenasr.server.pacing import LeadTracker
from screenasr.server.pcm_decoder import PcmDecoder
from screenasr.server.send_queue import SendQueue
from screenasr.server.serialization import convert_terms
from screenasr.server.service import Service
from screenasr.server.session import AudioBlock, Barrier, Session, log_internal_error
from screenasr.server.settings import HANDSHAKE_TIMEOUT_SECONDS
from screenasr.server.workers.screen_queue import QueuedScreen
from screenasr.terms.term import MAX_TERM_LENGTH
from screenasr.utils.units import FloatArray, Seconds
from screenasr.utils.validation import format_validation_error
from screenasr_client import protocol
from screenasr_client.protocol import Command, Done, Error, ErrorCode, SetTerms, Start

_CLOSE_TIMEOUT_SECONDS: Seconds = 10.0  # For a client to read the last events.
_MAX_QUEUED_AUDIO_SECONDS: Seconds = 12.0  # Backpressure: above this, no message is handled.
_MIN_FLUSH_OCR_TIMEOUT_SECONDS: Seconds = 2.0
_POLL_INTERVAL_SECONDS: Seconds = 0.01


class Socket(Protocol):
    """Starlette's WebSocket, or an adapter for another vendor's protocol."""

    @property
    def headers(self) -> Mapping[str, str]: ...

    async def accept(self) -> None: ...

    async def receive(self) -> Message: ...

    async def send_text(self, data: str) -> None: ...

    async def close(self) -> None: ...


class _StreamError(Exception):
    """A fatal error, which is sent to the client as `event`."""

    def __init__(self, code: ErrorCode, message: str, retry_after: float | None = None) -> None:
        self.event = Error(code=code, message=message, retry_after=retry_after)


class Connection:
    def __init__(self, socket: Socket, service: Service) -> None:
        self._socket, self._service = socket, service
        self._send_queue = SendQueue(service.settings.max_unread_bytes, service.metrics)
        self._session: Session | None = None
        self._publisher: BroadcastPublisher | None = None
        self._audio_lead, self._screen_lead = LeadTracker(), LeadTracker()
        self._idle_seconds: Seconds = 0.0

    @property
    def language(self) -> str:
        """The stream's declared or detected language; empty before it has started."""
        return self._session.stream.language if self._session else ""

    async def run(self) -> None:
        await self._socket.accept()
        receiver: asyncio.Task[bool | None] = asyncio.create_task(self._receive_requests())
        sender = asyncio.create_task(self._send_events())
        ended, draining = (
            asyncio.create_task(event.wait()) for event in (self._send_queue.ended, self._service.draining)
        )
        try:
            await asyncio.wait([receiver, sender, ended, draining], return_when=asyncio.FIRST_COMPLETED)
            if receiver.done() and not receiver.result():
                return
            if draining.done() and not receiver.done() and not ended.done():
                receiver.cancel()
                receiver = asyncio.create_task(self._shut_down())
                await asyncio.wait([sender, ended], return_when=asyncio.FIRST_COMPLETED)
            receiver.cancel()
            self._close_session()
            # Unread bytes make the kernel reset a closing socket, and the last events could be lost with it.
            receiver = asyncio.create_task(self._discard_input())
            await asyncio.wait([sender], timeout=_CLOSE_TIMEOUT_SECONDS)
        finally:
            for task in (receiver, sender, ended, draining):
                task.cancel()
            self._close_session()
            self._session = None  # An adapter and its connection form a cycle, which would retain the audio.
            if self._publisher:
                self._publisher.close()

    def _close_session(self) -> None:
        if self._session:
            self._service.close_session(self._session)

    async def _discard_input(self) -> None:
        with suppress(RuntimeError):
            while (await self._socket.receive())["type"] != "websocket.disconnect":
                pass

    async def _send_events(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError, OSError):
            while text := await self._send_queue.get():
                await self._socket.send_text(text)
            await self._socket.close()

    async def _shut_down(self) -> None:
        if self._session:
            self._session.ocr_timeout = 0.0
            await self._wait_for_barrier(self._session, flush=True)
        self._send_queue.put(
            Error(code="shutting_down", message="the server is shutting down", retry_after=1)
        )

    async def _receive_requests(self) -> bool:
        """Returns False if the client disconnected, so that no more events can be sent."""
        try:
            await self._dispatch_requests(await self._open_session())
        except WebSocketDisconnect:
            return False
        except (_StreamError, MediaError) as error:
            if self._session:  # Finalizes the audio received before the error.
                await self._wait_for_barrier(self._session, flush=True)
            self._send_queue.put(
                error.event
                if isinstance(error, _StreamError)
                else Error(code="bad_audio", message=str(error))
            )
        except Exception as error:
            self._send_queue.put(log_internal_error(error))
        return True

    async def _receive_request(self, timeout: Seconds) -> bytes | protocol.Request:
        try:
            started_at = time.monotonic()
            async with asyncio.timeout(timeout):
                message = await self._socket.receive()
            self._idle_seconds += time.monotonic() - started_at
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect
            if message.get("text") is None:
                return bytes(message["bytes"])
            return protocol.REQUEST_ADAPTER.validate_json(message["text"])
        except TimeoutError:
            raise _StreamError(
                "idle", f"no message received for {timeout:g} s; send a ping to stay connected", 0
            ) from None
        except ValidationError as error:
            raise _StreamError("bad_message", format_validation_error(error)) from None

    async def _open_session(self) -> Session:
        service = self._service
        options = await self._receive_request(min(HANDSHAKE_TIMEOUT_SECONDS, service.settings.idle_timeout))
        if not isinstance(options, Start):
            raise _StreamError("bad_message", 'the first message must be {"type": "start"}')
        if not is_authorized(self._socket.headers, service.settings, options.token):
            raise _StreamError("unauthorized", "the token is missing or wrong")
        if options.version != protocol.VERSION:
            raise _StreamError(
                "unsupported_version", f"this server supports only protocol version {protocol.VERSION}"
            )
        if reason := service.get_overload_reason():
            raise _StreamError("overloaded", reason, retry_after=RETRY_AFTER_SECONDS)
        try:
            session = self._session = service.open_session(options, self._send_queue)
        except ModelError as error:
            raise _StreamError("unsupported_language", str(error)) from None
        self._send_queue.put(
            protocol.Ready(rejected=await self._set_terms(session, options.terms, add=False))
        )
        await self._report_terms(session)
        if options.broadcast:
            self._publisher = BroadcastPublisher(service.channels, options.broadcast)
            self._send_queue.listener = self._publisher.enqueue_event
        return session

    async def _dispatch_requests(self, session: Session) -> None:
        decoder = PcmDecoder(session.options)
        while True:
            message = await self._receive_request(self._service.settings.idle_timeout)
            if isinstance(message, bytes):
                await self._handle_audio(session, decoder, message)
            elif isinstance(message, protocol.Frame | protocol.ScreenText | protocol.FrameCaption):
                await self._handle_screen(session, message)
            elif isinstance(message, SetTerms):
                await self._handle_terms(session, message)
            elif isinstance(message, Start):
                raise _StreamError("bad_message", "the stream has already started")
            elif await self._handle_command(session, message, decoder):
                return
            await asyncio.sleep(0)  # A client with a full buffer must not block the event loop.

    async def _handle_screen(
        self, session: Session, message: protocol.Screen | protocol.FrameCaption
    ) -> None:
        media_time = session.received_time if message.time is None else message.time
        if isinstance(message, protocol.FrameCaption):
            push_caption = partial(session.stream.push_frame_caption, message.text, media_time)
            if await self._service.terms_worker.run_task(session, push_caption):
                await self._report_terms(session)
            return
        self._screen_lead.record_arrival(media_time, now := time.monotonic(), self._idle_seconds)
        screen = message.model_copy(update={"time": media_time})
        self._service.vision_worker.submit(
            session, QueuedScreen(screen, media_time, now, now + self._screen_lead.ocr_timeout)
        )
        while self._service.vision_worker.is_queue_full(session):
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def _handle_audio(self, session: Session, decoder: PcmDecoder, message: bytes) -> None:
        samples, sample_rate = decoder.decode_samples(message), session.options.sample_rate
        for start in range(0, len(samples), sample_rate):
            while session.queued_seconds > _MAX_QUEUED_AUDIO_SECONDS:
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            self._submit_audio(session, samples[start : start + sample_rate])

    def _submit_audio(self, session: Session, samples: FloatArray) -> None:
        lead, now, seconds = self._audio_lead, time.monotonic(), len(samples) / session.options.sample_rate
        lead.record_arrival(session.received_time, now, self._idle_seconds)
        session.ocr_timeout = lead.ocr_timeout
        session.received_seconds += seconds
        self._service.vision_worker.advance_time(session)
        self._service.asr_worker.submit(
            session, AudioBlock(samples, seconds, session.received_time, now, now + lead.lead_seconds)
        )

    async def _handle_command(self, session: Session, command: Command, decoder: PcmDecoder) -> bool:
        """Returns True if the command closes the stream."""
        if command.type == "ping":
            self._send_queue.put(Done(type="pong"))
            return False
        # A clip sent together with its frame must be decoded with that frame's terms.
        deadline = time.monotonic() + max(session.ocr_timeout, _MIN_FLUSH_OCR_TIMEOUT_SECONDS)
        while session.has_unread_screen(session.received_time) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        await self._wait_for_barrier(session, flush=True)
        if command.type == "close" and decoder.remainder:
            message = "the audio ended in the middle of a sample; check its encoding and channels"
            self._send_queue.put(Error(code="bad_audio", message=message, fatal=False))
        self._send_queue.put(Done(type="closed" if command.type == "close" else "flushed"))
        return command.type == "close"

    async def _wait_for_barrier(self, session: Session, flush: bool) -> None:
        barrier = Barrier(flush, Future())
        self._service.asr_worker.submit(session, barrier)
        await asyncio.wrap_future(barrier.future)

    async def _handle_terms(self, session: Session, request: SetTerms) -> None:
        if request.action == "ban":
            session.stream.ban_terms(term.text for term in convert_terms(request.terms))
            self._send_queue.put(protocol.TermsSet(rejected=[]))
            await self._report_terms(session)
            return
        if request.action != "add":  # Queued audio must be decoded with the previous terms.
            await self._wait_for_barrier(session, flush=False)
        try:
            terms = [] if request.action == "clear" else request.terms
            self._send_queue.put(
                protocol.TermsSet(rejected=await self._set_terms(session, terms, request.action == "add"))
            )
            await self._report_terms(session)
        except TermsError as error:
            self._send_queue.put(Error(code="bad_terms", message=str(error), fatal=False))

    async def _set_terms(
        self, session: Session, terms: Iterable[str | protocol.Term], add: bool
    ) -> list[protocol.Rejection]:
        update_terms = session.stream.add_terms if add else session.stream.set_terms
        rejected = await self._service.terms_worker.run_task(
            session, lambda: update_terms(convert_terms(terms))
        )
        return [
            protocol.Rejection(term=rejection.term[:MAX_TERM_LENGTH], reason=rejection.reason)
            for rejection in rejected
        ]

    async def _report_terms(self, session: Session) -> None:
        """Serializing a long list on the event loop would delay every connection."""
        if session.options.report_terms:
            await self._service.terms_worker.run_task(session, session.report_terms)
