"""Transcription jobs and streaming responses, shared by the upload routes."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager

from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.datastructures import UploadFile
from starlette.types import Receive, Scope, Send

from screenasr.errors import MediaError, ModelError, TermsError
from screenasr.media.container import UploadedFile
from screenasr.media.recording import Recording
from screenasr.offline import OfflineTranscription
from screenasr.server.errors import HttpError
from screenasr.server.service import Service
from screenasr.server.session import log_internal_error
from screenasr.terms.term import Term
from screenasr.transcript import Caption, Transcript


async def create_transcription(
    service: Service,
    file: UploadFile,
    get_terms: Callable[[], Sequence[Term | str]],
    language: str | None,
    screen: bool,
) -> OfflineTranscription:
    def open_transcription() -> OfflineTranscription:
        stream = service.captioner.stream(live=False, language=language)
        return OfflineTranscription(stream, Recording(UploadedFile(file.file)), get_terms(), screen)

    with convert_to_http_errors():
        return await service.upload_worker.run_task(open_transcription)


async def transcribe_blocks(
    service: Service, transcription: OfflineTranscription
) -> AsyncIterator[list[Caption]]:
    processed_seconds = 0.0
    with convert_to_http_errors():
        async for captions in service.upload_worker.transcribe_blocks(transcription):
            service.metrics.audio_seconds.inc(transcription.stream.time - processed_seconds)
            processed_seconds = transcription.stream.time
            yield captions


async def complete_transcription(
    service: Service, transcription: OfflineTranscription, request: Request
) -> Transcript:
    """Stops early if the client of `request` disconnects."""
    async for _ in transcribe_blocks(service, transcription):
        if await request.is_disconnected():
            raise HttpError(408, "the client disconnected")
    return transcription.get_transcript()


@contextmanager
def convert_to_http_errors() -> Iterator[None]:
    try:
        yield
    except MediaError as error:
        raise HttpError(400, f"the file: {error}", "file") from None
    except ModelError as error:
        raise HttpError(400, str(error), "language") from None
    except TermsError as error:
        raise HttpError(400, str(error)) from None
    except HttpError:
        raise
    except Exception as error:
        raise HttpError(500, log_internal_error(error).message) from None


class ManagedStreamingResponse(StreamingResponse):
    """Takes ownership of `exit_stack`'s resources, and releases them however the response ends."""

    def __init__(self, lines: AsyncGenerator[str], media_type: str, exit_stack: AsyncExitStack) -> None:
        super().__init__(lines, media_type=media_type, headers={"Cache-Control": "no-store"})
        self._exit_stack = exit_stack.pop_all()
        self._exit_stack.push_async_callback(lines.aclose)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._exit_stack:
            await super().__call__(scope, receive, send)
