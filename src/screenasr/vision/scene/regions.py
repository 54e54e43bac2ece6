"""Finds the picture regions of a frame: those that are neither flat background nor text."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from screenasr.text.text_line import Box
from screenasr.utils.units import ImageArray


@dataclass(frozen=True)
class PictureRegionConfig:
    """Parameters of picture detection. Lengths are in pixels of the resized frame.

    Attributes:
        resized_side: The frame's longer side is resized to this.
        min_gradient: In grey levels. A pixel with this gradient is textured.
        closing_kernel_side: Closing fills the interior of a drawing.
        opening_kernel_side: Opening then removes rules and borders.
        min_region_side: A smaller region is an icon.
    """

    resized_side: int = 320
    min_gradient: int = 3
    closing_kernel_side: int = 5
    opening_kernel_side: int = 9
    min_region_side: int = 20


def find_picture_regions(
    grey: ImageArray, text_boxes: Sequence[Box], config: PictureRegionConfig = PictureRegionConfig()
) -> list[Box]:
    """Returns the regions in descending order of area."""
    scale = config.resized_side / max(grey.shape)
    size = [max(round(side * scale), 1) for side in grey.shape[::-1]]
    resized = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    gradient = cv2.morphologyEx(resized, cv2.MORPH_GRADIENT, _make_kernel(3))
    texture_mask = (gradient >= config.min_gradient).astype(np.uint8)
    for box in text_boxes:
        left, top, right, bottom = (round(edge * scale) for edge in box)
        texture_mask[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = 0
    closed = cv2.morphologyEx(texture_mask, cv2.MORPH_CLOSE, _make_kernel(config.closing_kernel_side))
    opened = cv2.morphologyEx(closed, cv2.MORPH_OPEN, _make_kernel(config.opening_kernel_side))
    components = cv2.connectedComponentsWithStats(opened)[2][1:].tolist()
    return [
        Box(*(round(edge / scale) for edge in (left, top, left + width, top + height)))
        for left, top, width, height, _ in sorted(components, key=lambda stats: -stats[cv2.CC_STAT_AREA])
        if min(width, height) >= max(config.min_region_side, 4 * scale)
    ]


def _make_kernel(side: int) -> ImageArray:
    return np.ones((side, side), np.uint8)
