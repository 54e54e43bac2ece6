"""Detects scene changes."""

from dataclasses import dataclass

import cv2
import numpy as np

from screenasr.utils.units import ImageArray, Seconds

_THUMBNAIL_SIZE = (48, 27)
_MIN_SAMPLED_ROWS = 270  # Frames are subsampled to about this height, which makes the resize cheap.


@dataclass(frozen=True)
class SceneChangeConfig:
    """What counts as a scene change, and how continuous motion backs off.

    Attributes:
        noise_threshold: A thumbnail pixel has changed if it differs by more grey levels.
        min_changed_ratio: Fraction of changed pixels; more than a pointer or a new bullet, and less than a
            small photo.
        min_backoff_seconds: The first backoff during motion. It doubles each time.
        max_backoff_seconds: The limit of that doubling.
    """

    noise_threshold: int = 16
    min_changed_ratio: float = 0.02
    min_backoff_seconds: Seconds = 2.0
    max_backoff_seconds: Seconds = 8.0


class SceneChangeDetector:
    """Reports a moving screen with exponential backoff, and immediately when it becomes static."""

    def __init__(self, config: SceneChangeConfig = SceneChangeConfig()) -> None:
        self._config = config
        self._reference: ImageArray | None = None
        self._previous: ImageArray | None = None
        self._last_change_time: Seconds = 0.0
        self._backoff_seconds: Seconds = 0.0

    def detect_change(self, grey: ImageArray, time: Seconds) -> bool:
        config, stride = self._config, max(len(grey) // _MIN_SAMPLED_ROWS, 1)
        thumbnail = np.asarray(
            cv2.resize(grey[::stride, ::stride], _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA), np.uint8
        )
        is_moving, self._previous = self._is_different(thumbnail, self._previous), thumbnail
        if not is_moving:
            self._backoff_seconds = 0.0
        is_in_backoff = 0 <= time - self._last_change_time < self._backoff_seconds
        if is_in_backoff or not self._is_different(thumbnail, self._reference):
            return False
        self._reference, self._last_change_time = thumbnail, time
        self._backoff_seconds = min(
            max(2 * self._backoff_seconds, config.min_backoff_seconds), config.max_backoff_seconds
        )
        return True

    def _is_different(self, thumbnail: ImageArray, other: ImageArray | None) -> bool:
        if other is None:
            return True
        changed_ratio = (cv2.absdiff(thumbnail, other) > self._config.noise_threshold).mean()
        return bool(changed_ratio > self._config.min_changed_ratio)
