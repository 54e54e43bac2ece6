"""Opens and demuxes a media file, tolerating truncation and corruption."""

import os
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Stream

from screenasr.errors import MediaError
from screenasr.utils.units import Seconds

# Excludes playlists, scripts and image sequences, which can reference other files or URLs.
UNTRUSTED_INPUT_OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,asf,avi,caf,flac,flv,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav",
    "protocol_whitelist": "none",
}


class UploadedFile:
    """An open, untrusted file. Each copy has its own offset, so audio and video reads can interleave."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0
        self.size = file.seek(0, os.SEEK_END)

    def read(self, size: int) -> bytes:
        self._file.seek(self._position)
        self._position += len(data := self._file.read(size))
        return data

    def seek(self, offset: int, whence: int) -> int:
        self._position = max(offset + (0, self._position, self.size)[whence], 0)
        return self._position

    def tell(self) -> int:
        return self._position


type MediaSource = Path | UploadedFile


def open_container(source: MediaSource) -> InputContainer:
    if isinstance(source, Path) and not source.is_file():
        raise MediaError("is not a regular file" if source.exists() else "no such file")
    if not (source.stat().st_size if isinstance(source, Path) else source.size):
        raise MediaError("the file is empty")
    # A local playlist may reference other files, but no URLs.
    is_local = isinstance(source, Path)
    file: Any = f"file:{source}" if is_local else copy(source)
    try:
        options = {"protocol_whitelist": "file"} if is_local else UNTRUSTED_INPUT_OPTIONS
        container: InputContainer = av.open(file, "r", container_options=options)
    except av.FFmpegError as error:
        raise MediaError(f"cannot be read as audio or video: {error.strerror}") from error
    return container


def has_decodable_audio(path: Path) -> bool:
    """Probes the content alone. A playlist does not count, because its audio is in other files."""
    try:
        with path.open("rb") as file:
            # Given the name, FFmpeg would take any file whose suffix is .al or .sw for raw samples.
            unnamed_file: Any = UploadedFile(file)
            with av.open(unnamed_file, "r", container_options={"protocol_whitelist": "none"}) as container:
                return any(any(container.decode(stream)) for stream in container.streams.audio[:1])
    except av.FFmpegError, OSError:
        return False


def get_start_time(container: InputContainer) -> Seconds:
    """Returns the timestamp that players display as zero."""
    return (container.start_time or 0) / av.time_base


def read_packets(container: InputContainer, stream: Stream) -> Iterator[av.Packet[Any]]:
    """Yields the packets of `stream`, up to the first demuxing error."""
    for other in container.streams:
        if other.index != stream.index:
            other.discard = av.stream.Discard.all
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except av.FFmpegError, IndexError:  # PyAV raises IndexError for a stream that appears mid-file.
        return
