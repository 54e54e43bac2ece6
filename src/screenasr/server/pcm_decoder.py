"""Decodes binary WebSocket messages to samples."""

import re

import numpy as np

from screenasr.audio.pcm import convert_to_float32
from screenasr.errors import MediaError
from screenasr.utils.units import FloatArray
from screenasr_client.protocol import Start

_DTYPES = {"s16le": "<i2", "f32le": "<f4"}
_CONTAINER_SIGNATURES = {
    "WebM": rb"\x1a\x45\xdf\xa3",
    "Ogg": rb"OggS\x00",
    "WAV": rb"RIFF....WAVE",
    "FLAC": rb"fLaC",
    "MP3": rb"ID3[\x02-\x04]\x00",
    "MP4": rb"....ftyp",
}


def detect_container(header: bytes) -> str | None:
    return next(
        (name for name, signature in _CONTAINER_SIGNATURES.items() if re.match(signature, header, re.DOTALL)),
        None,
    )


class PcmDecoder:
    """A message may end in the middle of a sample; those bytes are kept in `remainder`."""

    def __init__(self, options: Start) -> None:
        self.remainder = b""
        self._dtype, self._channels = np.dtype(_DTYPES[options.encoding]), options.channels
        self._is_first_message = True

    def decode_samples(self, message: bytes) -> FloatArray:
        if self._is_first_message and message:
            self._is_first_message = False
            if name := detect_container(message):
                raise MediaError(f"this is a {name} file, not raw PCM; decode it, and send the samples alone")
        data = self.remainder + message
        aligned_length = len(data) - len(data) % (self._dtype.itemsize * self._channels)
        self.remainder = data[aligned_length:]
        samples = np.frombuffer(data[:aligned_length], self._dtype)
        return convert_to_float32(samples.reshape(-1, self._channels) if self._channels > 1 else samples)
