"""The server's network settings and limits."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path

from screenasr.errors import ScreenASRError
from screenasr.utils.units import Seconds

DEFAULT_PORT = 8765
HANDSHAKE_TIMEOUT_SECONDS: Seconds = 10.0  # For the first message on a WebSocket.
_MIN_TOKEN_LENGTH = 16


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    token: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()  # Allowed web origins, besides the server's own.
    certificate: Path | None = None
    key: Path | None = None
    max_streams: int = 16
    idle_timeout: Seconds = 60.0
    max_uploads: int = 8
    max_upload_mb: int = 2000
    max_subscribers: int = 500
    max_unread_bytes: int = 4 * 2**20

    def __post_init__(self) -> None:
        if not self.token and not is_loopback(self.host):
            raise ScreenASRError(f"{self.host!r} is not loopback, so it needs a token: set SCREENASR_TOKEN")
        if self.token and len(self.token) < _MIN_TOKEN_LENGTH:
            raise ScreenASRError(f"the token must have at least {_MIN_TOKEN_LENGTH} characters")
        if self.key and not self.certificate:
            raise ScreenASRError("--tls-key needs --tls-cert")
