"""Earlier speech that is prepended to a final decode.

A live utterance is short. Alone, it gives the model too little of the speaker, the topic and the language.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from screenasr.audio.endpointing import Utterance
from screenasr.utils.units import FRAME_SAMPLES, SAMPLE_RATE, Samples, Seconds


@dataclass(frozen=True)
class LeftContextConfig:
    """Which audio serves as left context.

    Attributes:
        min_speech_seconds: An utterance with less speech is not kept; the model would align the next word
            to a click.
        short_utterance_seconds: A shorter utterance gets context even if no whole utterance fits.
        fallback_frames: Length of that context, from the end of the previous utterance.
    """

    min_speech_seconds: Seconds = 0.6
    short_utterance_seconds: Seconds = 2.0
    fallback_frames: int = 40


class LeftContext:
    def __init__(self, window_seconds: Seconds, config: LeftContextConfig = LeftContextConfig()) -> None:
        self._window_samples, self._config = int(window_seconds * SAMPLE_RATE), config
        self._segments: deque[Samples] = deque()

    def add_utterance(self, utterance: Utterance, end_sample: int) -> None:
        speech_samples = sum(span.end - span.start for span in utterance.speech_spans)
        if speech_samples >= self._config.min_speech_seconds * SAMPLE_RATE:
            self._segments.append(utterance.audio[: end_sample - utterance.start].copy())
        while len(self._segments) > 1 and sum(map(len, self._segments)) > self._window_samples:
            self._segments.popleft()

    def get_audio(self, utterance: Utterance) -> Samples:
        """Whole utterances where they fit: the model drops phrases after audio that starts mid-word."""
        audio = utterance.audio[:0]
        for segment in reversed(self._segments):
            if len(segment) + len(audio) + len(utterance.audio) > self._window_samples:
                break
            audio = np.concatenate([segment, audio])
        is_short = len(utterance.audio) < self._config.short_utterance_seconds * SAMPLE_RATE
        if self._segments and not len(audio) and is_short:
            audio = self._segments[-1][-self._config.fallback_frames * FRAME_SAMPLES :]
        return audio[len(audio) % FRAME_SAMPLES :]
