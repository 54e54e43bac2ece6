"""Diagnoses a wrongly declared sample rate or encoding, by recognizing the audio in other formats."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from screenasr.asr.backend import AsrBackend, DecodeRequest
from screenasr.audio.pcm import INT16_FULL_SCALE, PcmConverter
from screenasr.pipeline.error_recovery import is_filler
from screenasr.text.lexicon import normalize_key
from screenasr.transcript import Caption
from screenasr.utils.units import SAMPLE_RATE, FloatArray, Samples, Seconds


@dataclass(frozen=True)
class FormatCheckConfig:
    """When the format is checked, and which others are tried.

    Attributes:
        min_amplitude: A probe starts at the first sample above this.
        probe_samples: The length of a probe, in samples of all channels: 4 s of mono audio at 48 kHz.
        max_attempts: How many probes of one stream are checked.
        min_caption_confidence: Finals with this mean confidence, fillers aside, confirm the declared format.
        sample_rates: The rates to try. The model tolerates an error of a factor of 1.5, so a few suffice.
        decode_seconds: How much of a probe is recognized in each format.
        min_speech_fraction: A format in which the VAD finds less speech is not recognized.
        min_word_count: The words that another format must give.
        min_confidence: Their mean confidence.
    """

    min_amplitude: float = 0.02
    probe_samples: int = 192_000
    max_attempts: int = 3
    min_caption_confidence: float = 0.7
    sample_rates: tuple[int, ...] = (8000, 16_000, 24_000, 48_000, 96_000)
    decode_seconds: Seconds = 4.0
    min_speech_fraction: float = 0.25
    min_word_count: int = 4
    min_confidence: float = 0.85


class FormatChecker:
    """Costs no recognition unless a whole probe has been decoded with no confident final."""

    def __init__(
        self,
        backend: AsrBackend,
        vad: Callable[[Samples], list[float]],
        sample_rate: int,
        config: FormatCheckConfig = FormatCheckConfig(),
    ) -> None:
        """`vad` must be in its initial state; each trial uses a copy."""
        self._backend, self._vad, self._sample_rate, self._config = backend, copy(vad), sample_rate, config
        self._remaining_attempts = config.max_attempts if backend.can_stream else 0
        self._probe: FloatArray = np.empty(0, np.float32)
        self._channel_count = 1
        self._probe_end: Seconds | None = None

    def add_samples(self, samples: FloatArray, end_time: Seconds) -> None:
        """`samples` are as the caller gave them, before downmixing and resampling."""
        if not self._remaining_attempts or self._probe_end is not None or not len(samples):
            return
        self._channel_count = samples.size // len(samples)
        probe = np.concatenate([self._probe, samples.ravel()])
        is_loud = np.abs(probe) > self._config.min_amplitude
        start = int(is_loud.argmax()) if is_loud.any() else len(probe)
        start -= start % (2 * self._channel_count)  # A float32 value spans two int16 samples.
        self._probe = probe[start : start + self._config.probe_samples].copy()
        if len(self._probe) == self._config.probe_samples:
            self._probe_end = end_time

    def end_probe(self, end_time: Seconds) -> None:
        if self._probe_end is None and len(self._probe) >= self._sample_rate / 2:
            self._probe_end = end_time

    def check_format(self, captions: Sequence[Caption], decoded_time: Seconds) -> str | None:
        """Takes each new batch of captions. Returns a hint at most once."""
        if not self._remaining_attempts:
            return None
        hint, config = None, self._config
        words = [word for caption in captions if caption.final for word in caption.words]
        # Slowed speech is often decoded as a confident "Oh yeah."
        confidences = [
            word.confidence
            for word in words
            if not (is_filler(word.text) or normalize_key(word.text) == "yeah")
        ]
        is_confirmed = bool(confidences) and fmean(confidences) >= config.min_caption_confidence
        if not is_confirmed:
            if self._probe_end is None or decoded_time < self._probe_end:
                return None
            hint = self._diagnose_probe()
        self._remaining_attempts = 0 if is_confirmed or hint else self._remaining_attempts - 1
        self._probe, self._probe_end = np.empty(0, np.float32), None
        return hint

    def _diagnose_probe(self) -> str | None:
        frame_length = 2 * self._channel_count
        probe = self._probe[: len(self._probe) // frame_length * frame_length]
        # Bytes read in the wrong encoding resemble white noise.
        encoding, samples = max(_iter_encodings(probe), key=lambda pair: _compute_autocorrelation(pair[1]))
        channels = samples.reshape(-1, self._channel_count)
        rate = self._sample_rate
        if (confidence := self._measure_confidence(channels, rate)) < self._config.min_confidence:
            other_rates = set(self._config.sample_rates) - {rate}
            confidence, rate = max((self._measure_confidence(channels, each), each) for each in other_rates)
        if confidence < self._config.min_confidence or (not encoding and rate == self._sample_rate):
            return None
        actual_format = f"as {encoding} at {rate} Hz" if encoding else f"at {rate} Hz"
        return (
            f"the audio is unintelligible as declared, at {self._sample_rate} Hz, but is speech when read "
            f"{actual_format}; check its sample rate, encoding and channels"
        )

    def _measure_confidence(self, channels: FloatArray, sample_rate: int) -> float:
        config = self._config
        audio = PcmConverter(sample_rate).convert_samples(
            channels[: int(config.decode_seconds * sample_rate)]
        )
        if len(audio) < SAMPLE_RATE or fmean(copy(self._vad)(audio)) < config.min_speech_fraction:
            return 0.0
        words = self._backend.decode_batch([DecodeRequest(audio)])[0].words
        return fmean(word.confidence for word in words) if len(words) >= config.min_word_count else 0.0


def _iter_encodings(samples: FloatArray) -> Iterator[tuple[str | None, FloatArray]]:
    """Yields `samples`, then their int16 bytes decoded in each encoding that is mistaken for s16le."""
    yield None, samples
    pcm = np.clip(samples * INT16_FULL_SCALE, -INT16_FULL_SCALE, INT16_FULL_SCALE - 1).astype("<i2")
    if (np.abs(floats := pcm.view("<f4")) <= 2).all():
        yield "f32le", floats
    yield "s16be", pcm.byteswap().astype(np.float32) / INT16_FULL_SCALE
    yield "mu-law", _decode_mu_law(pcm.view(np.uint8))


def _decode_mu_law(codes: NDArray[np.uint8]) -> FloatArray:
    magnitudes = (256 ** ((~codes & 0x7F) / 127) - 1) / 255
    return np.where(codes & 0x80, magnitudes, -magnitudes).astype(np.float32)


def _compute_autocorrelation(samples: FloatArray) -> float:
    """At a lag of one sample."""
    centered = samples - samples.mean()
    return float(centered[1:] @ centered[:-1] / (centered @ centered + 1e-12))
