"""Estimates the vertical scroll offset between two frames."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from screenasr.utils.units import FloatArray, ImageArray


@dataclass(frozen=True)
class ScrollConfig:
    """Parameters of the scroll estimate.

    Attributes:
        column_count: Frames are resized to this width.
        candidate_count: Cross-correlation peaks that are verified. Rows of a table or a log are similar,
            so the highest peak may be off by whole lines.
        max_residual_ratio: A row matches if its residual is below this fraction of its gradient.
    """

    column_count: int = 48
    candidate_count: int = 12
    max_residual_ratio: float = 0.25


def estimate_scroll_offset(
    before: ImageArray, after: ImageArray, config: ScrollConfig = ScrollConfig()
) -> int:
    """Returns the rows by which most changed content moved down. The caller must verify the estimate."""
    row_count = len(before)
    size = (config.column_count, row_count)
    old, new = (
        np.diff(cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32), axis=0)
        for image in (before, after)
    )
    change_mask = np.abs(new - old) > 1  # Static toolbars and panels would dominate the correlation.
    spectra = [np.fft.rfft(gradient * change_mask, 2 * row_count, axis=0) for gradient in (old, new)]
    correlation = np.fft.irfft((spectra[0].conj() * spectra[1]).sum(1), 2 * row_count)
    offsets = (np.argsort(-correlation)[: config.candidate_count] + row_count) % (2 * row_count) - row_count
    changed_rows = change_mask.any(1)
    return int(max(offsets, key=lambda offset: _count_matching_rows(old, new, changed_rows, offset, config)))


def _count_matching_rows(
    old: FloatArray, new: FloatArray, changed_rows: NDArray[np.bool_], offset: int, config: ScrollConfig
) -> int:
    rows = slice(max(offset, 0), len(old) + min(offset, 0))
    residual = np.abs(new[rows] - old[rows.start - offset : rows.stop - offset]).sum(1)
    return int((changed_rows[rows] & (residual < config.max_residual_ratio * np.abs(new[rows]).sum(1))).sum())


def shift_rows(image: ImageArray, offset: int) -> ImageArray:
    """Shifts `image` down by `offset`. The exposed rows are unknown, and keep their old values."""
    result = image.copy()
    if offset > 0:
        result[offset:] = image[:-offset]
    elif offset < 0:
        result[:offset] = image[-offset:]
    return result
