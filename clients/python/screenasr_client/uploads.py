"""A blocking client for the server's upload routes."""

import io
import json
import os
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, Literal
from urllib.parse import urlsplit

import httpx2
from pydantic import BaseModel, Field

from screenasr_client.errors import ClientError
from screenasr_client.protocol import STREAM_PATH, RecordingOptions, Term, Word
from screenasr_client.urls import is_local_url

type UploadFile = str | os.PathLike[str] | BinaryIO

_TIMEOUT = httpx2.Timeout(60.0, read=None)  # A recording may wait behind other uploads for any time.


class Segment(BaseModel):
    text: str
    start: float
    end: float
    words: list[Word]


class Transcript(BaseModel):
    """The JSON transcript, and the server's notes on the recording."""

    version: int
    text: str
    duration: float
    segments: list[Segment]
    notes: list[str] = Field(default=[], exclude=True)


class Uploads:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8765",
        *,
        token: str | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """`url` may also be the WebSocket URL that `Client` takes."""
        parts = urlsplit(url)
        path = parts.path.removesuffix(STREAM_PATH).rstrip("/")
        self._url = parts._replace(scheme=parts.scheme.replace("ws", "http"), path=path).geturl()
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._ssl_context = tls

    def caption(
        self,
        recording: UploadFile,
        *,
        terms: Iterable[str | Term] = (),
        banned: Iterable[str] = (),
        language: str | None = None,
        screen: bool = True,
        on_progress: Callable[[float, float | None], object] | None = None,
    ) -> Transcript:
        """`on_progress` receives the seconds done, and the total if it is known."""
        options = RecordingOptions.model_validate(
            {"terms": terms, "banned": banned, "language": language, "screen": screen}
        )
        with self._post_file("/v1/recordings", recording, {"options": options.model_dump_json()}) as response:
            for event in map(json.loads, response.iter_lines()):
                if event["type"] == "error":
                    raise ClientError(event["error"]["code"], event["error"]["message"])
                if event["type"] == "transcript":
                    return Transcript(**event["transcript"], notes=event["notes"])
                if on_progress:
                    on_progress(event["done"], event["total"])
        raise ClientError("connection", "the response ended before the transcript")

    def read_terms(self, file: UploadFile) -> list[Term]:
        """Reads a terms file or a deck. The extension of the file's name selects the format."""
        with self._post_file("/v1/terms", file, {}) as response:
            return [Term(**fields) for fields in json.loads(response.read())["terms"]]

    def render(self, transcript: Transcript, format: Literal["srt", "vtt", "txt", "json"] = "srt") -> str:
        document = io.BytesIO(transcript.model_dump_json().encode())
        with self._post_file("/v1/subtitles", document, {"format": format}) as response:
            return response.read().decode()

    @contextmanager
    def _post_file(self, path: str, file: UploadFile, fields: Mapping[str, str]) -> Iterator[httpx2.Response]:
        url, verify = self._url + path, self._ssl_context or True
        # A client with its own transport ignores the proxy variables, and still reads SSL_CERT_FILE.
        transport = httpx2.HTTPTransport(verify=verify) if is_local_url(url) else None
        with ExitStack() as stack:
            if isinstance(file, str | os.PathLike):
                file = stack.enter_context(Path(file).open("rb"))
            client = stack.enter_context(httpx2.Client(transport=transport, verify=verify, timeout=_TIMEOUT))
            try:
                with client.stream(
                    "POST", url, data=fields, files={"file": file}, headers=self._headers
                ) as response:
                    if not response.is_success:
                        raise _convert_error_response(response)
                    yield response
            except httpx2.TransportError as error:
                raise ClientError("connection", f"cannot upload the file to {url}: {error}") from error


def _convert_error_response(response: httpx2.Response) -> ClientError:
    delay = response.headers.get("Retry-After", "")
    retry_after = float(delay) if delay.isdecimal() else None
    try:
        error = json.loads(response.read())["error"]
        code = "unauthorized" if response.status_code == httpx2.codes.UNAUTHORIZED else error["code"]
        return ClientError(code, error["message"], retry_after)
    except ValueError, KeyError, TypeError:
        return ClientError("connection", f"{response.url} answered HTTP {response.status_code}", retry_after)
