"""Lines of screen text, with their bounding boxes."""

import re
from typing import NamedTuple

# The synthetic layout of text that has no image.
_CHARACTER_WIDTH_PIXELS, _LINE_HEIGHT_PIXELS, _LINE_PITCH_PIXELS = 10, 20, 24


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def area(self) -> int:
        return (self.right - self.left) * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def overlaps(self, other: Box) -> bool:
        overlaps_horizontally = self.left < other.right and other.left < self.right
        return overlaps_horizontally and self.top < other.bottom and other.top < self.bottom

    def union(self, other: Box) -> Box:
        return Box(*map(min, self[:2], other[:2], strict=True), *map(max, self[2:], other[2:], strict=True))


class TextLine(NamedTuple):
    text: str
    box: Box
    confidence: float = 1.0

    def translate_by(self, dx: int, dy: int) -> TextLine:
        left, top, right, bottom = self.box
        return self._replace(box=Box(left + dx, top + dy, right + dx, bottom + dy))


def split_lines(text: str) -> list[TextLine]:
    """Lays out plain text as left-aligned lines, omitting the blank ones."""
    return [
        TextLine(line, Box(0, 0, _CHARACTER_WIDTH_PIXELS * len(line), _LINE_HEIGHT_PIXELS)).translate_by(
            0, _LINE_PITCH_PIXELS * row
        )
        for row, line in enumerate(text.splitlines())
        if line.strip()
    ]


def split_sentences(text: str) -> list[TextLine]:
    """One sentence per line, so that line truncation and redaction affect a sentence, not a paragraph."""
    return split_lines(re.sub(r"(?<=[.?!]) +", "\n", text))
