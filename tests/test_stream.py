"""Streams: recognition on the real models, and the interface on the fake backend."""

import re
import subprocess
import tracemalloc
from difflib import get_close_matches

import numpy as np
import pytest

from fakes import encode_tones
from screenasr import ScreenASRError
from screenasr.errors import MediaError
from screenasr.media.recording import Recording
from screenasr.pipeline.stream_state import decode_streams
from support import (
    PLAIN,
    RATE,
    STORY,
    assert_transcript,
    concatenate_audio,
    join_text,
    make_noise,
    make_silence,
    require_program,
    resample_audio,
    split_words,
    synthesize_french,
    synthesize_speech,
    transcribe_audio,
)

PHRASES = [
    "open the folder", "click on the button", "now save the file", "wait a moment", "there it is",
    "scroll down a little", "close this window", "copy that line", "paste it here", "run it again",
]  # fmt: skip
SHORT_STORY = STORY[: STORY.index(" beside")]  # It still exceeds the longest live utterance.
FRENCH = (
    "Bonjour à tous. Aujourd'hui nous allons parler de la cuisine française et de son histoire. "
    "Je vous remercie d'être venus si nombreux ce matin."
)


def transcribe_live(captioner, audio, block_seconds=100, sample_rate=RATE):
    """The final words of a live stream. It decodes no partials, which would cost more than the finals."""
    stream, size = captioner.stream(sample_rate=sample_rate), round(block_seconds * sample_rate)
    stream.partial_interval = None
    blocks = np.split(audio, range(size, len(audio), size))
    captions = [caption for block in blocks for caption in stream.push_audio(block)] + stream.close()
    return [word for caption in captions for word in caption.words]


def test_quiet_phrases_between_long_pauses_are_transcribed(captioner):
    phrases = [
        part
        for index, text in enumerate(PHRASES)
        for part in (make_silence(3 + index % 4), synthesize_speech(text) * 0.1)
    ]
    audio = concatenate_audio(
        synthesize_speech(PLAIN), *phrases, make_silence(3), synthesize_speech(SHORT_STORY)
    )
    words = transcribe_audio(captioner, audio + make_noise(len(audio) / RATE, 0.0005))
    assert_transcript(captioner, words, PLAIN, *PHRASES, SHORT_STORY)


def test_leading_digital_silence_never_empties_an_utterance(tdt):
    for seconds in np.arange(21) / 10:
        audio = concatenate_audio(make_silence(seconds), synthesize_speech("Open the folder."))
        words = transcribe_audio(tdt, audio)
        assert split_words(join_text(words)) == ["Open", "the", "folder"]
        assert abs(words[0].start - seconds) < 0.25


@pytest.mark.parametrize("decibels", [-45, -60])
def test_quiet_speech_is_transcribed_despite_a_click(captioner, decibels):
    audio = synthesize_speech(PLAIN) * 10 ** (decibels / 20) / synthesize_speech(PLAIN).std()
    audio[RATE] = 1
    assert_transcript(captioner, transcribe_audio(captioner, audio), PLAIN)


def test_one_short_word_is_transcribed_and_a_chime_is_not(captioner):
    silence = make_silence(1)
    audio = concatenate_audio(silence, synthesize_speech("No.", "john"), silence)
    assert_transcript(captioner, transcribe_audio(captioner, audio), "No.")
    times = np.arange(int(0.3 * RATE)) / RATE
    chime = (np.sin(2 * np.pi * 880 * times) + np.sin(2 * np.pi * 1320 * times)) * 0.3 * np.exp(-8 * times)
    assert transcribe_audio(captioner, concatenate_audio(silence, chime.astype(np.float32), silence)) == []


def test_a_short_word_after_digital_silence_is_neither_dropped_nor_extended(tdt):
    for text, voice, pace in (("Yes.", "ljspeech", 1.1), ("Now.", "ljspeech", 1.4)):
        speech = synthesize_speech(text, voice, pace)
        audio = concatenate_audio(make_silence(1), speech, make_silence(0.5))
        assert_transcript(tdt, transcribe_audio(tdt, audio), text)


@pytest.mark.parametrize("text", ["Okay.", "Right."])
def test_a_lone_word_after_a_pause_is_transcribed(tdt, text):
    speech = synthesize_speech(text, pace=1.2) * 0.3
    audio = concatenate_audio(synthesize_speech("Open that file."), make_silence(2), speech, make_silence(1))
    words = transcribe_audio(tdt, audio + make_noise(len(audio) / RATE, 0.001))
    assert_transcript(tdt, words, "Open that file.", text)


def test_repeated_digits_keep_their_count(tdt):
    text = "The answer was nine six six four four four."
    assert_transcript(tdt, transcribe_audio(tdt, synthesize_speech(text)), text[:-1])


