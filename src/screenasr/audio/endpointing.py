"""Segments audio into utterances at pauses, and discards silence. All positions are in samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from screenasr.audio.gain import BLOCK_SAMPLES
from screenasr.utils.units import SAMPLE_RATE, Samples, Seconds


@dataclass(frozen=True)
class EndpointConfig:
    """When an utterance ends. The required pause shortens as the utterance grows.

    Attributes:
        utterance_seconds: Increasing utterance lengths, between which `pause_seconds` is interpolated.
        pause_seconds: The silence that ends an utterance of each length in `utterance_seconds`.
        max_utterance_seconds: An utterance with no pause by this length is split between two words.
        context_window_seconds: The maximum length of an utterance plus the earlier utterances that are
            decoded with it as left context. 0 disables left context.
        onset_threshold: The VAD probability above which speech starts.
        offset_threshold: The VAD probability at or below which speech stops.
        min_speech_samples: Shorter speech spans are discarded as noise.
        leading_pad_samples: Audio retained before speech, because the VAD detects soft onsets late.
        trailing_pad_samples: The maximum audio retained after speech.
    """

    utterance_seconds: tuple[Seconds, ...]
    pause_seconds: tuple[Seconds, ...]
    max_utterance_seconds: Seconds
    context_window_seconds: Seconds
    onset_threshold: float = 0.4
    offset_threshold: float = 0.2
    min_speech_samples: int = 3 * BLOCK_SAMPLES
    leading_pad_samples: int = int(0.4 * SAMPLE_RATE)
    trailing_pad_samples: int = int(0.32 * SAMPLE_RATE)

    def with_pause(self, pause: Seconds | None) -> EndpointConfig:
        """A copy that requires the same `pause` at every utterance length; unchanged for None."""
        return self if pause is None else replace(self, pause_seconds=(pause,) * len(self.utterance_seconds))

    def get_pause_samples(self, utterance_samples: int) -> int:
        seconds = np.interp(utterance_samples / SAMPLE_RATE, self.utterance_seconds, self.pause_seconds)
        return int(seconds * SAMPLE_RATE)


OFFLINE_ENDPOINTING = EndpointConfig(
    utterance_seconds=(8, 16, 24),
    pause_seconds=(1.6, 0.5, 0.15),
    max_utterance_seconds=28,
    context_window_seconds=0,
)
LIVE_ENDPOINTING = EndpointConfig(
    utterance_seconds=(3, 7), pause_seconds=(0.5, 0.18), max_utterance_seconds=9, context_window_seconds=18
)


class Span(NamedTuple):
    start: int
    end: int


class Utterance(NamedTuple):
    start: int
    audio: Samples
    speech_spans: list[Span]
    is_endpointed: bool  # It ended at a pause or a flush; otherwise the speech continues.

    @property
    def end(self) -> int:
        return self.start + len(self.audio)


class Endpointer:
    def __init__(self, config: EndpointConfig, vad: Callable[[Samples], list[float]]) -> None:
        self.received_samples = 0
        self.released_samples = 0  # Audio before this position was consumed by the caller, or was silence.
        self.config = config
        self._vad = vad
        self._audio: Samples = np.empty(0, np.float32)
        self._classified_samples = 0  # The VAD has classified the audio before this position.
        self._speech_spans: list[Span] = []
        self._in_speech = False
        self._flush_positions: list[int] = []

    def push_audio(self, audio: Samples) -> None:
        config = self.config
        self._audio = np.concatenate([self._audio, audio])
        self.received_samples += len(audio)
        for probability in self._vad(audio):
            block = Span(self._classified_samples, self._classified_samples + BLOCK_SAMPLES)
            is_speech = probability > (config.offset_threshold if self._in_speech else config.onset_threshold)
            if self._in_speech and self._speech_spans:
                last = self._speech_spans.pop()
                if is_speech or last.end - last.start >= config.min_speech_samples:
                    self._speech_spans.append(Span(last.start, block.end if is_speech else last.end))
            elif is_speech:
                self._speech_spans.append(block)
            self._classified_samples, self._in_speech = block.end, is_speech

    def flush(self) -> None:
        """Forces an endpoint at the end of the received audio."""
        if self.received_samples not in self._flush_positions[-1:]:
            self._flush_positions.append(self.received_samples)
        self._in_speech = False

    def release_audio(self, position: int) -> None:
        """Discards the audio before `position`."""
        position = max(position, self.released_samples)
        self._audio = self._audio[position - self.released_samples :]
        self.released_samples = position
        self._speech_spans = [span for span in self._speech_spans if span.end > position]
        self._flush_positions = [flush for flush in self._flush_positions if flush > position]

    def get_ready_utterance(self) -> Utterance | None:
        """The next utterance that has ended or reached `max_utterance_seconds`.

        The caller passes the end of the part that it consumes to `release_audio`.
        """
        self._skip_silence()
        if not self._speech_spans:
            return None
        config, start = self.config, self.released_samples
        max_end = start + int(config.max_utterance_seconds * SAMPLE_RATE)
        flush_position = next((position for position in self._flush_positions if position <= max_end), None)
        next_onsets = [span.start for span in self._speech_spans[1:]] + [self._classified_samples]
        for span, next_onset in zip(self._speech_spans, next_onsets, strict=True):
            pause_samples = config.get_pause_samples(span.end - start)
            if span.end + pause_samples > (flush_position or max_end):
                break
            if next_onset - span.end >= pause_samples:
                end = span.end + min(config.trailing_pad_samples, pause_samples * 2 // 3)
                return self._slice_utterance(end, is_endpointed=True)
        if flush_position:
            speech_end = max(span.end for span in self._speech_spans if span.start < flush_position)
            end = min(speech_end + config.trailing_pad_samples, flush_position)
            return self._slice_utterance(end, is_endpointed=True)
        # Waiting until a short span at `max_end` is accepted or discarded makes the split independent of
        # the size of the pushed blocks.
        if self._classified_samples >= max_end + config.min_speech_samples:
            return self._slice_utterance(max_end, is_endpointed=False)
        return None

    def get_open_utterance(self) -> Utterance | None:
        """All buffered audio, if it contains speech."""
        if any(span.end - span.start >= self.config.min_speech_samples for span in self._speech_spans):
            return self._slice_utterance(self.received_samples, is_endpointed=False)
        return None

    def _skip_silence(self) -> None:
        onset = self._speech_spans[0].start if self._speech_spans else self._classified_samples
        past_flushes = [flush for flush in self._flush_positions if flush <= onset or not self._speech_spans]
        self.release_audio(max([onset - self.config.leading_pad_samples, *past_flushes]))

    def _slice_utterance(self, end: int, is_endpointed: bool) -> Utterance:
        start = self.released_samples
        spans = [
            Span(max(span.start, start), min(span.end, end))
            for span in self._speech_spans
            if span.start < end
        ]
        return Utterance(start, self._audio[: end - start], spans, is_endpointed)
