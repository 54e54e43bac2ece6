"""The JSON objects that Deepgram's live and prerecorded APIs share."""

import json
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime

from fastapi.responses import JSONResponse

from screenasr.server.compatible.adapter import JsonObject
from screenasr.server.compatible.deepgram_options import Options
from screenasr.server.compatible.profanity import mask_profanity
from screenasr.server.errors import HttpError
from screenasr.text.cjk import join_words
from screenasr.transcript import Word, strip_punctuation
from screenasr_client import protocol

MODEL_UUID = str(uuid.UUID(int=0))
MODEL_INFO = {"name": "screenasr", "version": "1", "arch": "screenasr"}
_FILLER_WORDS = ("uh", "um")


def serialize_alternative(native_words: Iterable[Word | protocol.Word], options: Options) -> JsonObject:
    is_formatted = options.punctuate or options.smart_format
    words: list[JsonObject] = []
    for word in native_words:
        text = mask_profanity(word.text) if options.profanity_filter else word.text
        if (plain_text := strip_punctuation(text).lower()) not in _FILLER_WORDS or options.filler_words:
            words.append(
                {"word": plain_text, "start": word.start, "end": word.end, "confidence": word.confidence}
                | ({"punctuated_word": text} if is_formatted else {})
            )
    return {
        "transcript": join_words(word["punctuated_word" if is_formatted else "word"] for word in words),
        "confidence": sum(word["confidence"] for word in words) / max(len(words), 1),
        "words": words,
    }


def make_metadata(request_id: str, sha256: str, duration: float) -> JsonObject:
    return {
        "transaction_key": "deprecated",
        "request_id": request_id,
        "sha256": sha256,
        "created": datetime.now(UTC).isoformat(),
        "duration": round(duration, 3),
        "channels": 1,
    }


def make_error_response(error: HttpError) -> JSONResponse:
    body = {"err_code": str(error.details["code"]).upper(), "err_msg": str(error)}
    return JSONResponse(body, error.status, error.headers | {"dg-error": json.dumps(str(error))[1:-1]})
