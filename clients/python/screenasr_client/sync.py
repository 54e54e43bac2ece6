"""The blocking client: runs `AsyncClient` on a background event loop."""

import asyncio
import threading
from collections.abc import Buffer, Coroutine, Iterable, Iterator
from typing import Any, Self, Unpack

from screenasr_client.client import DEFAULT_URL, AsyncClient
from screenasr_client.errors import ClientError
from screenasr_client.frames import FrameInput
from screenasr_client.options import ClientOptions
from screenasr_client.protocol import Event, Rejection, Term

_SHUTDOWN_TIMEOUT_SECONDS = 5.0


class Client:
    """Takes `AsyncClient`'s arguments, and has its methods. The methods are thread-safe."""

    def __init__(self, url: str = DEFAULT_URL, **options: Unpack[ClientOptions]) -> None:
        self._client = AsyncClient(url, **options)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._lock = threading.Lock()
        self._is_running = False

    @property
    def rejected(self) -> list[Rejection]:
        return self._client.rejected

    def __enter__(self) -> Self:
        self._thread.start()
        self._is_running = True
        try:
            self._run_coroutine(self._client.__aenter__())
        except BaseException:
            self._stop_loop()
            raise
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        try:
            self._run_coroutine(self._client.__aexit__(exception_type))
        finally:
            self._stop_loop()

    def __iter__(self) -> Iterator[Event]:
        """Events stay readable after the `with` block."""
        while event := self._run_coroutine(self._client.receive_event()):
            yield event

    def send_audio(self, pcm: Buffer) -> None:
        self._run_coroutine(self._client.send_audio(pcm))

    def send_frame(self, frame: FrameInput, time: float | None = None) -> bool:
        return self._run_coroutine(self._client.send_frame(frame, time))

    def send_screen_text(self, text: str, time: float | None = None) -> None:
        self._run_coroutine(self._client.send_screen_text(text, time))

    def send_frame_caption(self, text: str, time: float | None = None) -> None:
        self._run_coroutine(self._client.send_frame_caption(text, time))

    def set_terms(self, terms: Iterable[str | Term]) -> list[Rejection]:
        return self._run_coroutine(self._client.set_terms(terms))

    def add_terms(self, terms: Iterable[str | Term]) -> list[Rejection]:
        return self._run_coroutine(self._client.add_terms(terms))

    def ban_terms(self, words: Iterable[str]) -> None:
        self._run_coroutine(self._client.ban_terms(words))

    def flush(self) -> None:
        self._run_coroutine(self._client.flush())

    def close(self) -> None:
        self._run_coroutine(self._client.close())

    def _run_coroutine[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            if not self._thread.ident:
                coroutine.close()
                raise ClientError("closed", "use the client in a `with` block")
            if not self._is_running:
                # After the stream has ended no coroutine blocks, so any event loop can run it.
                return asyncio.run(coroutine)
            future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        return future.result()

    def _stop_loop(self) -> None:
        async def wait_for_pending_calls() -> None:
            if pending_tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(pending_tasks, timeout=_SHUTDOWN_TIMEOUT_SECONDS)

        with self._lock:
            asyncio.run_coroutine_threadsafe(wait_for_pending_calls(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._is_running = False
