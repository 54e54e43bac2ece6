"""Voice activity detection with Silero VAD."""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

from screenasr.audio.gain import BLOCK_SAMPLES, compute_block_levels, compute_gain
from screenasr.utils.units import FloatArray, Samples

_CONTEXT_SAMPLES = 64  # The model takes each block with the end of the previous one.
_GAIN_WINDOW_BLOCKS = 64  # The gain depends on the last 2 s.
_MAX_AMPLIFIED_RMS = 0.5


@cache
def _load_session() -> onnxruntime.InferenceSession:
    # Importing silero_vad would set torch to one thread, so only its model file is used.
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


class VoiceActivityDetector:
    """The result does not depend on how the audio is split across calls."""

    def __init__(self) -> None:
        self._session = _load_session()
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)
        self._pending_audio: Samples = np.zeros(_CONTEXT_SAMPLES, np.float32)
        self._levels: FloatArray = np.zeros(_GAIN_WINDOW_BLOCKS - 1, np.float32)

    def __call__(self, audio: Samples) -> list[float]:
        """The probability of speech in each block that `audio` completes."""
        audio = np.concatenate([self._pending_audio, audio])
        block_count = (len(audio) - _CONTEXT_SAMPLES) // BLOCK_SAMPLES
        self._pending_audio = audio[block_count * BLOCK_SAMPLES :].copy()
        if not block_count:
            return []
        levels = np.concatenate([self._levels, compute_block_levels(audio[_CONTEXT_SAMPLES:])])
        self._levels = levels[block_count:]
        windows = sliding_window_view(levels, _GAIN_WINDOW_BLOCKS)
        # The gain ignores the loudest blocks, so after silence it would clip most of a short word.
        max_gains = np.maximum(_MAX_AMPLIFIED_RMS / (windows[:, -1] + 1e-9), 1)
        gains = np.minimum(compute_gain(windows), max_gains)
        blocks = np.clip(
            sliding_window_view(audio, BLOCK_SAMPLES + _CONTEXT_SAMPLES)[::BLOCK_SAMPLES] * gains[:, None],
            -1,
            1,
        )
        output, self._hidden, self._cell = self._session.run(
            ["speech_probs", "hn", "cn"], {"input": blocks, "h": self._hidden, "c": self._cell}
        )
        probabilities: list[float] = output.ravel().tolist()
        return probabilities
