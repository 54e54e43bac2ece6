"""Deepgram's prerecorded API: POST /v1/listen."""

import asyncio
import hashlib
import uuid
from collections.abc import Sequence

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from screenasr.server import jobs
from screenasr.server.compatible.adapter import JsonObject
from screenasr.server.compatible.deepgram_format import (
    MODEL_INFO,
    MODEL_UUID,
    make_error_response,
    make_metadata,
    serialize_alternative,
)
from screenasr.server.compatible.deepgram_options import PrerecordedOptions, parse_options
from screenasr.server.compatible.options import select_language
from screenasr.server.errors import HttpError
from screenasr.server.serialization import convert_terms
from screenasr.server.service import Service
from screenasr.server.uploads import receive_raw_upload
from screenasr.transcript import Transcript, Word


def create_deepgram_router(service: Service) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/listen")
    async def transcribe_upload(request: Request) -> Response:
        try:
            return await _transcribe_upload(request, service)
        except HttpError as error:
            return make_error_response(error)

    return router


async def _transcribe_upload(request: Request, service: Service) -> Response:
    digest = hashlib.sha256()
    async with receive_raw_upload(request, service, digest.update) as file:
        if request.headers.get("content-type", "").lower().startswith("application/json"):
            raise HttpError(
                400, "url is not supported: the server fetches nothing; send the file as the body"
            )
        options = parse_options(request.query_params, PrerecordedOptions)
        terms = convert_terms(options.build_terms(options.keyterm))
        language = select_language(options.language_hints, service)
        transcription = await jobs.create_transcription(service, file, lambda: terms, language, screen=True)
        transcript = await jobs.complete_transcription(service, transcription, request)
    return await asyncio.to_thread(
        _build_response, transcript, options, transcription.stream.language, digest.hexdigest()
    )


def _build_response(
    transcript: Transcript, options: PrerecordedOptions, language: str, sha256: str
) -> Response:
    alternative = serialize_alternative(transcript.words, options)
    channel: JsonObject = {"alternatives": [alternative]}
    if alternative["words"]:
        channel["detected_language"], alternative["languages"] = language, [language]
    results: JsonObject = {"channels": [channel]}
    if options.utterances:
        results["utterances"] = [
            utterance | {"id": str(uuid.uuid4()), "channel": 0, "start": words[0].start, "end": words[-1].end}
            for words in _split_utterances(transcript.words, options.utt_split)
            if (utterance := serialize_alternative(words, options))["words"]
        ]
    metadata = make_metadata(str(uuid.uuid4()), sha256, transcript.duration)
    metadata |= {"models": [MODEL_UUID], "model_info": {MODEL_UUID: MODEL_INFO}}
    return JSONResponse({"metadata": metadata, "results": results})


def _split_utterances(words: Sequence[Word], min_gap_seconds: float) -> list[list[Word]]:
    utterances: list[list[Word]] = []
    for word in words:
        if not utterances or word.start - utterances[-1][-1].end >= min_gap_seconds:
            utterances.append([])
        utterances[-1].append(word)
    return utterances
