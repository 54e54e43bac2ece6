"""A backend and a VAD that need no model. Their "speech" is one sine tone per word."""

import math
import re
from itertools import groupby
from pathlib import Path

import numpy as np

from screenasr import Captioner
from screenasr.audio.endpointing import LIVE_ENDPOINTING, OFFLINE_ENDPOINTING
from screenasr.audio.gain import BLOCK_SAMPLES
from screenasr.biasing.candidates import Candidate
from screenasr.biasing.hypothesis import Hypothesis, HypothesisWord
from screenasr.nn.device import resolve_device_config
from screenasr.text.lexicon import normalize_key
from screenasr.text.tokens import Vocabulary
from screenasr.utils.units import FRAME_SAMPLES, SAMPLE_RATE

WORD_SECONDS = 0.4  # A 0.32 s tone and a 0.08 s gap.
_BASE_HZ, _STEP_HZ = 200, 25
_MIN_LEVEL = 0.05
_words = []  # A word's index selects its tone, so the audio is valid only in this process.


def encode_tones(text):
    """Audio that `FakeBackend` decodes as `text`.

    "Tyco|Taiko" is decoded as "Tyco" with low confidence, and is acoustically close to "Taiko".
    """
    times, parts = np.arange(4 * FRAME_SAMPLES) / SAMPLE_RATE, []
    for word in text.split():
        if word not in _words:
            _words.append(word)
        frequency = _BASE_HZ + _STEP_HZ * _words.index(word)
        assert frequency < 0.45 * SAMPLE_RATE, "too many distinct words"
        parts += [0.3 * np.sin(2 * np.pi * frequency * times), np.zeros(FRAME_SAMPLES)]
    return np.concatenate(parts).astype(np.float32)


class EnergyVad:
    def __init__(self):
        self._pending = np.zeros(0, np.float32)

    def __call__(self, audio):
        audio = np.concatenate([self._pending, audio])
        length = len(audio) // BLOCK_SAMPLES * BLOCK_SAMPLES
        self._pending = audio[length:]
        return [float(block.std() > _MIN_LEVEL) for block in audio[:length].reshape(-1, BLOCK_SAMPLES)]


class FakeBackend:
    vocabulary = Vocabulary([*"▁.'abcdefghijklmnopqrstuvwxyz", "<blank>"])
    path = Path(__file__)
    device_config = resolve_device_config("cpu", "fp32")
    precision = "fp32"
    offline_endpointing, live_endpointing = OFFLINE_ENDPOINTING, LIVE_ENDPOINTING
    can_stream, uses_prompt = True, False

    def decode_batch(self, requests):
        return [self._decode_request(request) for request in requests]

    def score_candidates(self, queries):
        return [
            [
                Candidate(query.first_word, query.first_word + 1, query.trie.entries[key], 1.0)
                for key in query.hypothesis.alignment[query.first_word]
                if key in query.trie.entries
            ]
            for query in queries
        ]

    def _decode_request(self, request):
        frames = request.audio[: len(request.audio) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(
            -1, FRAME_SAMPLES
        )
        peaks = np.abs(np.fft.rfft(frames)).argmax(1) * SAMPLE_RATE / FRAME_SAMPLES
        tones = np.where(frames.std(1) > 3 * _MIN_LEVEL, np.round((peaks - _BASE_HZ) / _STEP_HZ), -1).astype(
            int
        )
        words, alternatives, end = [], [], 0
        for tone, run in groupby(tones.tolist()):
            start, end = end, end + len(list(run))
            if 0 <= tone < len(_words) and end - start >= 2:
                spellings, suffix = re.fullmatch(r"(.+?)([.,?!]*)", _words[tone]).groups()
                text, *others = spellings.split("|")
                words.append(
                    HypothesisWord("", text, suffix, start, end, math.log(0.4 if others else 0.99), 1)
                )
                alternatives.append([normalize_key(other) for other in others])
        first = max(sum(word.start_frame < request.context_frames for word in words) - 2, 0)
        return Hypothesis(words[first:], alternatives[first:])


def create_fake_captioner():
    """OCR is real, since its weights come with its package."""
    return Captioner(FakeBackend(), scene=False, language_model=False, create_vad=EnergyVad)
