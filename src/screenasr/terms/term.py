"""A word or phrase that may be spoken, and the evidence for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from screenasr.transcript import Origin

MAX_TERMS = 50_000
MAX_TERM_LENGTH = 100
MAX_SPOKEN_FORMS = 20
MAX_WEIGHT = 1000.0

USER = "terms"
OCR = "ocr"
CAPTION = "caption"
SCENE = "scene"  # An object or action in a picture.
RELATED = "related"  # A semantic neighbour of a word or object on screen.
DOMAIN = "domain"  # A term of the screen's subject area.
INFERRED_SOURCES = (SCENE, RELATED, DOMAIN)


class TextRole(StrEnum):
    """Where a word stands on screen, which determines what its capitals and spacing mean."""

    PROSE = auto()  # Running text: the author chose its case.
    HEADING = auto()  # A title or the start of a sentence: its position dictates its case.
    ADDRESS = auto()  # Part of a URL or a path.
    CODE = auto()


class Reading(NamedTuple):
    """One occurrence of a term, as OCR read it."""

    text: str
    role: TextRole
    line: str  # The text around it, redacted.
    confidence: float
    height: int  # Of its line, in pixels.
    is_clipped: bool  # It touches the frame's left or right edge.


@dataclass(frozen=True)
class Term:
    text: str  # The written form.
    weight: float = 1.0  # How likely it is to be spoken, relative to the other terms of its list.
    spoken: tuple[str, ...] = ()  # Spoken forms that do not follow from `text`.
    source: str = USER
    neighbours: frozenset[str] = frozenset()  # Keys of the words next to it on screen.
    origin: Origin | None = None
    # For a scene term: how well any text describes its picture, in standard deviations.
    score_image_match: Callable[[str], float] | None = field(default=None, compare=False, repr=False)
    readings: tuple[Reading, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Rejection:
    term: str
    reason: str

    def __str__(self) -> str:
        return f"cannot use the term {self.term[:MAX_TERM_LENGTH]!r}: {self.reason}"
