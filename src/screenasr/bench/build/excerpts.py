"""Extracts each segment's audio and candidate frames in one pass over a recording."""

from collections.abc import Iterator, Sequence

import numpy as np

from screenasr.bench.build.alignment import Segment
from screenasr.media.images import FrameImage
from screenasr.media.recording import Recording
from screenasr.media.video import VideoFrame
from screenasr.utils.units import SAMPLE_RATE, Samples

_MAX_CANDIDATE_FRAMES = 4


def iter_audio_clips(recording: Recording, segments: Sequence[Segment]) -> Iterator[Samples]:
    blocks, buffer, buffer_start = recording.iter_audio_blocks(10.0), np.empty(0, np.float32), 0
    for segment in segments:
        start, end = (round(time * SAMPLE_RATE) for time in segment[:2])
        while buffer_start + len(buffer) < end and (block := next(blocks, None)) is not None:
            discard_count = min(max(start - buffer_start, 0), len(buffer))
            buffer, buffer_start = (
                np.concatenate([buffer[discard_count:], block]),
                buffer_start + discard_count,
            )
        yield buffer[start - buffer_start : end - buffer_start]


def iter_candidate_frames(recording: Recording, segments: Sequence[Segment]) -> Iterator[list[FrameImage]]:
    frames = recording.iter_frames()
    segment_frames: list[VideoFrame] = []
    next_frame = next(frames, None)
    for segment in segments:
        del segment_frames[:-1]
        while next_frame and next_frame.time < segment.end:
            if next_frame.time <= segment.start:
                segment_frames.clear()
            segment_frames.append(next_frame)
            next_frame = next(frames, None)
        unique_images = list({id(frame.image): frame.image for frame in segment_frames}.values())
        indices = np.linspace(0, len(unique_images) - 1, min(len(unique_images), _MAX_CANDIDATE_FRAMES))
        yield [unique_images[round(index)] for index in indices]
