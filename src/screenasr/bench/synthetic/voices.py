"""Synthetic speech, from Piper."""

import io
import wave
from pathlib import Path

import numpy as np
import onnxruntime
import soxr
from piper_tts import PiperVoice
from piper_tts.config import SynthesisConfig

from screenasr.text.lexicon import lock_espeak
from screenasr.utils.hub import download_files
from screenasr.utils.units import SAMPLE_RATE, Samples

VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}


class Voice:
    def __init__(self, name: str, seed: int = 0) -> None:
        model, config = download_files(
            "rhasspy/piper-voices", [f"{VOICES[name]}.onnx", f"{VOICES[name]}.onnx.json"]
        )
        onnxruntime.set_seed(seed)  # The model samples noise.
        self._voice = PiperVoice.load(model, config)

    def synthesize_speech(self, text: str, pace: float = 1.0, steady: bool = False) -> Samples:
        """With `steady`, no noise is sampled, so the output is independent of earlier calls."""
        noise_scale = 0.0 if steady else None
        config = SynthesisConfig(
            length_scale=1 / pace, noise_scale=noise_scale, noise_w_scale=noise_scale, volume=0.7
        )
        with lock_espeak():
            audio = np.concatenate(
                [chunk.audio_float_array for chunk in self._voice.synthesize(text, config)]
            )
        return np.asarray(soxr.resample(audio, self._voice.config.sample_rate, SAMPLE_RATE), np.float32)


def add_noise(audio: Samples, snr_db: float, seed: int) -> Samples:
    """Adds low-pass noise at a signal-to-noise ratio of `snr_db`."""
    noise = np.convolve(np.random.default_rng(seed).standard_normal(len(audio)), np.ones(3), "same")
    return np.asarray(audio + noise * audio.std() / noise.std() / 10 ** (snr_db / 20), np.float32)


def encode_wav(audio: Samples) -> bytes:
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((np.clip(audio, -1, 1) * 32767).astype("<i2").tobytes())
    return data.getvalue()


def write_wav(path: Path, audio: Samples) -> None:
    path.write_bytes(encode_wav(audio))
