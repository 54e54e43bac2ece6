"""The keyword arguments of `Client` and `AsyncClient`."""

import ssl
from collections.abc import Iterable, Sequence
from typing import TypedDict

from screenasr_client.frames import Region
from screenasr_client.protocol import Encoding, Term, Word


class StartOptions(TypedDict, total=False):
    """The fields of `protocol.Start`, which documents them."""

    version: int
    token: str | None
    sample_rate: int
    channels: int
    encoding: Encoding
    language: str | None
    terms: Iterable[str | Term]
    banned: Iterable[str]
    partials: bool
    pause: float | None
    broadcast: str | None
    report_terms: bool
    start: float
    resume_from: float
    last_word: Word | None


class ClientOptions(StartOptions, total=False):
    """Adds the named parameters of `AsyncClient`, which documents them."""

    ignore: Sequence[Region]
    reconnect_for: float | None
    max_buffer_bytes: int
    response_timeout: float
    tls: ssl.SSLContext | None
