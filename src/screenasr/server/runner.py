"""Runs the app on uvicorn, in the foreground or on a background thread."""

import asyncio
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from screenasr.captioner import Captioner
from screenasr.errors import ScreenASRError
from screenasr.server.access import create_listener
from screenasr.server.app import create_app
from screenasr.server.service import Service
from screenasr.server.settings import Settings
from screenasr.server.websocket_protocol import WebSocketProtocol
from screenasr_client.protocol import MAX_MESSAGE_BYTES

_DRAIN_TIMEOUT_SECONDS = 25  # Below the 30 s grace period of orchestrators.


class Server(uvicorn.Server):
    def __init__(self, captioner: Captioner, settings: Settings) -> None:
        self.service = Service(captioner, settings)
        config = uvicorn.Config(
            create_app(self.service),
            ws=WebSocketProtocol,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # Audio and JPEG do not compress.
            lifespan="off",
            log_level="warning",  # At lower levels, uvicorn logs addresses and messages.
            timeout_graceful_shutdown=2,
            ssl_certfile=settings.certificate,
            ssl_keyfile=settings.key,
        )
        super().__init__(config)
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise ScreenASRError(f"cannot load the TLS certificate and key: {error}") from error
        self.service.start()
        self._listener = create_listener(settings)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"{'wss' if settings.certificate else 'ws'}://{host}:{self._listener.getsockname()[1]}"

    def serve_until_stopped(self) -> None:
        self.run([self._listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drains first, because uvicorn would close the sockets before the last finals are sent."""
        self.service.draining.set()
        deadline = time.monotonic() + _DRAIN_TIMEOUT_SECONDS
        while (
            (self.service.connection_count or self.service.upload_count)
            and time.monotonic() < deadline
            and not self.force_exit
        ):
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)
        self.service.stop()

    def handle_exit(self, sig: int, frame: object) -> None:
        """Unlike uvicorn's, does not raise the signal again afterwards: a graceful shutdown exits with 0."""
        self.force_exit, self.should_exit = self.should_exit, True


@contextmanager
def run_embedded_server(captioner: Captioner, settings: Settings) -> Iterator[Server]:
    server = Server(captioner, settings)
    thread = threading.Thread(target=server.serve_until_stopped, daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.01)
    try:
        yield server
    finally:
        server.should_exit = True
        thread.join()