def test_a_sentence_in_another_language_is_not_garbled(tdt, tmp_path):
    german = "Wir haben gestern lange über diese Frage gesprochen."
    require_program("espeak-ng")
    subprocess.run(["espeak-ng", "-v", "de", "-s", "135", "-w", tmp_path / "de.wav", german], check=True)
    audio = concatenate_audio(
        synthesize_speech(PLAIN),
        Recording(tmp_path / "de.wav").read_audio(),
        synthesize_speech("Thank you very much."),
    )
    assert split_words(join_text(transcribe_audio(tdt, audio))) == split_words(
        f"{PLAIN} {german} Thank you very much."
    )


@pytest.mark.parametrize("prefix_length", range(6))
def test_no_word_is_lost_or_repeated_at_a_segment_boundary(captioner, prefix_length):
    prefix = " ".join(["and", "so", "then", "after", "that"][:prefix_length])
    text = f"{prefix} {STORY}"
    assert_transcript(captioner, transcribe_live(captioner, synthesize_speech(text)), text)


@pytest.mark.parametrize("transcribe", [transcribe_audio, transcribe_live])
def test_counting_across_segment_boundaries(ctc, transcribe):
    units = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    teens = [
        "ten", "eleven", "twelve", "thirteen", "fourteen",
        "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
    ]  # fmt: skip
    tens = [f"{ten} {unit}" for ten in ("twenty", "thirty", "forty", "fifty") for unit in ["", *units]]
    reference = " ".join([*units, *teens, *tens, "sixty"]).split()
    audio = concatenate_audio(
        *(synthesize_speech(" ".join(reference[start : start + 12])) for start in range(0, 96, 12))
    )
    hypothesis = join_text(transcribe(ctc, audio))
    assert hypothesis.islower()
    # CTC spells numbers out in subword tokens, so one may be misspelled ("nineen").
    assert [get_close_matches(word, reference, 1, 0.8)[0] for word in split_words(hypothesis)] == reference


def collect_captions(captioner, audio, block_seconds):
    """Asserts that finals keep up with the audio, and that no caption overlaps an earlier final."""
    stream, captions, last_final_end = captioner.stream(), [], 0
    for block in np.array_split(audio, round(len(audio) / RATE / block_seconds)):
        captions += stream.push_audio(block)
        assert stream.time - stream.finalized_time < 10
    captions += stream.close()
    for caption in captions:
        assert caption.start >= last_final_end - 0.1
        last_final_end = caption.end if caption.final else last_final_end
    return [[caption for caption in captions if caption.final == final] for final in (True, False)]


def test_continuous_speech_gives_finals_every_few_seconds_and_partials_between(fake_captioner):
    finals, partials = collect_captions(fake_captioner, encode_tones(f"{STORY} {STORY}"), 0.4)
    assert join_text(finals) == f"{STORY} {STORY}"
    assert len(partials) > 80
    assert any(0 < caption.stable < len(caption.words) for caption in partials)


def test_finals_do_not_depend_on_partials_block_size_or_other_streams(tdt):
    audio = concatenate_audio(
        synthesize_speech("Open the folder."), make_silence(0.8), synthesize_speech(SHORT_STORY)
    )
    finals, partials = collect_captions(tdt, audio, 1.0)
    assert_transcript(tdt, finals, "Open the folder.", SHORT_STORY)
    assert len(partials) > len(audio) / RATE / 2
    assert any(0 < caption.stable < len(caption.words) for caption in partials)
    streams = [tdt.stream(), tdt.stream()]
    streams[1].set_terms(["Waiting Room"])
    for stream, speech in zip(streams, (audio, synthesize_speech(PLAIN, "john")), strict=True):
        stream.queue_audio(speech)
        stream.queue_flush()
    assert decode_streams(streams)[0] == finals


def test_the_last_word_needs_no_trailing_silence(captioner):
    audio = synthesize_speech(PLAIN)
    audio = audio[: np.flatnonzero(np.abs(audio) > 0.01)[-1]]
    assert split_words(join_text(transcribe_live(captioner, audio, 0.5)))[-1] == "market"


def test_flush_finalizes_and_keeps_the_stream_open(fake_captioner):
    stream = fake_captioner.stream()
    assert stream.flush() == []
    for _ in range(2):
        assert not any(caption.final for caption in stream.push_audio(encode_tones(PLAIN)))
        assert [(caption.text, caption.final) for caption in stream.flush()] == [(PLAIN, True)]
    assert stream.close() == []
    with pytest.raises(ScreenASRError, match="the stream is closed"):
        stream.push_audio(make_silence(1))


def test_long_noise_causes_no_time_drift_or_memory_growth(tdt):
    stream, noise = tdt.stream(), make_noise(10)
    first = stream.push_audio(concatenate_audio(synthesize_speech(PLAIN), noise))[0]
    tracemalloc.start()
    try:
        assert not [caption for _ in range(60) for caption in stream.push_audio(noise)]
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert retained_bytes < 2e6
    offset = stream.time
    second = stream.push_audio(concatenate_audio(synthesize_speech(PLAIN), noise))[0]
    assert abs(second.start - offset - first.start) < 0.2


