"""The asynchronous client."""

import asyncio
import base64
import math
import random
import ssl
from collections import deque
from collections.abc import AsyncIterator, Buffer, Iterable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Literal, Self, Unpack
from urllib.parse import urlsplit

from screenasr_client import protocol
from screenasr_client.connection import TERMS_TIMEOUT_SECONDS, Connection, ResponseTimeoutError
from screenasr_client.errors import AudioLost, ClientError, describe_lost_span
from screenasr_client.frames import FrameEncoder, FrameInput, Region
from screenasr_client.options import StartOptions
from screenasr_client.pcm import encode_samples
from screenasr_client.protocol import Command, Done, Error, Event, Final, Progress, Rejection, SetTerms, Term
from screenasr_client.replay_buffer import OutgoingMessage, ReplayBuffer
from screenasr_client.send_queue import SendQueue
from screenasr_client.terms import batch_terms

DEFAULT_URL = "ws://127.0.0.1:8765"
_MIN_STABLE_CONNECTION_SECONDS = 10.0
_FALLBACK_RECONNECT_SECONDS = 60.0  # Without `reconnect_for`: after `close`, or for a repeated server fault.
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.1, 2.0
_MAX_BACKOFF_JITTER = 0.3  # A fraction of the delay.
_MAX_TIMEOUT_FACTOR = 8
_MAX_QUEUED_AUDIO_SECONDS = 30.0  # With more than this unsent, `send_audio` is limited to real time.
_MAX_BURST_SECONDS = 5.0  # The jitter that this limit allows a live source.
_MAX_IMAGE_CHARACTERS = protocol.MAX_MESSAGE_BYTES - 100  # Allows for the JSON around the image.


