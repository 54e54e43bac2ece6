"""Access control: origin checks, authentication and the listening socket."""

import secrets
import socket
from collections.abc import Mapping
from urllib.parse import urlsplit

from screenasr.errors import ScreenASRError
from screenasr.server.settings import Settings, is_loopback


def get_denial_reason(headers: Mapping[str, str], settings: Settings) -> str | None:
    """Why the request's Host or Origin is not allowed, or None if both are."""
    host, origin = headers.get("host", ""), headers.get("origin")
    try:
        # DNS rebinding can resolve a page's host to 127.0.0.1, but does not give it the token.
        if not settings.token and not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return (
                f"Host {host!r} is not loopback, so the server needs a token: "
                "start it with SCREENASR_TOKEN set, and send that token as the API key"
            )
        if origin is not None and origin not in settings.origins and urlsplit(origin).netloc != host:
            return f"Origin {origin!r} is not allowed: start the server with --allow-origin to allow it"
    except ValueError:
        return "the Host or Origin header is malformed"
    return None


def is_authorized(headers: Mapping[str, str], settings: Settings, token: str | None = None) -> bool:
    client_token = token or headers.get("authorization", "").partition(" ")[2]
    return not settings.token or secrets.compare_digest(client_token.encode(), settings.token.encode())


def create_listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise ScreenASRError(
            f"cannot listen on {settings.host} port {settings.port}: {error.strerror}"
        ) from error
    # Captions are small messages, which Nagle's algorithm would delay.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