def test_word_times_do_not_depend_on_the_sample_rate(tdt):
    audio = concatenate_audio(make_silence(2), synthesize_speech(PLAIN))
    expected = transcribe_audio(tdt, audio)
    for sample_rate in (8000, 44_100, 48_000):
        words = transcribe_live(tdt, resample_audio(audio, sample_rate), 1.0, sample_rate)
        assert_transcript(tdt, words, PLAIN)
        assert np.allclose([word.start for word in words], [word.start for word in expected], atol=0.17)


def test_a_wrongly_declared_format_gets_one_hint(tdt, caplog):
    speech = synthesize_speech(PLAIN)
    for audio, actual_format in (
        (resample_audio(speech, 48_000), "at 48000 Hz"),
        (speech.view("<i2"), "as f32le at 16000 Hz"),
    ):
        stream = tdt.stream(live=False)
        stream.push_audio(audio)
        stream.close()
        assert f"declared, at 16000 Hz, but is speech when read {actual_format};" in stream.format_hint
        assert caplog.messages.count(stream.format_hint) == 1


def test_noise_and_confident_speech_get_no_format_hint(tdt):
    for audio in (make_noise(15, 0.1), synthesize_speech("Open the folder.")):
        stream = tdt.stream(live=False)
        stream.push_audio(audio)
        stream.close()
        assert stream.format_hint is None


SHAPE_ERROR = "audio must have the shape (samples,) or (samples, channels), with 1 to 64 channels, not "
DTYPE_ERROR = "audio must be float or int16 samples, not "
RANGE_ERROR = (
    "audio samples must be finite, with a full scale of 1.0; the peak is {}. "
    "Check that the encoding is float32 and not int16"
)


@pytest.mark.parametrize(
    ("invalid_audio", "message"),
    [
        (np.append(np.zeros(1000), np.nan), RANGE_ERROR.format("nan")),
        (np.append(np.zeros(1000), -np.inf), RANGE_ERROR.format("inf")),
        (np.full((1000, 2), 2.0**31), RANGE_ERROR.format("2.14748e+09")),
        (np.zeros(1000, np.int64), DTYPE_ERROR + "int64"),
        (np.zeros(1000, np.complex64), DTYPE_ERROR + "complex64"),
        (b"\x01\x02" * 1000, DTYPE_ERROR + "bytes"),
        (np.zeros((2, 1000)), SHAPE_ERROR + "(2, 1000)"),
        (np.zeros((1000, 0)), SHAPE_ERROR + "(1000, 0)"),
        (np.zeros((1000, 2, 1)), SHAPE_ERROR + "(1000, 2, 1)"),
        (0.5, SHAPE_ERROR + "()"),
    ],
    ids=["nan", "inf", "unscaled", "int64", "complex", "bytes", "transposed", "no-channels", "3d", "scalar"],
)
def test_invalid_audio_names_its_cause_and_leaves_the_stream_intact(fake_captioner, invalid_audio, message):
    stream = fake_captioner.stream(live=False)
    first_half, second_half = np.array_split(encode_tones(PLAIN), 2)
    stream.push_audio(first_half)
    with pytest.raises(MediaError, match=f"^{re.escape(message)}$"):
        stream.push_audio(invalid_audio)
    assert stream.time == len(first_half) / RATE
    assert join_text(stream.push_audio(second_half) + stream.close()) == PLAIN


def test_french_stays_french_in_finals_and_partials(tdt, tmp_path):
    stream, captions = tdt.stream(), []
    for text in (FRENCH, "Oui.", "C'est ça.", "Merci."):
        audio = concatenate_audio(synthesize_french(text, tmp_path), make_silence(1))
        for block in np.array_split(audio, 8 if text == FRENCH else 4):
            captions += stream.push_audio(block)
    final_text = join_text(caption for caption in captions if caption.final)
    expected = {"Bonjour", "nous", "parler", "cuisine", "histoire", "ça"}
    assert expected <= set(split_words(final_text)), final_text
    assert not re.findall(r"\b(?:the|and|we|you)\b", join_text(captions[3:]), re.IGNORECASE)


def test_short_utterances_and_partials_stay_in_the_detected_language(tdt):
    stream, texts = tdt.stream(), []
    for phrase in [PLAIN, "Da.", "Nyet.", "Yeah.", "Okay.", "Ah, so.", "Dobro."]:
        for block in np.array_split(concatenate_audio(synthesize_speech(phrase, "john"), make_silence(1)), 4):
            texts += [caption.text for caption in stream.push_audio(block)]
    assert len(texts) > 7
    assert all(text.isascii() for text in texts)


def test_an_explicit_language_sets_the_script(tdt):
    text = join_text(transcribe_audio(tdt, synthesize_speech("Da, spasibo."), language="ru"))
    assert re.fullmatch("[А-яЁё]+", "".join(filter(str.isalpha, text)))


def test_an_unsupported_language_is_rejected(tdt, ctc):
    for captioner, language in ((tdt, "zh"), (ctc, "fr")):
        with pytest.raises(ScreenASRError, match=f"does not know the language '{language}'"):
            captioner.stream(language=language)
