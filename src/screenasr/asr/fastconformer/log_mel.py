"""Log-mel features, as NeMo computes them."""

import numpy as np
import torch
from torch import Tensor

from screenasr.utils.units import SAMPLE_RATE, Samples

_HOP_SAMPLES = 160
_WINDOW_SAMPLES = 400
_FFT_SIZE = 512
_PREEMPHASIS = 0.97
_LOG_EPSILON = 2**-24
_STD_EPSILON = 1e-5


def _build_mel_filterbank(bin_count: int) -> Tensor:
    """Slaney's filters: linear up to 1 kHz (mel 15), logarithmic above, of equal area."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / log_step, bin_count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(log_step * (mels - 15)))
    frequencies = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    filters = [
        np.interp(frequencies, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0])
        for i in range(bin_count)
    ]
    return torch.tensor(np.stack(filters, axis=1), dtype=torch.float32)


class LogMelExtractor:
    def __init__(self, bin_count: int) -> None:
        self._filterbank = _build_mel_filterbank(bin_count)
        self._window = torch.hann_window(_WINDOW_SAMPLES, periodic=False)

    def __call__(self, audio: Samples) -> Tensor:
        """One row for each 10 ms, with every bin normalized over the clip."""
        waveform = torch.tensor(audio)
        waveform[1:] -= _PREEMPHASIS * waveform[:-1]
        spectrum = torch.stft(
            waveform,
            _FFT_SIZE,
            _HOP_SAMPLES,
            _WINDOW_SAMPLES,
            self._window,
            pad_mode="constant",
            return_complex=True,
        )
        spectrum = spectrum.T[: len(audio) // _HOP_SAMPLES]
        mel = torch.log((spectrum.real.square() + spectrum.imag.square()) @ self._filterbank + _LOG_EPSILON)
        mel -= mel.mean(0)
        return mel / (mel.square().sum(0).div(len(mel) - 1).sqrt() + _STD_EPSILON)
