import math
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import openai
import pytest
import srt
import webvtt

from fakes import encode_tones
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.example import write_recording
from screenasr.bench.synthetic.voices import encode_wav
from screenasr.server.compatible.options import select_language
from serving import (
    TOKEN,
    connect_raw_client,
    create_openai_client,
    join_finals,
    run_token_server,
    wait_until,
)
from support import (
    JARGON,
    PLAIN,
    STORY,
    concatenate_audio,
    encode_pcm,
    make_silence,
    split_words,
    synthesize_speech,
)


def transcribe_upload(server, data=None, key="any", **options):
    file = ("a.wav", encode_wav(encode_tones(PLAIN)) if data is None else data)
    return create_openai_client(server, key).audio.transcriptions.create(
        file=file, **{"model": "whisper-1", **options}
    )


def test_every_response_format(fake_server):
    assert transcribe_upload(fake_server).text == PLAIN
    assert transcribe_upload(fake_server, response_format="text") == f"{PLAIN}\n"
    cues = srt.parse(transcribe_upload(fake_server, response_format="srt"))
    assert " ".join(cue.content for cue in cues).split() == PLAIN.split()
    assert (
        webvtt.from_string(transcribe_upload(fake_server, response_format="vtt"))[0].text.split()
        == PLAIN.split()
    )
    verbose = transcribe_upload(
        fake_server, response_format="verbose_json", timestamp_granularities=["word", "segment"]
    )
    type(verbose).model_validate(verbose.model_dump())
    assert verbose.language == "english"
    assert "".join(segment.text for segment in verbose.segments).strip() == PLAIN
    assert [word.word for word in verbose.words] == split_words(PLAIN)
    assert 0 <= verbose.words[0].start < verbose.words[-1].end <= verbose.duration
    assert "whisper-1" in [model.id for model in create_openai_client(fake_server).models.list()]


def test_streamed_deltas_concatenate_to_the_text(fake_server):
    *deltas, done = transcribe_upload(
        fake_server,
        encode_wav(concatenate_audio(encode_tones(PLAIN), make_silence(3), encode_tones(PLAIN))),
        stream=True,
    )
    assert (done.type, len(deltas)) == ("transcript.text.done", 2)
    assert "".join(event.delta for event in deltas) == done.text


@pytest.mark.parametrize(
    "options",
    [{"prompt": "A talk about testing with Taiko."}, {"prompt": "Keras, Taiko"}, {"keywords": ["Taiko"]}],
)
def test_prompts_and_keywords_become_terms(fake_server, options):
    data = encode_wav(encode_tones("The tests run in Tyco|Taiko every night."))
    assert transcribe_upload(fake_server, data).text == "The tests run in Tyco every night."
    assert transcribe_upload(fake_server, data, **options).text == "The tests run in Taiko every night."


@pytest.mark.parametrize("options", [{"temperature": 0.8}, {"languages": ["zh", "en-GB", "en"]}])
def test_temperature_and_language_hints_are_accepted(fake_server, options):
    transcription = transcribe_upload(fake_server, **options)
    assert (transcription.text, [language.code for language in transcription.languages]) == (PLAIN, ["en"])


def test_silence_has_no_language(fake_server):
    assert transcribe_upload(fake_server, encode_wav(make_silence(1))).languages == []


@pytest.mark.parametrize(("hints", "expected"), [([], None), (["de-AT", "zh"], "de"), (["de", "fr"], None)])
def test_several_supported_hints_leave_the_language_to_detection(hints, expected):
    service = Mock(**{"captioner.backend.vocabulary.languages": ["de", "en", "fr"]})
    assert select_language(hints, service) == expected


@pytest.mark.parametrize("stream", [False, True])
def test_logprobs_are_the_words_confidences(fake_server, stream):
    response = transcribe_upload(
        fake_server, encode_wav(encode_tones("Run Tyco|Taiko now.")), include=["logprobs"], stream=stream
    )
    for result in response if stream else [response]:
        assert [(entry.token, round(math.exp(entry.logprob), 2)) for entry in result.logprobs] == [
            ("Run", 0.99),
            (" Tyco", 0.4),
            (" now.", 0.99),
        ]
    assert (result.text, result.languages[0].code) == ("Run Tyco now.", "en")


