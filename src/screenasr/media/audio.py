"""Decodes one audio track, aligned to the presentation timeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import av
import numpy as np

from screenasr.audio.pcm import PcmConverter
from screenasr.errors import MediaError
from screenasr.media.container import MediaSource, get_start_time, open_container, read_packets
from screenasr.utils.units import SAMPLE_RATE, FloatArray, Samples, Seconds

_CHUNK_SECONDS: Seconds = 2.0
_MAX_AMPLITUDE = 1e5  # A corrupt packet can decode to any float.


@dataclass(frozen=True)
class AudioTimelineConfig:
    """How gaps and overlaps between frame timestamps are handled.

    Attributes:
        max_jitter_seconds: A smaller gap or overlap is ignored.
        max_start_offset_seconds: A track that starts later than this is padded with silence.
        max_overlap_seconds: A larger backward jump is a clock reset, as in concatenated recordings.
        max_gap_seconds: A larger forward jump is a corrupt timestamp.
    """

    max_jitter_seconds: Seconds = 0.08
    max_start_offset_seconds: Seconds = 0.005
    max_overlap_seconds: Seconds = 1.0
    max_gap_seconds: Seconds = 6 * 3600.0


class AudioTrack:
    def __init__(
        self, source: MediaSource, index: int, config: AudioTimelineConfig = AudioTimelineConfig()
    ) -> None:
        self._source, self._index, self._config = source, index, config
        self.time: Seconds = 0.0
        self.missing_seconds: Seconds = 0.0  # Gaps inside the track, which are filled with silence.
        self.corrupt_packet_count = 0

    def __iter__(self) -> Iterator[Samples]:
        config, jitter = self._config, self._config.max_jitter_seconds
        buffer: _FrameBuffer | None = None
        clock_offset: Seconds = 0.0
        for frame, timestamp in self._decode_frames():
            gap = 0.0 if timestamp is None else timestamp + clock_offset - self.time
            if gap < -config.max_overlap_seconds or gap > config.max_gap_seconds:
                clock_offset, gap = clock_offset - gap, 0.0
            if gap < -jitter and buffer:  # The frame overlaps audio that is already decoded.
                continue
            if buffer and (gap > jitter or not buffer.matches_format(frame)):
                yield buffer.pop_samples(flush=True)
                self.missing_seconds += gap if gap > jitter else 0.0
                buffer = None
            if gap > (jitter if self.time else config.max_start_offset_seconds):
                yield from _generate_silence(gap)
                self.time += gap
            buffer = buffer or _FrameBuffer(frame)
            buffer.add_frame(frame)
            self.time += frame.samples / frame.sample_rate
            if buffer.duration >= _CHUNK_SECONDS:
                yield buffer.pop_samples()
        if buffer:
            yield buffer.pop_samples(flush=True)
        elif self.corrupt_packet_count:
            raise MediaError(f"audio track {self._index + 1} cannot be decoded: its packets are corrupt")

    def _decode_frames(self) -> Iterator[tuple[av.AudioFrame, Seconds | None]]:
        with open_container(self._source) as container:
            stream, start_time = container.streams.audio[self._index], get_start_time(container)
            if stream.cctx is None:
                raise MediaError(f"audio track {self._index + 1} cannot be decoded: its codec is unsupported")
            for packet in chain(read_packets(container, stream), [None]):
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    self.corrupt_packet_count += 1
                    continue
                for frame in frames:
                    if frame.pts is not None and stream.time_base:
                        yield frame, float(frame.pts * stream.time_base) - start_time
                    else:
                        yield frame, None


class _FrameBuffer:
    """Consecutive frames of one format, which share a resampler."""

    def __init__(self, frame: av.AudioFrame) -> None:
        self._format = _get_format(frame)
        self._float_resampler = av.AudioResampler("flt")
        self._converter = PcmConverter(frame.sample_rate)
        self._blocks: list[FloatArray] = [np.empty((0, frame.layout.nb_channels), np.float32)]
        self.duration: Seconds = 0.0

    def matches_format(self, frame: av.AudioFrame) -> bool:
        return _get_format(frame) == self._format

    def add_frame(self, frame: av.AudioFrame) -> None:
        self.duration += frame.samples / frame.sample_rate
        frame.pts = None
        for converted in self._float_resampler.resample(frame):
            self._blocks.append(np.asarray(converted.to_ndarray(), np.float32).reshape(converted.samples, -1))

    def pop_samples(self, flush: bool = False) -> Samples:
        block = np.clip(np.nan_to_num(np.concatenate(self._blocks)), -_MAX_AMPLITUDE, _MAX_AMPLITUDE)
        self._blocks, self.duration = self._blocks[:1], 0.0
        samples = self._converter.convert_samples(block)
        return np.concatenate([samples, self._converter.flush()]) if flush else samples


def _get_format(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.format.name, frame.layout.name


def _generate_silence(duration: Seconds) -> Iterator[Samples]:
    sample_count, chunk_samples = round(duration * SAMPLE_RATE), int(_CHUNK_SECONDS * SAMPLE_RATE)
    for start in range(0, sample_count, chunk_samples):
        yield np.zeros(min(chunk_samples, sample_count - start), np.float32)