class AsyncClient:
    """One stream. It reconnects automatically, and resumes with no word lost or repeated.

    Args:
        ignore: Regions that are blanked in every frame.
        reconnect_for: Seconds after which an outage ends the stream. By default, only `close` sets a limit.
        max_buffer_bytes: The audio held during an outage. Beyond it, the oldest is discarded and reported.
        response_timeout: Seconds without a message from the server that count as an outage.
        options: The fields of `protocol.Start`, such as `sample_rate`, `terms` and `token`.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        ignore: Sequence[Region] = (),
        reconnect_for: float | None = None,
        max_buffer_bytes: int = 256 * 2**20,
        response_timeout: float = 15.0,
        tls: ssl.SSLContext | None = None,
        **options: Unpack[StartOptions],
    ) -> None:
        if not (max_buffer_bytes > 0 and 0 < response_timeout < math.inf):
            raise ValueError("max_buffer_bytes and response_timeout must be positive and finite")
        url_parts = urlsplit(url)
        self.rejected: list[Rejection] = []  # The entries of `terms` that the server rejected.
        self._url = (
            url if url_parts.path.strip("/") else url_parts._replace(path=protocol.STREAM_PATH).geturl()
        )
        self._reconnect_timeout_seconds, self._ssl_context = reconnect_for, tls
        self._max_buffer_bytes, self._response_timeout_seconds = max_buffer_bytes, response_timeout
        self._timeout_factor = 1
        terms = options.pop("terms", ())
        self._options = protocol.Start.model_validate(options)
        self._replay_buffer = ReplayBuffer(self._options, terms)
        self._frame_encoder = FrameEncoder(ignore)
        self._is_connected = False  # From the start of the handshake.
        self._send_queue = SendQueue()
        self._audio_admitted_at = -math.inf
        self._message_queued = asyncio.Event()
        self._message_dequeued = asyncio.Event()
        self._pending_requests: deque[tuple[SetTerms | Command, asyncio.Future[Event]]] = deque()
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._stream_task: asyncio.Task[None] | None = None
        self._close_future: asyncio.Future[Event] | None = None
        self._closed_at = math.inf
        self._error: ClientError | None = None

    async def __aenter__(self) -> Self:
        connection, self.rejected = await self._open_connection()
        self._stream_task = asyncio.create_task(self._run_stream(connection))
        return self

    async def __aexit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        assert self._stream_task
        try:
            if exception_type is None:
                await self.close()
        finally:
            self._stream_task.cancel()
            await asyncio.wait([self._stream_task])

    async def __aiter__(self) -> AsyncIterator[Event]:
        """Yields captions, progress, active terms and non-fatal errors, until the stream is closed."""
        while event := await self.receive_event():
            yield event

    async def receive_event(self) -> Event | None:
        """Returns None after the last event, or raises the error that ended the stream."""
        with suppress(asyncio.QueueShutDown):
            return await self._events.get()
        if self._error:
            raise self._error
        return None

    async def send_audio(self, pcm: Buffer) -> None:
        """Takes PCM bytes in the stream's encoding, or an array of int16 or float samples.

        Waits while the send queue is full, so a file may be sent as fast as it can be read.
        """
        data, bytes_per_second = (
            encode_samples(pcm, self._options.encoding),
            self._replay_buffer.bytes_per_second,
        )
        for start in range(0, len(data), bytes_per_second):
            block = data[start : start + bytes_per_second]
            await self._wait_for_capacity(len(block) / bytes_per_second)
            self._enqueue_message(block)

    async def send_frame(self, frame: FrameInput, time: float | None = None) -> bool:
        """Returns False if `frame` has not changed and was not sent.

        Waits while the link is congested, but not past the moment at which `time` is reached in real time.
        """
        time = self._replay_buffer.time if time is None else time
        if jpeg := await asyncio.to_thread(self._frame_encoder.encode_frame, frame):
            if len(image := base64.b64encode(jpeg).decode()) > _MAX_IMAGE_CHARACTERS:
                raise ClientError(
                    "bad_frame",
                    f"the frame is {len(image)} bytes in base64, over the limit of {_MAX_IMAGE_CHARACTERS}; "
                    "scale it down",
                )
            await self._send_screen(protocol.Frame(image=image, time=time))
        return bool(jpeg)

    async def send_screen_text(self, text: str, time: float | None = None) -> None:
        self._frame_encoder.clear_previous_frame()
        await self._send_screen(
            protocol.ScreenText(text=text, time=self._replay_buffer.time if time is None else time)
        )

    async def send_frame_caption(self, text: str, time: float | None = None) -> None:
        self._enqueue_message(
            protocol.FrameCaption(text=text, time=self._replay_buffer.time if time is None else time)
        )

    async def set_terms(self, terms: Iterable[str | Term]) -> list[Rejection]:
        """Replaces the terms (an empty list clears them), and returns those that cannot be used."""
        return await self._update_terms("replace", terms)

    async def add_terms(self, terms: Iterable[str | Term]) -> list[Rejection]:
        return await self._update_terms("add", terms)

    async def ban_terms(self, words: Iterable[str]) -> None:
        """Replaces the list of words that the screen may not supply."""
        await asyncio.shield(self._send_request(SetTerms.model_validate({"action": "ban", "terms": words})))

    async def flush(self) -> None:
        """Returns once the finals for all the audio sent have been received."""
        await asyncio.shield(self._send_request(Command(type="flush")))

    async def close(self) -> None:
        """Ends the stream, and returns once its last final has been received."""
        self._close_future = self._close_future or self._send_request(Command(type="close"))
        self._closed_at = min(self._closed_at, monotonic())
        await asyncio.shield(self._close_future)

    async def _update_terms(
        self, action: Literal["add", "replace"], terms: Iterable[str | Term]
    ) -> list[Rejection]:
        futures = [
            self._send_request(SetTerms(action="add" if index else action, terms=batch))
            for index, batch in enumerate(batch_terms(terms))
        ]
        rejections = []
        for response in await asyncio.shield(asyncio.gather(*futures)):
            assert isinstance(response, protocol.TermsSet)
            rejections += response.rejected
        return rejections

    async def _send_screen(self, screen: protocol.Screen) -> None:
        self._enqueue_message(screen)
        due_at = self._send_queue.last_screen_due_at
        while self._send_queue.is_congested and monotonic() < due_at:
            await self._wait_for_dequeue(due_at - monotonic())
            self._send_queue.drop_superseded(monotonic())

    async def _wait_for_capacity(self, audio_seconds: float) -> None:
        """Audio at real-time speed is admitted to a full queue too, because a live source cannot wait."""
        due_at = max(self._audio_admitted_at, monotonic() - _MAX_BURST_SECONDS) + audio_seconds
        max_queued_bytes = _MAX_QUEUED_AUDIO_SECONDS * self._replay_buffer.bytes_per_second
        while self._count_unsent_audio_bytes() > max_queued_bytes and not self._error:
            # Audio is discarded only during an outage, so a slow server makes the caller wait instead.
            is_blocked = self._is_connected and self._replay_buffer.buffered_bytes > self._max_buffer_bytes
            if not is_blocked and monotonic() >= due_at:
                self._audio_admitted_at = due_at
                return
            await self._wait_for_dequeue(None if is_blocked else due_at - monotonic())

    def _count_unsent_audio_bytes(self) -> int:
        return self._send_queue.audio_bytes if self._is_connected else self._replay_buffer.buffered_bytes

    async def _wait_for_dequeue(self, timeout_seconds: float | None) -> None:
        self._message_dequeued.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self._message_dequeued.wait()

    def _send_request(self, request: SetTerms | Command) -> asyncio.Future[Event]:
        self._enqueue_message(request)
        self._pending_requests.append((request, response := asyncio.get_running_loop().create_future()))
        return response

    def _enqueue_message(self, message: OutgoingMessage) -> None:
        if self._error or self._close_future or not self._stream_task:
            raise self._error or ClientError("closed", "the stream is not open")
        self._replay_buffer.add_message(message)
        if not self._is_connected:
            self._replay_buffer.trim_audio(self._max_buffer_bytes)
            return
        self._send_queue.put(message, monotonic())
        self._message_queued.set()

    async def _open_connection(self) -> tuple[Connection, list[Rejection]]:
        connection = await Connection.open(self._url, self._ssl_context, self._response_timeout_seconds)
        self._is_connected = True
        self._send_queue.replace_messages(self._replay_buffer.get_replay_messages())
        try:
            return connection, await connection.run_handshake(self._replay_buffer.build_handshake())
        except BaseException:
            await self._close_connection(connection)
            raise

    async def _close_connection(self, connection: Connection) -> None:
        self._is_connected = False
        self._send_queue.replace_messages(())
        self._message_dequeued.set()
        await connection.close()

    async def _run_stream(self, connection: Connection) -> None:
        outage_started_at = None
        try:
            while True:
                initial_offset, connected_at = self._replay_buffer.offset, monotonic()
                if not (last_error := await self._run_connection(connection, initial_offset)):
                    return
                # Only progress or a stable connection ends an outage, so that repeated failures at one offset
                # time out.
                was_stable = monotonic() - connected_at > _MIN_STABLE_CONNECTION_SECONDS
                if outage_started_at is None or self._replay_buffer.offset > initial_offset or was_stable:
                    outage_started_at = monotonic()
                connection = await self._reconnect_with_backoff(last_error, outage_started_at)
                if span := self._replay_buffer.pop_lost_span():
                    message = f"the outage outlasted the buffer; {describe_lost_span(span)}"
                    self._events.put_nowait(AudioLost(message=message, lost=span))
        except ClientError as error:
            span = self._replay_buffer.get_unfinalized_span()
            self._error = ClientError(error.code, str(error), error.retry_after, span)
            for _, response in self._pending_requests:
                response.set_exception(self._error)
        finally:
            self._events.shutdown()
            self._message_dequeued.set()

    def _get_reconnect_deadline(self, last_error: ClientError, outage_started_at: float) -> float:
        if self._reconnect_timeout_seconds is not None:
            return outage_started_at + self._reconnect_timeout_seconds
        if last_error.code == "internal":
            return outage_started_at + _FALLBACK_RECONNECT_SECONDS
        return max(outage_started_at, self._closed_at) + _FALLBACK_RECONNECT_SECONDS

    async def _reconnect_with_backoff(self, last_error: ClientError, outage_started_at: float) -> Connection:
        backoff_seconds = _MIN_BACKOFF_SECONDS
        while last_error.retry_after is not None:
            if monotonic() >= self._get_reconnect_deadline(last_error, outage_started_at):
                break
            jitter = random.uniform(1, 1 + _MAX_BACKOFF_JITTER)
            await asyncio.sleep(max(last_error.retry_after, backoff_seconds) * jitter)
            backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
            try:
                return (await self._open_connection())[0]
            except ClientError as error:
                last_error = error
        raise last_error

    async def _run_connection(self, connection: Connection, initial_offset: float) -> ClientError | None:
        """Returns None if the stream was closed, or else the error that ended the connection."""
        send_task = asyncio.create_task(self._send_queued_messages(connection))
        try:
            while True:
                event = await connection.receive_event(self._get_response_timeout)
                self._handle_event(event)
                if event.type == "closed":
                    return None
                if self._replay_buffer.offset > initial_offset:
                    self._timeout_factor = 1
        except ClientError as error:
            if isinstance(error, ResponseTimeoutError):  # A slow link or server must not time out every time.
                self._timeout_factor = min(2 * self._timeout_factor, _MAX_TIMEOUT_FACTOR)
            return error
        finally:
            send_task.cancel()
            await self._close_connection(connection)

    def _get_response_timeout(self) -> float:
        has_terms = any(isinstance(request, SetTerms) for request, _ in self._pending_requests)
        return max(self._response_timeout_seconds * self._timeout_factor, TERMS_TIMEOUT_SECONDS * has_terms)

    def _handle_event(self, event: Event) -> None:
        is_rejected = isinstance(event, Error) and event.code == "bad_terms"
        if event.type == "pong":
            return
        if is_rejected or isinstance(event, Done | protocol.TermsSet):
            request, response = self._pending_requests.popleft()
            self._replay_buffer.complete_request(request, not is_rejected)
            if isinstance(event, Error):
                response.set_exception(ClientError(event.code, event.message))
            else:
                response.set_result(event)
            return
        if isinstance(event, protocol.ActiveTerms):
            self._replay_buffer.screen_terms.record_terms(event)
            if not self._options.report_terms:
                return
        if isinstance(event, Final):
            self._replay_buffer.last_word = event.words[-1]
        if isinstance(event, Final | Progress):
            self._replay_buffer.acknowledge_audio(event.offset, event.audio_offset)
        self._events.put_nowait(event)

    async def _send_queued_messages(self, connection: Connection) -> None:
        while True:
            while (message := self._send_queue.pop()) is not None:
                self._message_dequeued.set()
                if not await connection.send_message(message):
                    return
            self._message_queued.clear()
            await self._message_queued.wait()
