"""The query string of Deepgram's /v1/listen."""

import math
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import QueryParams

from screenasr.server.compatible.options import convert_pause, convert_validation_error
from screenasr.server.errors import HttpError
from screenasr_client import protocol

# These select a model or label a request, and do not affect the transcript.
_IGNORED_PARAMETERS = ("model", "tier", "version", "tag", "extra", "mip_opt_out", "no_delay")
_UNSUPPORTED_FLAGS = (
    "diarize", "multichannel", "numerals", "dictation", "detect_entities", "redact", "redact_usage",
    "measurements", "paragraphs", "sentiment", "summarize", "topics", "intents",
)  # fmt: skip
_LIST_PARAMETERS = ("keyterm", "keywords", "language_hint", "detect_language")
_MAX_KEYWORD_WEIGHT = 1000


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    encoding: Literal["linear16", "linear32", "mulaw", "alaw", "flac", "opus", "ogg-opus"] | None = None
    sample_rate: int | None = Field(default=None, ge=8_000, le=192_000)
    channels: int = Field(default=1, ge=1, le=8)
    language: str = Field(default="multi", max_length=35)
    language_hint: list[str] = []
    detect_language: list[str] = []  # "true", "false", or the languages to choose from.
    keyterm: list[str] = []
    keywords: list[str] = []
    punctuate: bool = False
    smart_format: bool = False
    filler_words: bool = False
    profanity_filter: bool = False
    alternatives: Literal["1"] = "1"

    @property
    def language_hints(self) -> list[str]:
        if candidates := [value for value in self.detect_language if value.lower() != "false"]:
            return [value for value in candidates if value.lower() != "true"]
        return self.language_hint if self.language == "multi" else [self.language]

    def build_terms(self, keyterms: list[str]) -> list[str | protocol.Term]:
        return [*map(_parse_keyword, self.keywords), *keyterms]


class PrerecordedOptions(Options):
    utterances: bool = False
    utt_split: float = Field(default=0.8, gt=0)


class LiveOptions(Options):
    interim_results: bool = False
    endpointing: int | Literal["true", "false"] = "true"
    utterance_end_ms: int | None = Field(default=None, ge=0)
    vad_events: bool = False

    @property
    def is_raw(self) -> bool:
        return self.encoding in ("linear16", "linear32", "mulaw", "alaw")

    def create_start_request(self, token: str | None, language: str | None) -> protocol.Start:
        if self.is_raw and not self.sample_rate:
            raise HttpError(400, f"encoding={self.encoding} needs a sample_rate")
        if isinstance(self.endpointing, int):
            pause: float | None = convert_pause(self.endpointing)
        else:
            pause = None if self.endpointing == "true" else protocol.MAX_PAUSE
        try:
            return protocol.Start(
                token=token,
                sample_rate=self.sample_rate if self.is_raw and self.sample_rate else 16_000,
                channels=self.channels if self.is_raw else 1,
                encoding="f32le" if self.encoding == "linear32" else "s16le",
                language=language,
                terms=self.build_terms(self.keyterm),
                partials=self.interim_results or self.vad_events,
                pause=pause,
            )
        except ValidationError as error:
            raise convert_validation_error(error) from None


def parse_options[T: Options](query: QueryParams, options_type: type[T]) -> T:
    fields: dict[str, Any] = {}
    for name, value in query.multi_items():
        if name in _LIST_PARAMETERS:
            fields.setdefault(name, []).append(value)
        elif name not in _IGNORED_PARAMETERS and not (
            name in _UNSUPPORTED_FLAGS and value.lower() == "false"
        ):
            fields[name] = value if name == "language" else value.lower()
    try:
        return options_type.model_validate(fields)
    except ValidationError as error:
        raise convert_validation_error(error) from None


def _parse_keyword(entry: str) -> protocol.Term:
    """Parses `word` or `word:intensifier`."""
    match = re.fullmatch(r"(.+):([-+]?\d*\.?\d+)", entry)
    text, weight = (match[1], float(match[2])) if match else (entry, 1.0)
    if not 0 < weight < math.inf:
        raise HttpError(400, "keywords with an intensifier of 0 or less are not supported")
    return protocol.Term(text=text, weight=min(weight, _MAX_KEYWORD_WEIGHT))
