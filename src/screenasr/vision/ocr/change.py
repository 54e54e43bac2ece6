"""Finds the regions of a frame that need OCR."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from screenasr.text.text_line import Box, TextLine
from screenasr.utils.units import ImageArray, Seconds
from screenasr.vision.ocr.scroll import estimate_scroll_offset, shift_rows

_TILE_PIXELS = 16
_DOWNSCALE_FACTOR = 4

type TileMask = NDArray[np.bool_]


@dataclass(frozen=True)
class ChangeDetectorConfig:
    """What counts as a change, and how moving regions back off.

    Attributes:
        noise_threshold: In grey levels. Compression noise stays below it after downscaling.
        max_cursor_tiles: A pointer or caret fits in a square of this side, and is ignored.
        merge_kernel_tiles: Height and width of the dilation that merges letters and lines into a region.
        min_backoff_seconds: The first backoff of a region without new text. It doubles each time.
        max_backoff_seconds: The limit of that doubling.
        min_backoff_ratio: A moving region is skipped if a larger fraction of its tiles is in backoff.
        min_scrolled_lines: Fewer moved lines are not a scroll.
    """

    noise_threshold: int = 14
    max_cursor_tiles: int = 3
    merge_kernel_tiles: tuple[int, int] = (3, 5)
    min_backoff_seconds: Seconds = 2.0
    max_backoff_seconds: Seconds = 16.0
    min_backoff_ratio: float = 0.8
    min_scrolled_lines: int = 3


class ChangeDetector:
    """Compares each frame with the pixels at the last OCR pass, so slow typing accumulates to a change.

    A region that keeps moving without new text (a clock, a webcam, a film) gets exponential backoff. It is
    reported immediately when it becomes static.
    """

    def __init__(self, shape: tuple[int, ...], config: ChangeDetectorConfig = ChangeDetectorConfig()) -> None:
        self.shape, self._config = shape, config
        self._reference: ImageArray | None = None
        self._previous: ImageArray | None = None
        grid_shape = (_count_tiles(shape[0]), _count_tiles(shape[1]))
        self._backoff_seconds = np.zeros(grid_shape)
        self._backoff_deadlines = np.zeros(grid_shape)

    def detect_changes(
        self, grey: ImageArray, time: Seconds, lines: Sequence[TextLine]
    ) -> tuple[list[Box], list[TextLine]]:
        """Returns the boxes that need OCR, and `lines` with the scrolled ones at their new positions."""
        config = self._config
        padded = cv2.copyMakeBorder(
            grey, 0, -grey.shape[0] % _TILE_PIXELS, 0, -grey.shape[1] % _TILE_PIXELS, cv2.BORDER_REPLICATE
        )
        # Rows are not downscaled, since a scroll offset can be any number of rows.
        current = _downscale_image(np.asarray(padded, np.uint8), _DOWNSCALE_FACTOR, 1)
        previous, self._previous = self._previous, current
        if self._reference is None or previous is None:
            self._reference = current.copy()
            return [Box(0, 0, self.shape[1], self.shape[0])], []
        dirty, moving = self._diff_tiles(current, self._reference), self._diff_tiles(current, previous)
        tracked_lines = list(lines)
        if len(lines) >= config.min_scrolled_lines and dirty.any(1).sum() >= config.min_scrolled_lines:
            dirty, tracked_lines = self._track_scroll(self._reference, current, dirty, tracked_lines)
        merged = cv2.dilate(dirty.astype(np.uint8), np.ones(config.merge_kernel_tiles, np.uint8))
        label_count, labels = cv2.connectedComponents(merged)
        boxes = []
        for label in range(1, label_count):
            tiles = dirty & (labels == label)
            left, top, width, height = cv2.boundingRect(tiles.astype(np.uint8))
            if max(width, height) <= config.max_cursor_tiles:
                continue
            is_in_backoff = (self._backoff_deadlines[tiles] > time).mean() > config.min_backoff_ratio
            if is_in_backoff and moving[tiles].any():
                continue
            boxes.append(
                box := Box(*(edge * _TILE_PIXELS for edge in (left, top, left + width, top + height)))
            )
            slices = _get_downscaled_slices(box)
            self._reference[slices] = current[slices]
        return boxes, tracked_lines

    def update_backoff(self, box: Box, time: Seconds, has_new_text: bool) -> None:
        """Records the outcome of OCR on a changed `box`."""
        config, tiles = self._config, Box(*map(_count_tiles, box)).slices
        backoff = 0.0
        if not has_new_text:
            doubled = 2 * np.median(self._backoff_seconds[tiles])
            backoff = np.clip(doubled, config.min_backoff_seconds, config.max_backoff_seconds)
        self._backoff_seconds[tiles], self._backoff_deadlines[tiles] = backoff, time + backoff

    def _track_scroll(
        self, reference: ImageArray, current: ImageArray, dirty: TileMask, lines: list[TextLine]
    ) -> tuple[TileMask, list[TextLine]]:
        """Translates the scrolled lines, and updates `reference` where the scroll is the only change."""
        offset = estimate_scroll_offset(reference, current)
        predicted = shift_rows(reference, offset)
        static_lines, scrolled_lines, unmatched_boxes = [], [], []
        for line in lines:
            moved = line.translate_by(0, offset)
            is_inside = moved.box.top >= 0 and moved.box.bottom <= len(current)
            if self._is_unchanged(reference, current, line.box):
                static_lines.append(line)
            if is_inside and self._is_unchanged(predicted, current, moved.box):
                scrolled_lines.append(moved)
            elif is_inside and line not in static_lines[-1:]:
                unmatched_boxes.append(moved.box)
        scrolled_lines = [
            line for line in scrolled_lines if not self._is_unchanged(reference, current, line.box)
        ]
        if len(scrolled_lines) < self._config.min_scrolled_lines:
            return dirty, lines
        residual = self._diff_tiles(current, predicted)
        for box in unmatched_boxes:  # The line is occluded by a toolbar, or was edited during the scroll.
            tiles = Box(box.left // _TILE_PIXELS, box.top // _TILE_PIXELS, *map(_count_tiles, box[2:]))
            residual[tiles.slices] = True
        scroll_only = (dirty & ~residual).repeat(_TILE_PIXELS, 0).repeat(_TILE_PIXELS // _DOWNSCALE_FACTOR, 1)
        np.copyto(reference, current, where=scroll_only)
        return dirty & residual, static_lines + scrolled_lines

    def _is_unchanged(self, first: ImageArray, second: ImageArray, box: Box) -> bool:
        inset = box.height // 6
        slices = _get_downscaled_slices(box._replace(top=box.top + inset, bottom=box.bottom - inset))
        if not first[slices].size:
            return False
        before, after = (cv2.blur(image[slices], (1, _DOWNSCALE_FACTOR)) for image in (first, second))
        return cv2.norm(before, after, cv2.NORM_INF) <= self._config.noise_threshold

    def _diff_tiles(self, first: ImageArray, second: ImageArray) -> TileMask:
        side = _TILE_PIXELS // _DOWNSCALE_FACTOR
        before, after = (_downscale_image(image, 1, _DOWNSCALE_FACTOR) for image in (first, second))
        maxima = cv2.dilate(cv2.absdiff(before, after), np.ones((side, side), np.uint8), anchor=(0, 0))
        return np.asarray(maxima[::side, ::side] > self._config.noise_threshold)


def _count_tiles(pixel_count: int) -> int:
    return -(-pixel_count // _TILE_PIXELS)


def _get_downscaled_slices(box: Box) -> tuple[slice, slice]:
    return box._replace(left=box.left // _DOWNSCALE_FACTOR, right=box.right // _DOWNSCALE_FACTOR).slices


def _downscale_image(image: ImageArray, x_factor: int, y_factor: int) -> ImageArray:
    size = image.shape[1] // x_factor, image.shape[0] // y_factor
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
