"""The JSON transcript: its schema, writer and reader.

The dataclasses are the schema, and their field order is the key order. A word's fields are those of `Word`,
so a field that is added there with a default is written and read with no change here. Fields with
`init=False` are derived: they are written, and ignored on input like unknown keys.
"""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError

from screenasr.errors import ScreenASRError
from screenasr.text.cjk import join_words
from screenasr.transcript import Caption, Transcript, Word
from screenasr.utils.files import read_text
from screenasr.utils.units import Seconds
from screenasr.utils.validation import format_validation_error

SCHEMA_VERSION = 1
_MAX_TIME_SECONDS = 10**9
_MAX_FILE_BYTES = 500 * 10**6


def _validate_word(word: Word) -> Word:
    """Rejects values that would corrupt a subtitle file."""
    if not word.text or "\r" in word.text or "\n" in word.text:
        raise ValueError("text must be one non-empty line")
    for name, time in (("start", word.start), ("end", word.end)):
        if not 0 <= time <= _MAX_TIME_SECONDS:
            raise ValueError(f"{name} must be between 0 and {_MAX_TIME_SECONDS:,} seconds")
    return word


@dataclass
class _Segment:
    start: Seconds = field(init=False)
    end: Seconds = field(init=False)
    text: str = field(init=False)
    words: Annotated[
        tuple[Annotated[Word, AfterValidator(_validate_word)], ...], Field(min_length=1, fail_fast=True)
    ]

    def __post_init__(self) -> None:
        caption = Caption(self.words)
        self.start, self.end, self.text = caption.start, caption.end, caption.text


@dataclass
class _Document:
    version: int = field(init=False, default=SCHEMA_VERSION)
    text: str = field(init=False)
    duration: Annotated[Seconds, Field(ge=0, le=_MAX_TIME_SECONDS)]
    segments: Annotated[list[_Segment], Field(fail_fast=True)]

    def __post_init__(self) -> None:
        self.text = join_words(segment.text for segment in self.segments)


class _Header(BaseModel):
    """Parsed before the rest, whose schema may differ in another version."""

    version: int = SCHEMA_VERSION


_DOCUMENT_ADAPTER = TypeAdapter(_Document)


def serialize_transcript(transcript: Transcript) -> dict[str, Any]:
    segments = [_Segment(segment.words) for segment in transcript.segments]
    return asdict(_Document(transcript.duration, segments))


def parse_transcript(data: str | bytes) -> Transcript:
    """Parses a JSON transcript without checking its `version`. Raises pydantic's `ValidationError`."""
    document = _DOCUMENT_ADAPTER.validate_json(data)
    return Transcript(tuple(Caption(segment.words) for segment in document.segments), document.duration)


def read_transcript(path: str | os.PathLike[str]) -> Transcript:
    """Reads a file written in the `json` format, which stores neither `notes` nor captions' offsets.

    Raises:
        ScreenASRError: The file is unreadable, is not a transcript, or has a newer schema version.
    """
    data = read_text(Path(path), _MAX_FILE_BYTES, ScreenASRError)
    try:
        if (version := _Header.model_validate_json(data).version) > SCHEMA_VERSION:
            raise ScreenASRError(
                f"{path} has transcript version {version}, but the newest supported is {SCHEMA_VERSION}; "
                "upgrade screenasr"
            )
        return parse_transcript(data)
    except ValidationError as error:
        cause = format_validation_error(error, "document")
        raise ScreenASRError(f"{path} is not a JSON transcript: {cause}") from error