def test_a_videos_screen_is_read(server, tmp_path):
    write_recording(tmp_path / "talk.mp4", [(draw_slide("Optuna", []), synthesize_speech(JARGON))])
    assert "Optuna" in transcribe_upload(server, (tmp_path / "talk.mp4").read_bytes()).text


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"response_format": "diarized_json"}, "response_format"),
        ({"include": ["logprobs"], "response_format": "srt"}, "include"),
        ({"known_speaker_names": ["agent"]}, "known_speaker_names"),
        ({"temperature": 1.5}, "temperature"),
        ({"language": "zh"}, "language"),
        ({"languages": ["zh", "ja"]}, "language"),
        ({"model": "gpt-4o-transcribe-diarize"}, "model"),
        ({"chunking_strategy": {"type": "server_vad", "threshold": 0.9}}, "chunking_strategy"),
        ({"data": b"not audio"}, "file"),
        ({"data": b""}, "file"),
    ],
)
def test_an_unsupported_option_is_rejected_by_name(fake_server, options, name):
    with pytest.raises(openai.BadRequestError) as rejection:
        transcribe_upload(fake_server, **options)
    assert rejection.value.param == name
    assert name in rejection.value.body["message"]


def test_a_playlist_opens_no_file_and_no_url(fake_server, tmp_path):
    (tmp_path / "private.wav").write_bytes(encode_wav(encode_tones(PLAIN)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for target in (tmp_path / "private.wav", f"http://127.0.0.1:{listener.getsockname()[1]}/a.wav"):
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:4,\n{target}\n#EXT-X-ENDLIST\n"
            for playlist in (hls, f"ffconcat version 1.0\nfile '{target}'\n"):
                with pytest.raises(openai.BadRequestError, match="cannot be read as audio"):
                    transcribe_upload(fake_server, playlist.encode(), timeout=30)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):  # No connection is pending.
            listener.accept()


def test_uploads_need_the_token_are_size_limited_and_leave_no_files(fake_captioner, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with run_token_server(fake_captioner, max_upload_mb=3) as server:
        with pytest.raises(openai.AuthenticationError):
            transcribe_upload(server)
        with pytest.raises(openai.APIStatusError, match="at most 3 MB"):
            transcribe_upload(server, bytes(3_100_000), TOKEN)
        with pytest.raises(openai.PermissionDeniedError):
            transcribe_upload(server, key=TOKEN, extra_headers={"Origin": "https://example.com"})
        audio = concatenate_audio(encode_tones(PLAIN), make_silence(60))
        assert transcribe_upload(server, encode_wav(audio), TOKEN).text == PLAIN
        assert server.service.upload_count == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_long_upload_blocks_no_other_request_and_stops_on_disconnect(fake_server, monkeypatch):
    backend, batches = fake_server.service.captioner.backend, []
    decode_batch = backend.decode_batch
    monkeypatch.setattr(
        backend, "decode_batch", lambda requests: batches.append(time.sleep(0.5)) or decode_batch(requests)
    )
    audio = concatenate_audio(*[encode_tones(STORY), make_silence(1)] * 100)  # 40 blocks of one minute.
    with transcribe_upload(fake_server, encode_wav(audio), stream=True) as long_upload:
        next(long_upload)
        with ThreadPoolExecutor() as executor, connect_raw_client(fake_server.url, {}) as client:
            short_upload = executor.submit(transcribe_upload, fake_server)
            client.send(encode_pcm(encode_tones(PLAIN)))
            assert join_finals(client.close_stream()) == short_upload.result().text == PLAIN
        wait_until(lambda: fake_server.service.upload_count == 1)
    wait_until(lambda: fake_server.service.upload_count == 0)
    assert len(batches) < 40
