"""OpenAI's transcription API."""

import asyncio
import json
import math
import zlib
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import Field, ValidationError
from starlette.datastructures import FormData

from screenasr.asr.language_id import LANGUAGE_NAMES
from screenasr.offline import OfflineTranscription
from screenasr.server import jobs
from screenasr.server.compatible.openai_format import (
    TranscriptionOptions,
    get_logprob,
    serialize_languages,
    serialize_text,
)
from screenasr.server.compatible.options import convert_validation_error, select_language
from screenasr.server.errors import HttpError, check_access
from screenasr.server.service import Service
from screenasr.server.uploads import receive_upload
from screenasr.subtitles.cues import group_words
from screenasr.subtitles.formats import render
from screenasr.transcript import Caption, Transcript, Word, strip_punctuation

_MODEL_NAMES = ("screenasr", "whisper-1", "gpt-transcribe", "gpt-4o-transcribe", "gpt-4o-mini-transcribe")
_LIST_FIELDS = ("include", "keywords", "languages", "timestamp_granularities")


class _Options(TranscriptionOptions):
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    stream: bool = False
    include: list[Literal["logprobs"]] = Field(default=[])
    timestamp_granularities: list[Literal["word", "segment"]] = Field(default=[])
    temperature: float = Field(default=0.0, ge=0, le=1)  # Has no effect: the search does not sample.
    chunking_strategy: Literal["auto"] = "auto"


def create_openai_router(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/models")
    async def list_models(request: Request) -> Response:
        check_access(request, service.settings)
        return JSONResponse({"object": "list", "data": list(map(_describe_model, _MODEL_NAMES))})

    @router.get("/v1/models/{name}")
    async def get_model(request: Request, name: str) -> Response:
        check_access(request, service.settings)
        if name not in _MODEL_NAMES:
            raise HttpError(404, f"there is no model {name!r}", "model")
        return JSONResponse(_describe_model(name))

    @router.post("/v1/audio/translations")
    async def create_translation() -> Response:
        raise HttpError(404, "screenasr does not translate; use /v1/audio/transcriptions")

    @router.post("/v1/audio/transcriptions")
    async def transcribe_upload(request: Request) -> Response:
        async with AsyncExitStack() as exit_stack:
            file, form = await exit_stack.enter_async_context(receive_upload(request, service))
            options = _parse_options(form)
            language = select_language(options.language_hints, service)
            transcription = await jobs.create_transcription(
                service, file, options.extract_terms, language, screen=True
            )
            if options.stream:
                return jobs.ManagedStreamingResponse(
                    _stream_events(service, transcription, bool(options.include)),
                    "text/event-stream",
                    exit_stack,
                )
            transcript = await jobs.complete_transcription(service, transcription, request)
        return await asyncio.to_thread(_build_response, transcript, options, transcription.stream.language)

    return router


def _describe_model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "screenasr"}


def _parse_options(form: FormData) -> _Options:
    fields: dict[str, Any] = {}
    for key, value in form.multi_items():
        if (name := key.partition("[")[0]) in _LIST_FIELDS:
            fields.setdefault(name, []).append(value)
        elif name != "file" and value != "":
            fields[name] = value
    try:
        options = _Options.model_validate(fields)
    except ValidationError as error:
        raise convert_validation_error(error) from None
    format = options.response_format
    for name, is_unsupported, reason in (
        ("include", options.include and format != "json", "logprobs needs response_format=json"),
        ("stream", options.stream and format not in ("json", "text"), f"{format} cannot be streamed"),
        (
            "timestamp_granularities",
            options.timestamp_granularities and format != "verbose_json",
            "it needs verbose_json",
        ),
    ):
        if is_unsupported:
            raise HttpError(400, f"this {name} is not supported: {reason}", name)
    return options


async def _stream_events(
    service: Service, transcription: OfflineTranscription, include_logprobs: bool
) -> AsyncGenerator[str]:
    def format_event(**fields: object) -> str:
        return f"data: {json.dumps(fields)}\n\n"

    previous_word = ""
    try:
        async for captions in jobs.transcribe_blocks(service, transcription):
            for caption in captions:
                delta = serialize_text("delta", caption.words, include_logprobs, previous_word)
                yield format_event(type="transcript.text.delta", **delta)
                previous_word = caption.words[-1].text
        words = transcription.get_transcript().words
        text = await asyncio.to_thread(serialize_text, "text", words, include_logprobs)
        yield format_event(
            type="transcript.text.done", **text, **serialize_languages(words, transcription.stream.language)
        )
        yield "data: [DONE]\n\n"
    except HttpError as error:
        yield format_event(error=error.details)


def _build_response(transcript: Transcript, options: _Options, language: str) -> Response:
    format = options.response_format
    if format in ("text", "srt", "vtt"):
        return PlainTextResponse(f"{transcript.text}\n" if format == "text" else render(transcript, format))
    body: dict[str, Any] = {
        **serialize_text("text", transcript.words, bool(options.include)),
        **serialize_languages(transcript.words, language),
        "usage": {"type": "duration", "seconds": math.ceil(transcript.duration)},
    }
    if format == "verbose_json":
        name = LANGUAGE_NAMES.get(language, language)
        body |= {"task": "transcribe", "language": name, "duration": transcript.duration}
        granularities = options.timestamp_granularities or ["segment"]
        if "segment" in granularities:
            body["segments"] = [
                _serialize_segment(*pair) for pair in enumerate(group_words(transcript.words))
            ]
        if "word" in granularities:
            body["words"] = [
                {"word": strip_punctuation(word.text), "start": word.start, "end": word.end}
                for word in transcript.words
            ]
    return JSONResponse(body)


def _serialize_segment(index: int, words: Sequence[Word]) -> dict[str, Any]:
    """Clients use segments as subtitles, so each segment is one subtitle cue."""
    text = " " + Caption(tuple(words)).text
    return {
        "id": index,
        "seek": 0,
        "start": words[0].start,
        "end": words[-1].end,
        "text": text,
        "tokens": [],
        "temperature": 0.0,
        "avg_logprob": sum(map(get_logprob, words)) / len(words),
        "compression_ratio": len(text.encode()) / len(zlib.compress(text.encode())),
        "no_speech_prob": 0.0,
    }
