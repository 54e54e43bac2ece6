"""Selects and decodes a recording's audio and video tracks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import av
import numpy as np
from av.stream import Disposition

from screenasr.audio.vad import VoiceActivityDetector
from screenasr.errors import MediaError
from screenasr.media.audio import AudioTrack
from screenasr.media.container import MediaSource, get_start_time, open_container
from screenasr.media.video import VideoFrame, VideoTrack
from screenasr.utils.units import SAMPLE_RATE, Samples, Seconds

_MATROSKA_DURATION = re.compile(r"(\d+):(\d+):(\d+\.?\d*)")


@dataclass(frozen=True)
class RecordingConfig:
    """How the audio track is selected, and when damage is reported in `Recording.notes`.

    Attributes:
        probe_window_seconds: Tracks are compared after each window of this length.
        speech_threshold: VAD probability above which a block is speech.
        min_speech_blocks: Probing stops when a track has this many speech blocks, about 10 s.
        min_speech_ratio: The first track with this fraction of the best track's speech is selected.
        max_missing_seconds: More missing audio is reported.
        max_corrupt_packets: More corrupt audio packets are reported.
        min_duration_ratio: Audio shorter than this fraction of its declared duration is reported.
    """

    probe_window_seconds: Seconds = 120.0
    speech_threshold: float = 0.5
    min_speech_blocks: int = 300
    min_speech_ratio: float = 0.7
    max_missing_seconds: Seconds = 0.5
    max_corrupt_packets: int = 1
    min_duration_ratio: float = 0.98


class Recording:
    def __init__(
        self, source: MediaSource, audio_track: int | None = None, config: RecordingConfig = RecordingConfig()
    ) -> None:
        """`audio_track` is 1-based, as in OBS and media players."""
        self.notes: list[str] = []
        self._source, self._config = source, config
        with open_container(source) as container:
            tracks = container.streams.audio
            if not tracks:
                raise MediaError("has no audio track")
            if audio_track is not None and not 1 <= audio_track <= len(tracks):
                raise MediaError(
                    f"has no audio track {audio_track}; its tracks are numbered 1 to {len(tracks)}"
                )
            self.duration = container.duration / av.time_base if container.duration else None
            self._audio_index = audio_track - 1 if audio_track else self._select_audio_track(len(tracks))
            track = tracks[self._audio_index]
            self._audio_end = self.duration
            if track.duration and track.time_base:
                end_time = float(((track.start_time or 0) + track.duration) * track.time_base)
                self._audio_end = end_time - get_start_time(container)
            elif match := _MATROSKA_DURATION.fullmatch(track.metadata.get("DURATION", "")):
                end_time = 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
                self._audio_end = end_time - get_start_time(container)
            video_ranks = [
                (stream.cctx.width * stream.cctx.height if stream.cctx else 0, -index)
                for index, stream in enumerate(container.streams.video)
                if not stream.disposition & Disposition.attached_pic
            ]
            self._video_index = -max(video_ranks)[1] if video_ranks else None

    @property
    def has_screen(self) -> bool:
        return self._video_index is not None

    def read_audio(self) -> Samples:
        return np.concatenate([np.empty(0, np.float32), *self.iter_audio_blocks(60.0)])

    def iter_audio_blocks(self, block_seconds: Seconds) -> Iterator[Samples]:
        """Yields the selected track from time zero. Only the last block is shorter than `block_seconds`."""
        track = AudioTrack(self._source, self._audio_index)
        block_samples = round(block_seconds * SAMPLE_RATE)
        pending: list[Samples] = []
        for samples in track:
            pending.append(samples)
            if sum(map(len, pending)) >= block_samples:
                joined = np.concatenate(pending)
                *blocks, remainder = np.split(joined, range(block_samples, len(joined) + 1, block_samples))
                pending = [remainder]
                yield from blocks
        if sum(map(len, pending)):
            yield np.concatenate(pending)
        config = self._config
        if (
            track.missing_seconds > config.max_missing_seconds
            or track.corrupt_packet_count > config.max_corrupt_packets
        ):
            decoded_seconds = track.time - track.missing_seconds
            self.notes.append(
                f"the audio is damaged: {track.missing_seconds:.1f} s is missing, "
                f"{decoded_seconds:.1f} s was read"
            )
        if (
            self._audio_end
            and track.time < self._audio_end * config.min_duration_ratio - config.max_missing_seconds
        ):
            self.notes.append(
                f"the audio ends early: {track.time:.1f} s of {self._audio_end:.1f} s could be read"
            )

    def iter_frames(self, interval: Seconds = 1.0) -> Iterator[VideoFrame]:
        if self._video_index is not None:
            track = VideoTrack(self._source, self._video_index, interval)
            yield from track
            if track.corrupt_packet_count:
                self.notes.append("some of the video cannot be decoded, and its text was not read")

    def _select_audio_track(self, track_count: int) -> int:
        """Prefers the first track unless another has far more speech: later ones are often dubs or stems."""
        if track_count == 1:
            return 0
        config = self._config
        probes = [
            _count_speech_blocks(AudioTrack(self._source, index), config) for index in range(track_count)
        ]
        totals = [0] * track_count
        while max(totals) < config.min_speech_blocks:
            window_counts = [next(probe, None) for probe in probes]
            if all(blocks is None for blocks in window_counts):
                break
            totals = [total + (blocks or 0) for total, blocks in zip(totals, window_counts, strict=True)]
        selected = next(
            index for index, total in enumerate(totals) if total >= config.min_speech_ratio * max(totals)
        )
        self.notes.append(f"using audio track {selected + 1} of {track_count}")
        return selected


def _count_speech_blocks(track: AudioTrack, config: RecordingConfig) -> Iterator[int]:
    """Yields one count for each probe window."""
    detector, blocks, window_end = VoiceActivityDetector(), 0, config.probe_window_seconds
    try:
        for samples in track:
            blocks += sum(probability > config.speech_threshold for probability in detector(samples))
            if track.time >= window_end:
                yield blocks
                blocks, window_end = 0, window_end + config.probe_window_seconds
    except MediaError:
        pass  # An undecodable track counts as having no speech.
    yield blocks
