"""Maintains one screen's text, running OCR only on the changed regions."""

import re
from dataclasses import dataclass
from typing import Protocol

from screenasr.text.text_line import Box, TextLine
from screenasr.utils.preemption import run_checkpoint
from screenasr.utils.units import ImageArray, Seconds
from screenasr.vision.ocr.cache import LineCache
from screenasr.vision.ocr.change import ChangeDetector


@dataclass(frozen=True)
class IncrementalOcrConfig:
    """How changed regions are padded, and which results are kept.

    Attributes:
        x_margin_pixels: Horizontal padding of a changed box.
        y_margin_pixels: Vertical padding of a changed box.
        min_confidence: A line with lower recognition confidence is discarded.
    """

    x_margin_pixels: int = 32
    y_margin_pixels: int = 8
    min_confidence: float = 0.75


class OcrEngine(Protocol):
    def get_signature(self) -> str:
        """Returns a string that changes when the weights change."""

    def load_models(self) -> None: ...

    def read_lines(self, grey: ImageArray, cache: LineCache) -> list[TextLine]:
        """Returns the lines in one region of a frame. `cache` belongs to the calling stream."""


class IncrementalOcr:
    def __init__(self, engine: OcrEngine, config: IncrementalOcrConfig = IncrementalOcrConfig()) -> None:
        self._engine, self._config = engine, config
        self._cache = LineCache()
        self._change_detector: ChangeDetector | None = None
        self._lines: list[TextLine] = []

    def read_frame(self, grey: ImageArray, time: Seconds) -> list[TextLine] | None:
        """Returns all lines on the screen, or None if they are unchanged."""
        previous_lines = self._lines
        if not self._change_detector or self._change_detector.shape != grey.shape:
            self._change_detector, self._lines = ChangeDetector(grey.shape), []
        changed_boxes, self._lines = self._change_detector.detect_changes(grey, time, self._lines)
        for region in self._expand_regions(changed_boxes, grey.shape):
            run_checkpoint()
            unchanged_lines = [line for line in self._lines if not _trim_padding(line.box).overlaps(region)]
            new_lines = self._read_region(grey, region)
            has_new_text = bool(_collect_words(new_lines) - _collect_words(previous_lines))
            self._lines = unchanged_lines + new_lines
            for box in changed_boxes:
                if box.overlaps(region):
                    self._change_detector.update_backoff(box, time, has_new_text)
        self._lines = sorted(self._lines, key=lambda line: (line.box.top, line.box.left))
        return None if self._lines == previous_lines else self._lines

    def reset(self) -> None:
        """Forces full-frame OCR of the next frame."""
        self._change_detector, self._lines = None, []

    def _expand_regions(self, changed_boxes: list[Box], shape: tuple[int, ...]) -> list[Box]:
        """Expands `changed_boxes` to cover whole lines, and merges those that overlap."""
        x_margin, y_margin = self._config.x_margin_pixels, self._config.y_margin_pixels
        regions: list[Box] = []
        for box in changed_boxes:
            box = Box(box.left - x_margin, box.top - y_margin, box.right + x_margin, box.bottom + y_margin)
            while True:
                overlapping = [line.box for line in self._lines if _trim_padding(line.box).overlaps(box)]
                overlapping += [region for region in regions if region.overlaps(box)]
                expanded = box
                for other in overlapping:
                    expanded = expanded.union(other)
                if expanded == box:
                    break
                box = expanded
            regions = [region for region in regions if not region.overlaps(box)] + [box]
        return [
            Box(max(box.left, 0), max(box.top, 0), min(box.right, shape[1]), min(box.bottom, shape[0]))
            for box in regions
        ]

    def _read_region(self, grey: ImageArray, region: Box) -> list[TextLine]:
        lines = self._engine.read_lines(grey[region.slices], self._cache)
        return [
            line.translate_by(region.left, region.top)
            for line in lines
            if line.confidence >= self._config.min_confidence
        ]


def _trim_padding(box: Box) -> Box:
    """Removes the vertical padding, which overlaps the adjacent lines."""
    return box._replace(top=box.top + box.height // 4, bottom=box.bottom - box.height // 4)


def _collect_words(lines: list[TextLine]) -> set[str]:
    return {word for line in lines for word in re.findall(r"[^\W\d]{3,}", line.text)}
