"""The recognizer's output types."""

from dataclasses import dataclass

from screenasr.text.cjk import join_words
from screenasr.utils.units import Seconds


@dataclass(frozen=True)
class Origin:
    """The location of a term on the screen."""

    time: Seconds  # The frame's timestamp.
    box: tuple[int, int, int, int]  # Left, top, right and bottom, in the frame's pixels.


@dataclass(frozen=True)
class Word:
    """These fields are also a word's keys in the JSON transcript, so a new one needs a default."""

    text: str  # Includes punctuation.
    start: Seconds
    end: Seconds
    confidence: float  # Acoustic only, from 0 to 1.
    source: str | None = None  # The source of the matching term: "terms", "ocr", "scene" and so on.
    origin: Origin | None = None
    original: str | None = None  # The text from audio alone, if context changed it.


@dataclass(frozen=True)
class Caption:
    """A final result, which never changes, or a partial hypothesis of the audio since the last final."""

    words: tuple[Word, ...]
    final: bool = True
    stable: int = 0  # The number of leading words of a partial that are stable.
    offset: Seconds = 0.0  # In a final: every word before this time has been emitted.
    audio_offset: Seconds = 0.0  # In a final: resuming needs no audio before this time.

    @property
    def text(self) -> str:
        return join_words(word.text for word in self.words)

    @property
    def start(self) -> Seconds:
        return self.words[0].start

    @property
    def end(self) -> Seconds:
        return self.words[-1].end


@dataclass(frozen=True)
class Transcript:
    segments: tuple[Caption, ...]
    duration: Seconds
    notes: tuple[str, ...] = ()  # Warnings: the selected track, corrupt media, rejected terms.

    @property
    def text(self) -> str:
        return join_words(segment.text for segment in self.segments)

    @property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]


def strip_punctuation(word: str) -> str:
    return word.strip('¿¡"().,?!:; ，。、？！：；') or word
