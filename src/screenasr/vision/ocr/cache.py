"""Caches recognition results by a line's pixels, so scrolled or recurring text is recognized once."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from screenasr.utils.units import ImageArray

_THUMBNAIL_SIZE = (8, 2)


@dataclass(frozen=True)
class LineCacheConfig:
    """The cache's capacity, and when two line images match.

    Attributes:
        max_lines: The oldest entry is evicted beyond this count.
        max_shift_pixels: How far compression may move the edge of the text.
        max_difference: In grey levels. One changed letter exceeds it.
    """

    max_lines: int = 600
    max_shift_pixels: int = 2
    max_difference: int = 40


class LineCache:
    def __init__(self, config: LineCacheConfig = LineCacheConfig()) -> None:
        self._config = config
        self._entries: deque[tuple[ImageArray, ImageArray, tuple[str, float]]] = deque(
            maxlen=config.max_lines
        )

    def get(self, line: ImageArray) -> tuple[str, float] | None:
        max_shift, max_difference = self._config.max_shift_pixels, self._config.max_difference
        crop = _crop_to_text(line)
        height, width = crop.shape
        padded = cv2.copyMakeBorder(crop, max_shift, max_shift, max_shift, max_shift, cv2.BORDER_REPLICATE)
        thumbnail = _make_thumbnail(crop)
        for cached, cached_thumbnail, result in reversed(self._entries):
            row_count, column_count = cached.shape
            sizes_match = abs(column_count - width) <= max_shift and abs(row_count - height) <= max_shift
            if sizes_match and cv2.norm(thumbnail, cached_thumbnail, cv2.NORM_INF) <= max_difference // 2:
                tolerance = min(max_difference, int(np.ptp(cached)) // 4)  # Low-contrast text differs less.
                windows = (
                    padded[top : top + row_count, left : left + column_count]
                    for top in range(padded.shape[0] - row_count + 1)
                    for left in range(padded.shape[1] - column_count + 1)
                )
                if any(cv2.norm(window, cached, cv2.NORM_INF) <= tolerance for window in windows):
                    return result
        return None

    def put(self, line: ImageArray, result: tuple[str, float]) -> None:
        crop = _crop_to_text(line).copy()
        self._entries.append((crop, _make_thumbnail(crop), result))


def _make_thumbnail(crop: ImageArray) -> ImageArray:
    """A cheap prefilter: most different lines have different thumbnails."""
    return np.asarray(cv2.resize(crop, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA), np.uint8)


def _crop_to_text(line: ImageArray) -> ImageArray:
    """Blurs `line` and crops it to its glyphs, since the detector's box varies between frames."""
    blurred = np.asarray(cv2.blur(line, (3, 3)), np.uint8)
    contrast = np.abs(blurred.astype(np.int16) - int(np.median(blurred[::2, ::4])))
    left, top, width, height = cv2.boundingRect((contrast * 2 >= contrast.max()).astype(np.uint8))
    return blurred[top : top + height, left : left + width]
