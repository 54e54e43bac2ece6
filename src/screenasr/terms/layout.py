"""What the layout of a screen says about its text: headings, addresses, code and burnt-in captions."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from screenasr.terms.term import Reading, TextRole
from screenasr.text.text_line import TextLine
from screenasr.utils.units import Seconds

_CODE = re.compile(r"[=_{}<>$/\\]|\w\(|\w\.\w|\s--?\w")
_ADDRESS = re.compile(r"://|www\.|\w\.[a-z]{2,5}\b|/\S+/|^[@#/~]")
_MID_SENTENCE = re.compile(r"\w[,)]?[ (\"“'‘/-]+$")
_CONTEXT_CHARACTERS = 40  # On each side of a reading.
_EDGE_PIXELS = 3


def is_code(text: str) -> bool:
    return bool(_CODE.search(text))


def is_prose(text: str) -> bool:
    words = re.findall(r"[^\W\d_]{4,}", text)
    return not is_code(text) and sum(map(str.islower, words)) > len(words) / 4


class LineReader:
    """Describes where terms stand in one line."""

    def __init__(self, line: TextLine, frame_width: int | None) -> None:
        self._line, self._frame_width = line, frame_width
        self._lowercase = "".join(character.lower()[0] for character in line.text)  # Keeps the indices.
        self._is_code, self._is_prose = is_code(line.text), is_prose(line.text)

    def create_reading(self, term: str) -> Reading:
        text, box = self._line.text, self._line.box
        start = self._lowercase.find(term.lower())
        if start < 0:  # A phrase that wraps to the next line, or that is written with a hyphen.
            return Reading(term, TextRole.HEADING, term, self._line.confidence, box.height, False)
        end = start + len(term)
        before, after = (
            text[max(start - _CONTEXT_CHARACTERS, 0) : start],
            text[end : end + _CONTEXT_CHARACTERS],
        )
        is_clipped = self._frame_width is not None and (
            (not before and box.left <= _EDGE_PIXELS)
            or (not after and box.right >= self._frame_width - _EDGE_PIXELS)
        )
        written = text[start:end]
        role = self._classify_role(before, written, after)
        return Reading(written, role, before + written + after, self._line.confidence, box.height, is_clipped)

    def _classify_role(self, before: str, written: str, after: str) -> TextRole:
        if _ADDRESS.search(before.rpartition(" ")[2] + written + after.partition(" ")[0]):
            return TextRole.ADDRESS
        if self._is_code:
            return TextRole.CODE
        is_label = not before and not after  # Logos and labels are often styled in lower case.
        if (written.islower() and not is_label) or (self._is_prose and _MID_SENTENCE.search(before)):
            return TextRole.PROSE
        return TextRole.HEADING


@dataclass(frozen=True)
class CaptionFilterConfig:
    """When text counts as a burnt-in caption.

    Attributes:
        band_top: Captions lie below this share of the frame's height.
        max_cue_seconds: Longest time for which a caption stays on screen.
        min_words: Words in the line that marks the band as captions.
        min_static_share: Share of the other lines that stay when a caption changes.
    """

    band_top: float = 0.7
    max_cue_seconds: Seconds = 10.0
    min_words: int = 3
    min_static_share: float = 0.7


class CaptionFilter:
    """Drops burnt-in captions, which would feed a recognizer's errors back as evidence.

    A caption is prose near the bottom of the frame that is soon replaced while the rest of the screen stays.
    """

    def __init__(self, config: CaptionFilterConfig = CaptionFilterConfig()) -> None:
        self._config = config
        self._first_seen: dict[str, Seconds] = {}  # For each line in the band.
        self._other_texts: set[str] = set()
        self._captions: set[str] = set()
        self._last_cue_time = -math.inf  # When a line of prose was last in the band, briefly.
        self._is_active = False

    def drop_captions(self, lines: Sequence[TextLine], frame_height: int, time: Seconds) -> list[TextLine]:
        config = self._config
        band = {line.text for line in lines if line.box.top >= config.band_top * frame_height}
        others = {line.text for line in lines} - band
        is_static = len(others & self._other_texts) >= config.min_static_share * len(
            others | self._other_texts
        )
        if time - self._last_cue_time > config.max_cue_seconds:
            self._is_active = False
        if any(
            text not in band and time - first_seen <= config.max_cue_seconds and self._is_cue(text)
            for text, first_seen in self._first_seen.items()
        ) and (is_static or self._is_active):
            self._last_cue_time, self._is_active = time, True
        new = {text for text in band - self._first_seen.keys() if self._is_active and not is_code(text)}
        self._captions = (self._captions & band) | new
        self._first_seen = {text: self._first_seen.get(text, time) for text in band}
        self._other_texts = others
        return [line for line in lines if line.text not in self._captions]

    def _is_cue(self, text: str) -> bool:
        return is_prose(text) and len(text.split()) >= self._config.min_words
