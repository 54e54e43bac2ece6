"""Encodes frames for sending: blanks the ignored regions, and drops unchanged frames."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageChops

from screenasr_client.errors import ClientError

type FrameInput = Image.Image | bytes | str | os.PathLike[str]  # An image, or a file's bytes or path.
type Region = tuple[int, int, int, int]  # Left, top, width and height, in pixels.


@dataclass(frozen=True)
class FrameEncoderConfig:
    """Change detection and compression.

    Attributes:
        downscale_factor: Frames are compared as thumbnails that are smaller by this factor.
        min_change_levels: The difference in one 8-bit grey thumbnail pixel that counts as a change.
        jpeg_quality: From 0 to 100.
    """

    downscale_factor: int = 4
    min_change_levels: int = 12
    jpeg_quality: int = 90


class FrameEncoder:
    def __init__(
        self, ignored_regions: Sequence[Region] = (), config: FrameEncoderConfig = FrameEncoderConfig()
    ) -> None:
        self._ignored_regions, self._config = ignored_regions, config
        self._previous_thumbnail: Image.Image | None = None

    def encode_frame(self, frame: FrameInput) -> bytes | None:
        """Returns a JPEG, or None if `frame` does not differ from the last one encoded."""
        source = _load_image(frame)
        # On grey, both dark and light text with a transparent background stay legible.
        image = Image.new("RGB", source.size, "gray")
        image.paste(source, mask=source.convert("RGBA") if source.has_transparency_data else None)
        for left, top, width, height in self._ignored_regions:
            image.paste("gray", (left, top, left + width, top + height))
        thumbnail = image.reduce(self._config.downscale_factor).convert("L")
        if not self._has_changed(thumbnail):
            return None
        self._previous_thumbnail = thumbnail
        image.save(buffer := io.BytesIO(), "JPEG", quality=self._config.jpeg_quality)
        return buffer.getvalue()

    def clear_previous_frame(self) -> None:
        """Makes the next frame count as changed."""
        self._previous_thumbnail = None

    def _has_changed(self, thumbnail: Image.Image) -> bool:
        previous = self._previous_thumbnail
        if previous is None or previous.size != thumbnail.size:
            return True
        return any(ImageChops.difference(thumbnail, previous).histogram()[self._config.min_change_levels :])


def _load_image(frame: FrameInput) -> Image.Image:
    if isinstance(frame, Image.Image):
        return frame
    if not isinstance(frame, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(
            f"frame must be a PIL image, or an image file's bytes or path, not {type(frame).__name__}"
        )
    try:
        with Image.open(frame if isinstance(frame, str | os.PathLike) else io.BytesIO(frame)) as image:
            return image.copy()
    except (OSError, Image.DecompressionBombError) as error:
        raise ClientError("bad_frame", f"cannot read the frame: {error}") from error
