"""Samples a video's frames at a fixed interval, decoding as few packets as possible.

A static screen is encoded as a run of nearly empty packets. Those after the last change in a group of
pictures (GOP) cannot alter the image, so they are never decoded.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from screenasr.media.container import MediaSource, get_start_time, open_container, read_packets
from screenasr.media.images import MAX_PIXELS, FrameImage
from screenasr.utils.units import ImageArray, Seconds

_EPSILON_SECONDS: Seconds = 1e-3


@dataclass(frozen=True)
class PacketSkipConfig:
    """Which video packets are skipped.

    Attributes:
        min_change_bytes: Payload beyond the empty-packet size that counts as a change; about one word of
            small text.
        max_empty_packet_bytes: An empty packet is this small at any resolution. A steady stream of larger
            ones is motion.
        reorder_depth: Packets after a change that may be presented before it.
        max_deferred_packets: Deferred packets are decoded when there are more than this.
        transient_ratio: A frame that is replaced within this fraction of the interval is transient.
    """

    min_change_bytes: int = 150
    max_empty_packet_bytes: int = 300
    reorder_depth: int = 4
    max_deferred_packets: int = 5000
    transient_ratio: float = 1 / 8


class VideoFrame(NamedTuple):
    time: Seconds
    image: FrameImage


class _TaggedPacket(NamedTuple):
    packet: av.Packet[Any] | None
    is_transient: bool


_FLUSH_PACKET = _TaggedPacket(None, False)


class VideoTrack:
    def __init__(
        self,
        source: MediaSource,
        index: int,
        interval: Seconds,
        config: PacketSkipConfig = PacketSkipConfig(),
    ) -> None:
        self._source, self._index, self._interval, self._config = source, index, interval, config
        self.corrupt_packet_count = 0

    def __iter__(self) -> Iterator[VideoFrame]:
        """Yields the image at each tick where it may have changed, and one tick after it becomes static."""
        reformatter = VideoReformatter()
        previous: av.VideoFrame | None = None
        tick: Seconds = 0.0
        for time, frame in chain(self._decode_frames(), [(np.inf, None)]):
            if previous and time > tick + _EPSILON_SECONDS:
                grey = _convert_frame(previous, "gray", reformatter)
                image = FrameImage(grey, partial(_convert_frame, previous, "rgb24"))
                yield VideoFrame(tick, image)
                if time > tick + self._interval + _EPSILON_SECONDS:
                    yield VideoFrame(tick + self._interval, image)
            if frame and time > tick + _EPSILON_SECONDS:
                tick = float(np.ceil((time - _EPSILON_SECONDS) / self._interval) * self._interval)
            previous = frame

    def _decode_frames(self) -> Iterator[tuple[Seconds, av.VideoFrame]]:
        with open_container(self._source) as container:
            stream, start_time = container.streams.video[self._index], get_start_time(container)
            decoder = stream.cctx
            if decoder is None or not stream.time_base:
                self.corrupt_packet_count += 1
                return
            decoder.options = {"max_pixels": str(MAX_PIXELS)}
            decoder.thread_type = "AUTO"
            packets = self._tag_transient_packets(read_packets(container, stream))
            for packet, is_transient in self._select_packets(packets, decoder.codec.intra_only):
                # A transient frame that no other frame references cannot affect the output.
                decoder.skip_frame = "NONREF" if is_transient else "DEFAULT"
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    self.corrupt_packet_count += 1
                    frames = []
                if packet is None:
                    decoder.flush_buffers()
                for frame in frames:
                    if (timestamp := frame.pts if frame.pts is not None else frame.dts) is not None:
                        yield float(timestamp * stream.time_base) - start_time, frame

    def _tag_transient_packets(self, packets: Iterator[av.Packet[Any]]) -> Iterator[_TaggedPacket]:
        """Compares timestamps within a window, since the frame rate may vary and packets are reordered."""
        depth, max_duration = self._config.reorder_depth, self._interval * self._config.transient_ratio
        timestamps: deque[Seconds] = deque(maxlen=4 * depth + 1)
        lookahead: deque[av.Packet[Any]] = deque()
        for packet in packets:
            lookahead.append(packet)
            timestamps.append(float((packet.pts or 0) * (packet.time_base or 0)))
            if len(lookahead) > 2 * depth:
                packet = lookahead.popleft()
                time = timestamps[-len(lookahead) - 1]
                yield _TaggedPacket(packet, any(time < other <= time + max_duration for other in timestamps))
        yield from (_TaggedPacket(packet, False) for packet in lookahead)

    def _select_packets(self, packets: Iterator[_TaggedPacket], intra_only: bool) -> Iterator[_TaggedPacket]:
        """Yields the packets to decode, with `_FLUSH_PACKET` before each skipped run and at the end."""
        config = self._config
        deferred: list[_TaggedPacket] = []
        empty_bytes, change_bytes, trailing_count, last_tick = np.inf, 0.0, 0, None
        for tagged in packets:
            packet = tagged.packet
            assert packet is not None
            if intra_only and packet.pts is not None and packet.time_base:
                tick = packet.pts * packet.time_base // self._interval
                if tick != last_tick or not tagged.is_transient:
                    yield _TaggedPacket(packet, False)
                last_tick = tick
                continue
            if packet.is_keyframe:
                if deferred:
                    yield _FLUSH_PACKET
                deferred.clear()
            else:
                empty_bytes = min(empty_bytes, packet.size, config.max_empty_packet_bytes)
                change_bytes += max(packet.size - 2 * empty_bytes, 0)
            deferred.append(tagged)
            has_changed = packet.is_keyframe or change_bytes >= config.min_change_bytes
            if has_changed or len(deferred) > config.max_deferred_packets:
                change_bytes, trailing_count = 0.0, config.reorder_depth + 1
            if trailing_count:
                trailing_count -= 1
                yield from deferred
                deferred.clear()
        yield _FLUSH_PACKET


def _convert_frame(
    frame: av.VideoFrame, pixel_format: str, reformatter: VideoReformatter | None = None
) -> ImageArray:
    pixels = (reformatter or VideoReformatter()).reformat(frame, format=pixel_format).to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), np.uint8)
