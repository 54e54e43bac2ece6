"""The messages of /v1/stream, definitions by the server and the SDK. Audio is sent as binary messages."""

import hashlib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

VERSION = 1
STREAM_PATH = "/v1/stream"
WATCH_PATH = "/v1/watch"
MAX_MESSAGE_BYTES = 8 * 2**20
MAX_TERMS = 20_000
MAX_SCREEN_TEXT_CHARACTERS = 50_000
MAX_FRAME_CAPTION_CHARACTERS = 5_000
MIN_PAUSE, MAX_PAUSE = 0.15, 10.0
SAMPLE_BYTES = {"s16le": 2, "f32le": 4}

Time = Annotated[float, Field(ge=0, le=1e9, description="Media seconds, on the audio's clock.")]
Encoding = Literal["s16le", "f32le"]
ErrorCode = Literal[
    "bad_message",
    "bad_audio",
    "bad_frame",
    "bad_terms",
    "unsupported_version",
    "unsupported_language",
    "unauthorized",
    "idle",
    "slow_reader",
    "overloaded",
    "shutting_down",
    "internal",
]


class _Request(BaseModel):
    # An unknown field is rejected, so that a misspelt option is not ignored.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class _Event(BaseModel):
    # Unknown fields are ignored, so that a newer server may add some.
    model_config = ConfigDict(frozen=True)


class Origin(_Event):
    """Where on the screen a word's term was found."""

    time: float = Field(description="The media time of the frame.")
    box: tuple[int, int, int, int] = Field(description="Left, top, right and bottom, in the frame's pixels.")


class Word(_Event):
    text: str
    start: float
    end: float
    confidence: float
    source: str | None = None
    origin: Origin | None = None
    original: str | None = Field(None, description="The text from audio alone, if context changed it.")


class Term(_Request):
    text: str
    weight: float = 1.0
    spoken: tuple[str, ...] = ()


TermList = Annotated[list[str | Term], Field(max_length=MAX_TERMS, fail_fast=True)]
BannedWords = Annotated[
    list[str],
    Field(max_length=MAX_TERMS, fail_fast=True, description="Words that the screen may not supply."),
]


class Start(_Request):
    """The first message."""

    type: Literal["start"] = "start"
    version: int = VERSION
    token: str | None = Field(default=None, repr=False, description="For clients that cannot send a header.")
    sample_rate: int = Field(default=16_000, ge=8_000, le=192_000)
    channels: int = Field(default=1, ge=1, le=8)
    encoding: Encoding = "s16le"
    language: str | None = Field(default=None, max_length=35)
    terms: TermList = []
    banned: BannedWords = []
    partials: bool = True
    pause: float | None = Field(
        default=None, ge=MIN_PAUSE, le=MAX_PAUSE, description="The seconds of silence that end an utterance."
    )
    broadcast: str | None = Field(
        default=None,
        min_length=22,
        max_length=200,
        repr=False,
        description="A random key that opens a channel for subscribers.",
    )
    report_terms: bool | Literal["screen"] = Field(
        default=False, description='Enables active_terms events; "screen" leaves out the client\'s own terms.'
    )
    start: Time = Field(default=0.0, description="The time of the first sample.")
    resume_from: Time = Field(
        default=0.0, description="The last offset received. Earlier words are not sent again."
    )
    last_word: Word | None = Field(default=None, description="With resume_from, the last final word.")


class Frame(_Request):
    type: Literal["frame"] = "frame"
    image: str = Field(repr=False, description="JPEG, PNG or WebP, in base64.")
    time: Time | None = Field(default=None, description="By default, the end of the audio sent so far.")


class ScreenText(_Request):
    """All the text on screen, instead of a frame."""

    type: Literal["screen_text"] = "screen_text"
    text: str = Field(max_length=MAX_SCREEN_TEXT_CHARACTERS, repr=False)
    time: Time | None = None


class FrameCaption(_Request):
    """A description of the screen, whose terms are added to those from OCR."""

    type: Literal["frame_caption"] = "frame_caption"
    text: str = Field(max_length=MAX_FRAME_CAPTION_CHARACTERS, repr=False)
    time: Time | None = None


class SetTerms(_Request):
    type: Literal["terms"] = "terms"
    action: Literal["add", "replace", "clear", "ban"] = "replace"
    terms: TermList = []


class Command(_Request):
    """`flush` finalizes all audio sent; `close` does so and ends the stream; `ping` keeps it alive."""

    type: Literal["flush", "close", "ping"]


class Watch(_Request):
    """A subscriber's only message, on /v1/watch."""

    channel: str = Field(max_length=64)
    seen: int = 0


class RecordingOptions(_Request):
    """The `options` of an upload to /v1/recordings."""

    terms: TermList = []
    banned: BannedWords = []
    language: str | None = None
    screen: bool = True


def derive_channel(key: str) -> str:
    """A one-way hash, so a subscriber cannot derive `key` from the channel and publish to it."""
    return hashlib.sha256(key.encode()).hexdigest()[:32]


class Rejection(_Event):
    term: str
    reason: str


class Ready(_Event):
    type: Literal["ready"] = "ready"
    version: int = VERSION
    rejected: list[Rejection] = []


class _Caption(_Event):
    text: str
    start: float
    end: float
    words: list[Word]


class Partial(_Caption):
    """The hypothesis for all the audio since the last final."""

    type: Literal["partial"] = "partial"
    stable: int = Field(description="The number of leading words that are stable.")


class _Checkpoint(_Event):
    offset: float = Field(description="Every word before this time has been sent in a final.")
    audio_offset: float = Field(description="To resume, send the audio again from this time.")


class Final(_Caption, _Checkpoint):
    type: Literal["final"] = "final"


class Progress(_Checkpoint):
    type: Literal["progress"] = "progress"
    lag: float = Field(description="Seconds from the arrival of audio to its recognition.")
    shedding: Literal["nothing", "partials", "frames"]
    frames_dropped: int


class TermsSet(_Event):
    type: Literal["terms_set"] = "terms_set"
    rejected: list[Rejection]


class ActiveTerm(_Event):
    text: str
    weight: float
    source: str


class ActiveTerms(_Event):
    type: Literal["active_terms"] = "active_terms"
    terms: list[ActiveTerm]


class Done(_Event):
    """The response to a command."""

    type: Literal["flushed", "closed", "pong"]


class Error(_Event):
    type: Literal["error"] = "error"
    code: ErrorCode
    message: str
    fatal: bool = Field(default=True, description="Whether the server closes the socket next.")
    retry_after: float | None = Field(
        default=None, description="The delay in seconds before a retry, if a retry may succeed."
    )


Screen = Frame | ScreenText
Request = Start | Frame | ScreenText | FrameCaption | SetTerms | Command
Event = Ready | Partial | Final | Progress | TermsSet | ActiveTerms | Done | Error

REQUEST_ADAPTER: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="type")])
EVENT_ADAPTER: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def build_json_schema() -> dict[str, Any]:
    roots, definitions = TypeAdapter.json_schemas(
        [("ClientMessage", "validation", REQUEST_ADAPTER), ("ServerMessage", "validation", EVENT_ADAPTER)]
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"screenasr stream protocol, version {VERSION}",
        "anyOf": [{"$ref": f"#/$defs/{name}"} for name, _ in roots],
        "$defs": {name: schema for (name, _), schema in roots.items()} | definitions["$defs"],
    }
