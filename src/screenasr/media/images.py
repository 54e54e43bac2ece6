"""Converts the accepted image inputs to pixel arrays."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike

import numpy as np
from PIL import Image as Pillow
from PIL import ImageOps, UnidentifiedImageError

from screenasr.errors import MediaError
from screenasr.utils.units import ImageArray

MAX_PIXELS = 36_000_000  # Slightly more than 8K UHD.
_MAX_SIDE_PIXELS = 16_384
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


@dataclass(frozen=True)
class FrameImage:
    """OCR uses the greyscale pixels. Few frames need RGB, so it is converted on demand."""

    grey: ImageArray
    get_rgb: Callable[[], ImageArray]


type ImageInput = FrameImage | ImageArray | Pillow.Image | bytes | str | PathLike[str]


def load_frame_image(source: ImageInput) -> FrameImage:
    if isinstance(source, FrameImage):
        return source
    if isinstance(source, np.ndarray):
        source = _convert_array(source)
    image = source if isinstance(source, Pillow.Image) else decode_image(source)
    _validate_size(*image.size)
    if image.mode.startswith("I;16"):
        image = Pillow.fromarray(np.asarray(np.asarray(image) >> 8, np.uint8))
    if image.has_transparency_data:  # Both black and white text are visible on mid-grey.
        image = Pillow.alpha_composite(Pillow.new("RGBA", image.size, "gray"), image.convert("RGBA"))
    return FrameImage(np.asarray(image.convert("L")), lambda: np.asarray(image.convert("RGB")))


def decode_image(source: bytes | str | PathLike[str]) -> Pillow.Image:
    try:
        with Pillow.open(
            io.BytesIO(source) if isinstance(source, bytes) else source, formats=_IMAGE_FORMATS
        ) as image:
            _validate_size(*image.size)  # The size comes from the header, before any pixel is decoded.
            return ImageOps.exif_transpose(image)
    except UnidentifiedImageError as error:
        raise MediaError("the frame is not a JPEG, PNG or WebP image") from error
    except (Pillow.DecompressionBombError, Pillow.DecompressionBombWarning) as error:
        raise MediaError(f"the frame has more than {MAX_PIXELS:,} pixels") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise MediaError(f"cannot read the frame: {error}") from error


def _convert_array(pixels: ImageArray) -> Pillow.Image:
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise MediaError(
            f"a frame must be uint8 grey, RGB or RGBA, not {pixels.dtype} of shape {pixels.shape}"
        )
    _validate_size(pixels.shape[1], pixels.shape[0])
    # Screen grabbers leave the fourth channel at zero, so it is not treated as alpha.
    return Pillow.fromarray(pixels if pixels.ndim == 2 else pixels[..., :3])


def _validate_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS or max(width, height) > _MAX_SIDE_PIXELS:
        raise MediaError(
            f"frame size {width} x {height} is empty or exceeds the limit of {MAX_PIXELS:,} pixels "
            f"in total and {_MAX_SIDE_PIXELS:,} per side"
        )
