"""Converts PCM of any sample rate and channel count to mono float32 at 16 kHz."""

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from screenasr.errors import MediaError
from screenasr.utils.units import SAMPLE_RATE, FloatArray, Samples, Seconds

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4_000, 384_000
MAX_CHANNELS = 64
_MAX_AMPLITUDE = 1e6
INT16_FULL_SCALE = 32768


@dataclass(frozen=True)
class DownmixConfig:
    """Detection of channels with inverted polarity.

    Attributes:
        time_constant_seconds: Of the exponential decay of the channels' covariance.
        inversion_threshold: A channel is inverted if its correlation with the loudest one is below this.
    """

    time_constant_seconds: Seconds = 3.0
    inversion_threshold: float = -0.5


class PcmConverter:
    def __init__(self, sample_rate: int, config: DownmixConfig = DownmixConfig()) -> None:
        if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
            raise MediaError(
                f"the sample rate must be from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz, not {sample_rate}"
            )
        self._sample_rate, self._config = sample_rate, config
        self._resampler = (
            None if sample_rate == SAMPLE_RATE else soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1)
        )
        self._covariance: FloatArray = np.zeros((0, 0), np.float32)
        self._polarities: FloatArray = np.ones(0, np.float32)

    def convert_samples(self, audio: ArrayLike) -> Samples:
        samples = convert_to_float32(np.asarray(audio))
        mono = self._downmix_channels(samples) if samples.ndim == 2 else samples
        return self._resampler.resample_chunk(mono) if self._resampler else mono

    def flush(self) -> Samples:
        """Returns the samples that are buffered in the resampler."""
        remainder: Samples = np.empty(0, np.float32)
        if self._resampler:
            remainder = self._resampler.resample_chunk(remainder, last=True)
            self._resampler.clear()
        return remainder

    def _downmix_channels(self, samples: FloatArray) -> Samples:
        """Averages the channels. Those with inverted polarity are negated first, or they would cancel."""
        channel_count = samples.shape[1]
        if channel_count != len(self._polarities):
            self._covariance = np.zeros((channel_count, channel_count), np.float32)
            self._polarities = np.ones(channel_count, np.float32)
        self._covariance *= np.exp(-len(samples) / self._sample_rate / self._config.time_constant_seconds)
        self._covariance += samples.T @ samples
        power = self._covariance.diagonal()
        loudest = power.argmax()
        thresholds = self._config.inversion_threshold * np.sqrt(power * power[loudest])
        is_inverted = self._covariance[loudest] < thresholds
        self._polarities = np.where(is_inverted, -self._polarities[loudest], self._polarities[loudest])
        return np.asarray(samples @ (self._polarities / channel_count), np.float32)


def convert_to_float32(samples: NDArray[np.generic]) -> FloatArray:
    if samples.dtype.kind != "f" and samples.dtype != np.int16:
        type_name = samples.dtype.type.__name__.removesuffix("_")  # "bytes", where the dtype is "|S3200".
        raise MediaError(f"audio must be float or int16 samples, not {type_name}")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 1 <= samples.shape[1] <= MAX_CHANNELS):
        raise MediaError(
            "audio must have the shape (samples,) or (samples, channels), "
            f"with 1 to {MAX_CHANNELS} channels, not {samples.shape}"
        )
    if samples.dtype == np.int16:
        return (samples.astype(np.float32) / INT16_FULL_SCALE).astype(np.float32, copy=False)
    floats = np.ascontiguousarray(samples, np.float32)
    if not (peak := np.abs(floats).max(initial=0)) < _MAX_AMPLITUDE:  # NaN fails every comparison.
        raise MediaError(
            f"audio samples must be finite, with a full scale of 1.0; the peak is {peak:g}. "
            "Check that the encoding is float32 and not int16"
        )
    return floats
