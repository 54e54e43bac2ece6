"""The streaming core, on the fake backend."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fakes import WORD_SECONDS, encode_tones
from screenasr.bench.synthetic.drawing import draw_slide
from support import STORY, concatenate_audio, join_text, make_silence, transcribe_audio

SENTENCE = "The tests run in Tyco|Taiko every night."


@pytest.mark.parametrize("block_seconds", [None, 0.3])
def test_words_keep_their_text_and_times(fake_captioner, block_seconds):
    audio = concatenate_audio(make_silence(2), encode_tones("Good morning, Zoë."))
    words = transcribe_audio(fake_captioner, audio, block=block_seconds)
    assert join_text(words) == "Good morning, Zoë."
    assert np.allclose([word.start for word in words], 2 + WORD_SECONDS * np.arange(3), atol=0.1)


@settings(max_examples=15)
@given(st.integers(0, 12), st.sampled_from([None, 0.5, 1.7, 100.0]))
def test_continuous_speech_is_emitted_once_across_segment_boundaries(fake_captioner, offset, block_seconds):
    text = " ".join((STORY.split() * 2)[offset:])
    assert join_text(transcribe_audio(fake_captioner, encode_tones(text), block=block_seconds)) == text


@pytest.mark.parametrize(
    ("context", "source"),
    [
        ({"terms": ["Taiko"]}, "terms"),
        ({"screen": "Browser tests with Taiko"}, "ocr"),
        ({"screen": draw_slide("Tooling", ["Browser tests with Taiko"])}, "ocr"),
    ],
)
def test_context_replaces_one_word(fake_captioner, context, source):
    audio = encode_tones(SENTENCE)
    assert join_text(transcribe_audio(fake_captioner, audio)) == "The tests run in Tyco every night."
    words = transcribe_audio(fake_captioner, audio, **context)
    assert join_text(words) == "The tests run in Taiko every night."
    assert words[4].source == source


def test_a_banned_word_is_not_taken_from_the_screen(fake_captioner):
    stream = fake_captioner.stream(live=False)
    stream.ban_terms(["taiko"])
    stream.push_text("Browser tests with Taiko")
    stream.push_audio(encode_tones(SENTENCE))
    assert stream.close()[0].text == "The tests run in Tyco every night."


def test_a_second_stream_resumes_with_no_word_lost_or_repeated(fake_captioner):
    audio, first = encode_tones(STORY), fake_captioner.stream()
    finals = [caption for caption in first.push_audio(audio[: 12 * 16_000]) if caption.final]
    last = finals[-1]
    second = fake_captioner.stream(start=last.audio_offset, resume_from=last.offset, last_word=last.words[-1])
    captions = second.push_audio(audio[round(last.audio_offset * 16_000) :]) + second.close()
    assert join_text(finals + [caption for caption in captions if caption.final]) == STORY
