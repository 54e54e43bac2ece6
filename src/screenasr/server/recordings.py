"""The native upload routes: transcribe a recording, parse a terms file and render a transcript."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import ValidationError

from screenasr.offline import OfflineTranscription
from screenasr.server import jobs
from screenasr.server.errors import HttpError
from screenasr.server.serialization import convert_terms
from screenasr.server.service import Service
from screenasr.server.uploads import receive_upload
from screenasr.subtitles.formats import FORMATS, render
from screenasr.subtitles.json_transcript import parse_transcript, serialize_transcript
from screenasr.terms.parser import read_terms_file
from screenasr.utils.validation import format_validation_error
from screenasr_client.protocol import RecordingOptions

_MAX_TRANSCRIPT_BYTES = 50_000_000


def create_recording_router(service: Service) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/recordings")
    async def transcribe_recording(request: Request) -> Response:
        async with AsyncExitStack() as exit_stack:
            file, form = await exit_stack.enter_async_context(receive_upload(request, service))
            try:
                options = RecordingOptions.model_validate_json(str(form.get("options", "{}")))
            except ValidationError as error:
                raise HttpError(400, format_validation_error(error), "options") from None
            transcription = await jobs.create_transcription(
                service, file, lambda: convert_terms(options.terms), options.language, options.screen
            )
            transcription.stream.ban_terms(options.banned)
            return jobs.ManagedStreamingResponse(
                _stream_json_lines(service, transcription), "application/x-ndjson", exit_stack
            )

    @router.post("/v1/terms")
    async def parse_terms(request: Request) -> Response:
        async with receive_upload(request, service) as (file, _):
            with jobs.convert_to_http_errors():
                terms = await asyncio.to_thread(
                    read_terms_file, file.file, Path(file.filename or "terms.txt")
                )
        return JSONResponse(
            {"terms": [{"text": term.text, "weight": term.weight, "spoken": term.spoken} for term in terms]}
        )

    @router.post("/v1/subtitles")
    async def render_subtitles(request: Request) -> Response:
        async with receive_upload(request, service) as (file, form):
            if (format := str(form.get("format", "srt"))) not in FORMATS:
                raise HttpError(400, f"the format must be one of {', '.join(FORMATS)}", "format")
            if len(document := await file.read(_MAX_TRANSCRIPT_BYTES + 1)) > _MAX_TRANSCRIPT_BYTES:
                raise HttpError(
                    413, f"a transcript may be at most {_MAX_TRANSCRIPT_BYTES // 10**6} MB", "file"
                )
            return PlainTextResponse(await asyncio.to_thread(_render_document, document, format))

    return router


def _render_document(document: bytes, format: str) -> str:
    try:
        transcript = parse_transcript(document)
    except ValidationError as error:
        raise HttpError(400, format_validation_error(error, "document"), "file") from None
    return render(transcript, format)


async def _stream_json_lines(service: Service, transcription: OfflineTranscription) -> AsyncGenerator[str]:
    def format_line(**fields: object) -> str:
        return json.dumps(fields) + "\n"

    try:
        yield format_line(type="progress", done=0, total=transcription.recording.duration)
        async for _ in jobs.transcribe_blocks(service, transcription):
            yield format_line(
                type="progress", done=transcription.stream.time, total=transcription.recording.duration
            )
        transcript = transcription.get_transcript()
        yield await asyncio.to_thread(
            lambda: format_line(
                type="transcript", transcript=serialize_transcript(transcript), notes=transcript.notes
            )
        )
    except HttpError as error:
        yield format_line(type="error", error=error.details)
