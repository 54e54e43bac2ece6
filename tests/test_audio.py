"""Endpointing, gain, PCM conversion and the VAD. None of them needs a download."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fakes import EnergyVad
from screenasr.audio.endpointing import LIVE_ENDPOINTING, Endpointer
from screenasr.audio.gain import BLOCK_SAMPLES, GainConfig, normalize_gain
from screenasr.audio.pcm import PcmConverter
from screenasr.audio.vad import VoiceActivityDetector
from screenasr.errors import MediaError
from support import RATE, concatenate_audio, make_noise, make_silence

# Pairs of speech and pause lengths, in VAD blocks. 400 blocks exceed `max_utterance_seconds`.
SPEECH_PATTERNS = st.lists(st.tuples(st.integers(3, 400), st.integers(0, 60)), min_size=1, max_size=4)


def make_tone(seconds, sample_rate=RATE):
    return (0.3 * np.sin(2 * np.pi * 440 * np.arange(round(seconds * sample_rate)) / sample_rate)).astype(
        "f4"
    )


def make_speech(pattern):
    """Noise bursts, which `EnergyVad` classifies as speech."""
    mask = np.repeat(np.tile([True, False], len(pattern)), np.ravel(pattern) * BLOCK_SAMPLES)
    return make_noise(len(mask) / RATE, 0.3) * mask


def split_randomly(audio, rng):
    return np.split(audio, np.sort(rng.integers(0, len(audio), 40)))


def collect_utterances(blocks, flush_after=(), config=LIVE_ENDPOINTING):
    endpointer, utterances = Endpointer(config, EnergyVad()), []
    for index, block in enumerate([*blocks, make_silence(2)]):
        endpointer.push_audio(block)
        if index in flush_after:
            endpointer.flush()
        while utterance := endpointer.get_ready_utterance():
            assert utterance.start < utterance.end <= endpointer.received_samples
            utterances.append(utterance)
            endpointer.release_audio(utterance.end)
    return utterances


@settings(max_examples=25)
@given(SPEECH_PATTERNS, st.integers(0, 2**32), st.sets(st.integers(0, 40)))
def test_utterances_never_overlap_whatever_the_flushes(pattern, seed, flush_after):
    speech = make_speech(pattern)
    audio = concatenate_audio(speech, make_silence(2))
    blocks = split_randomly(speech, np.random.default_rng(seed))
    previous_end, is_covered = 0, np.zeros(len(audio), bool)
    for utterance in collect_utterances(blocks, flush_after):
        assert previous_end <= utterance.start
        assert len(utterance.audio) <= LIVE_ENDPOINTING.max_utterance_seconds * RATE
        assert np.array_equal(utterance.audio, audio[utterance.start : utterance.end])
        is_covered[utterance.start : utterance.end], previous_end = True, utterance.end
    # Each flush can isolate a fragment that is too short to be speech.
    max_lost_samples = len(flush_after) * (LIVE_ENDPOINTING.min_speech_samples + BLOCK_SAMPLES)
    assert np.count_nonzero(audio[~is_covered]) <= max_lost_samples


@settings(max_examples=25)
@given(SPEECH_PATTERNS, st.integers(0, 2**32))
def test_endpoints_do_not_depend_on_block_size(pattern, seed):
    audio = make_speech(pattern)
    expected, actual = (
        [
            (utterance.start, utterance.end, utterance.is_endpointed)
            for utterance in collect_utterances(blocks)
        ]
        for blocks in ([audio], split_randomly(audio, np.random.default_rng(seed)))
    )
    assert expected
    assert actual == expected


def test_the_config_sets_the_pause_and_the_minimum_speech_length():
    blocks = [make_speech([(30, 10), (30, 40), (2, 0)])]
    assert len(collect_utterances(blocks)) == 1
    assert len(collect_utterances(blocks, config=LIVE_ENDPOINTING.with_pause(0.2))) == 2
    assert len(collect_utterances(blocks, config=replace(LIVE_ENDPOINTING, min_speech_samples=1))) == 2


def test_gain_ignores_a_click_and_does_not_change_loud_audio():
    loud = make_tone(2)
    assert np.array_equal(normalize_gain(loud), loud)
    quiet = loud / 100
    quiet[0] = 1
    amplified = normalize_gain(quiet)
    assert amplified[1:].std() == pytest.approx(GainConfig().target_rms, rel=0.05)
    assert amplified.max() == 1


@pytest.mark.parametrize("sample_rate", [8000, 16_000, 44_100])
def test_resampling_preserves_the_signal_across_blocks(sample_rate):
    converter = PcmConverter(sample_rate)
    blocks = np.array_split((make_tone(1, sample_rate) * 32768).astype(np.int16), 7)
    output = concatenate_audio(*map(converter.convert_samples, blocks), converter.flush())
    assert (output.dtype, len(output)) == (np.float32, RATE)
    assert np.allclose(output[200:-200], make_tone(1)[200:-200], atol=1e-3)


@pytest.mark.parametrize("polarity", [1, -1])
def test_downmixing_does_not_cancel_an_inverted_channel(polarity):
    tone = make_tone(1)
    assert np.allclose(PcmConverter(RATE).convert_samples(np.stack([tone, polarity * tone], axis=1)), tone)


@pytest.mark.parametrize("sample_rate", [3999, 384_001])
def test_an_unsupported_sample_rate_is_rejected(sample_rate):
    with pytest.raises(MediaError, match=f"from 4000 to 384000 Hz, not {sample_rate}"):
        PcmConverter(sample_rate)


def test_the_vad_does_not_clip_an_onset_after_silence():
    vad, inputs = VoiceActivityDetector(), []
    session = vad._session
    vad._session = SimpleNamespace(run=lambda names, feed: inputs.append(feed) or session.run(names, feed))
    vad(concatenate_audio(make_silence(32 * BLOCK_SAMPLES / RATE), make_tone(0.2)))
    assert 0.25 < np.abs(inputs[0]["input"]).max() < 1


def test_vad_output_does_not_depend_on_block_size():
    audio, vad = make_speech([(20, 20), (40, 10)]), VoiceActivityDetector()
    expected = VoiceActivityDetector()(audio)
    assert len(expected) == 90
    blocks = split_randomly(audio, np.random.default_rng(0))
    assert [probability for block in blocks for probability in vad(block)] == pytest.approx(
        expected, abs=1e-5
    )
