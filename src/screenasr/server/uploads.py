"""Receives uploads into size-limited, unnamed temporary files, which cannot outlive their request."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from tempfile import TemporaryFile

from fastapi import Request
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from screenasr.server.errors import HttpError, check_access
from screenasr.server.service import Service
from screenasr.server.settings import Settings
from screenasr_client.protocol import MAX_MESSAGE_BYTES, MAX_TERMS


class _BoundedFormParser(MultiPartParser):
    """Starlette bounds each field, but not their sum, and holds them all in memory."""

    _total_field_length = 0

    def on_part_end(self) -> None:
        super().on_part_end()
        name, value = self.items[-1]
        self._total_field_length += len(name) + (len(value) if isinstance(value, str) else 0)
        if self._total_field_length > MAX_MESSAGE_BYTES:
            raise MultiPartException("The form's fields are too large.")


@asynccontextmanager
async def receive_upload(request: Request, service: Service) -> AsyncIterator[tuple[UploadFile, FormData]]:
    """Yields the form's `file` and the form."""
    with _admit_upload(request, service) as body:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise HttpError(400, "send multipart/form-data, with the upload as its file", "file")
        parser = _BoundedFormParser(
            request.headers, body, max_files=1, max_fields=MAX_TERMS, max_part_size=MAX_MESSAGE_BYTES
        )
        with _convert_upload_errors():
            form = await parser.parse()
        try:
            if not isinstance(file := form.get("file"), UploadFile):
                raise HttpError(400, "the form has no file", "file")
            yield file, form
        finally:
            for _, value in form.multi_items():
                if isinstance(value, UploadFile):
                    value.file.close()


@asynccontextmanager
async def receive_raw_upload(
    request: Request, service: Service, on_chunk: Callable[[bytes], None]
) -> AsyncIterator[UploadFile]:
    """Yields the request's whole body as a file."""
    with _admit_upload(request, service) as body, ExitStack() as exit_stack:
        with _convert_upload_errors():
            file = UploadFile(exit_stack.enter_context(TemporaryFile()))
            async for chunk in body:
                on_chunk(chunk)
                await file.write(chunk)
            await file.seek(0)
        yield file


@contextmanager
def _admit_upload(request: Request, service: Service) -> Iterator[AsyncGenerator[bytes]]:
    """Checks access and the limits before the body is read, and yields the body."""
    settings = service.settings
    check_access(request, settings)
    if service.draining.is_set():
        raise HttpError(503, "the server is shutting down")
    if service.upload_count >= settings.max_uploads:
        raise HttpError(429, f"the server is at its limit of {settings.max_uploads} uploads at once")
    _check_size(int(request.headers.get("content-length", 0)), settings)
    service.upload_count += 1
    try:
        yield _stream_bounded_body(request, settings)
    finally:
        service.upload_count -= 1


@contextmanager
def _convert_upload_errors() -> Iterator[None]:
    try:
        yield
    except MultiPartException as error:
        raise HttpError(400, error.message) from None
    except OSError as error:
        raise HttpError(503, f"the upload cannot be stored: {error.strerror}") from None


async def _stream_bounded_body(request: Request, settings: Settings) -> AsyncGenerator[bytes]:
    chunks, size = request.stream(), 0
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), settings.idle_timeout):
            _check_size(size := size + len(chunk), settings)
            yield chunk
    except TimeoutError, ClientDisconnect:
        raise HttpError(408, "the upload timed out or was interrupted") from None


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_upload_mb * 10**6:
        raise HttpError(413, f"an upload may be at most {settings.max_upload_mb:,} MB", "file")
