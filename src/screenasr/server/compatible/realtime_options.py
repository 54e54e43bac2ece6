"""The client events and the session configuration of OpenAI's realtime transcription API."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from screenasr.server.compatible.adapter import JsonObject
from screenasr.server.compatible.openai_format import TranscriptionOptions
from screenasr.server.compatible.options import convert_pause, convert_validation_error, select_language
from screenasr.server.errors import HttpError
from screenasr.server.service import Service
from screenasr_client import protocol

_G711_SAMPLE_RATE = 8000
_DEFAULT_SILENCE_MS = 500


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Format(_StrictModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = Field(default=24_000, ge=8_000, le=192_000)

    @property
    def sample_rate(self) -> int:
        return self.rate if self.type == "audio/pcm" else _G711_SAMPLE_RATE


class _Transcription(TranscriptionOptions):
    delay: str | None = Field(default=None, max_length=20)


class _TurnDetection(BaseModel):
    """The other fields tune OpenAI's own VAD or its responses, and are ignored."""

    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    silence_duration_ms: int | None = None


class _AudioInput(_StrictModel):
    format: _Format = _Format()
    transcription: _Transcription = _Transcription()
    turn_detection: _TurnDetection | None = _TurnDetection()
    noise_reduction: JsonObject | None = Field(default=None, exclude=True)


class _Audio(_StrictModel):
    input: _AudioInput = _AudioInput()


class SessionConfig(_StrictModel):
    type: Literal["transcription"] = "transcription"
    audio: _Audio = _Audio()
    include: list[Literal["item.input_audio_transcription.logprobs"]] | None = None

    @property
    def turn_pause(self) -> float | None:
        """The seconds of silence that end a turn; None if only a commit does."""
        if (detection := self.audio.input.turn_detection) is None:
            return None
        silence_ms = detection.silence_duration_ms
        return convert_pause(_DEFAULT_SILENCE_MS if silence_ms is None else silence_ms)

    def apply_update(self, update: JsonObject) -> Self:
        """A copy in which only the fields that are present in `update` have changed."""
        try:
            return self.model_validate(_merge_objects(self.model_dump(), update))
        except ValidationError as error:
            raise convert_validation_error(error) from None

    def create_start_request(self, service: Service) -> protocol.Start:
        transcription = self.audio.input.transcription
        terms = [
            term
            if isinstance(term, str)
            else protocol.Term(text=term.text, weight=term.weight, spoken=term.spoken)
            for term in transcription.extract_terms()
        ]
        if len(terms) > protocol.MAX_TERMS:
            raise HttpError(
                400, f"prompt and keywords have more than {protocol.MAX_TERMS:,} terms", "keywords"
            )
        return protocol.Start(
            sample_rate=self.audio.input.format.sample_rate,
            language=select_language(transcription.language_hints, service),
            terms=terms,
            partials=self.turn_pause is not None,  # They only signal the start of speech.
            pause=self.turn_pause,
        )


class ClientEvent(BaseModel):
    """Other fields belong to unsupported events, which are rejected by `type`."""

    type: str = Field(max_length=100)
    event_id: str | None = Field(default=None, max_length=512)
    audio: str = ""
    session: JsonObject = {}


def _merge_objects(current: JsonObject, update: JsonObject) -> JsonObject:
    return current | {
        key: _merge_objects(current[key], value)
        if isinstance(value, dict) and isinstance(current.get(key), dict)
        else value
        for key, value in update.items()
    }
