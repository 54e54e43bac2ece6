"""Synthetic speech and recordings, and helpers that run the product on them."""

import os
import shutil
import subprocess
import sys
from fractions import Fraction
from functools import cache
from itertools import accumulate

import av
import numpy as np
import pytest
import soxr

from screenasr.bench.synthetic.voices import Voice
from screenasr.media.recording import Recording
from screenasr.transcript import strip_punctuation

RATE = 16_000
AAC_OPTIONS = {"b": "48000"}  # At its default bit rate, FFmpeg 9.1's encoder never returns on some audio.
PLAIN = "The weather is fine this morning and we are going to the market."
JARGON = "Our models are tuned with Optuna every night."
STORY = (
    "We opened the old wooden door and walked slowly down the long hall until we came to a room "
    "full of books and pictures where a small fire was burning and a very very good dinner was waiting "
    "for us on the table beside the window which looked out over the garden and the river beyond it"
)


@cache
def _load_voice(name):
    return Voice(name)


@cache
def synthesize_speech(text, voice="ljspeech", pace=1.0):
    return _load_voice(voice).synthesize_speech(text, pace, steady=True)


def require_program(program):
    """Skips where a program is missing, except in CI, which installs them all."""
    if not (path := shutil.which(program)) and not os.environ.get("CI"):
        pytest.skip(f"needs {program}")
    return path


def synthesize_french(text, directory):
    """Uses eSpeak NG, since Piper's French voices cannot be downloaded everywhere."""
    require_program("espeak-ng")
    subprocess.run(["espeak-ng", "-v", "fr", "-s", "135", "-w", directory / "french.wav", text], check=True)
    return concatenate_audio(*Recording(directory / "french.wav").iter_audio_blocks(60))


def make_silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def make_noise(seconds, level=0.01):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def concatenate_audio(*parts):
    return np.concatenate(parts)


def encode_pcm(audio):
    return (audio * 32767).astype("<i2").tobytes()


def resample_audio(audio, rate):
    return soxr.resample(audio, RATE, rate)


def split_words(text):
    """The words as written, with their case, accents and inner punctuation."""
    return [strip_punctuation(word) for word in text.split()]


def get_expected_words(captioner, text):
    """`text` as the model should write it: the CTC model has no capital letters."""
    return split_words(text if captioner.backend.vocabulary.has_punctuation else text.lower())


def transcribe_audio(captioner, audio, terms=(), screen=None, block=None, **options):
    """The final words. With `block`, the audio is pushed live, that many seconds at a time."""
    stream = captioner.stream(live=block is not None, **options)
    stream.set_terms(terms)
    if screen is not None:
        stream.push_text(screen, 0) if isinstance(screen, str) else stream.push_frame(screen, 0)
    size = round(block * options.get("sample_rate", RATE)) if block else len(audio)
    captions = [
        c for start in range(0, len(audio), size) for c in stream.push_audio(audio[start : start + size])
    ]
    return [word for caption in captions + stream.close() if caption.final for word in caption.words]


def join_text(words):
    return " ".join(word.text for word in words)


def assert_transcript(captioner, words, *phrases):
    """Compares `words` with the spoken `phrases`, including their case.

    Audio does not determine sentence boundaries, so a capital letter is optional where a later phrase
    starts, and after a sentence end that the model wrote. It is an error anywhere else.
    """
    hypothesis = join_text(words)
    actual, expected = split_words(hypothesis), " ".join(phrases).lower().split()
    assert len(actual) == len(expected), hypothesis
    phrase_starts = accumulate(len(phrase.split()) for phrase in phrases[:-1])
    sentence_starts = (index for index, word in enumerate(hypothesis.split()[:-1], 1) if word[-1] in ".?!")
    for index in {0, *phrase_starts, *sentence_starts}:
        if index == 0 or actual[index].istitle():
            expected[index] = expected[index].capitalize()
    assert actual == get_expected_words(captioner, " ".join(expected)), hypothesis


def build_command(*arguments):
    return [sys.executable, "-m", "screenasr", *map(str, arguments)]


def run_cli(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, timeout=300, **options)


def write_media(
    path, tracks=(), frames=(), codec="aac", rate=RATE, rotation=0, options=None, video="libx264"
):
    """`tracks` are lists of (start, samples or channels); `frames` are (time, image)."""
    with av.open(str(path), "w", options=options or {}) as container:
        audio_streams = []
        for blocks in tracks:
            layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(np.atleast_2d(blocks[0][1]))]
            audio_streams.append(
                container.add_stream(codec, rate, AAC_OPTIONS if codec == "aac" else {}, layout=layout)
            )
        packets = []
        if frames:
            video_stream = container.add_stream(video, 30)
            video_stream.cctx.width, video_stream.cctx.height = frames[0][1].size
            video_stream.cctx.time_base = Fraction(1, 1000)
            if rotation:
                video_stream.set_display_rotation(rotation)
            for time, image in frames:
                frame = av.VideoFrame.from_image(image)
                frame.pts, frame.time_base = round(time * 1000), Fraction(1, 1000)
                packets += video_stream.encode(frame)
            packets += video_stream.encode(None)
        for audio_stream, blocks in zip(audio_streams, tracks, strict=True):
            for start, samples in blocks:
                channels = np.atleast_2d(samples).astype(np.float32)
                for at in range(0, channels.shape[1], 1024):
                    frame = av.AudioFrame.from_ndarray(
                        channels[:, at : at + 1024].copy(), "fltp", audio_stream.cctx.layout.name
                    )
                    frame.sample_rate, frame.pts, frame.time_base = (
                        rate,
                        round(start * rate) + at,
                        Fraction(1, rate),
                    )
                    packets += audio_stream.encode(frame)
            packets += audio_stream.encode(None)
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path
