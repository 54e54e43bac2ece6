"""The Python and JavaScript SDKs, and the examples."""

import asyncio
import io
import runpy
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fakes import encode_tones
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.voices import write_wav
from screenasr.server.runner import run_embedded_server
from screenasr.server.settings import Settings
from screenasr_client import AsyncClient, Client, ClientError, Final, Term
from screenasr_client.frames import FrameEncoder
from screenasr_client.protocol import Start
from screenasr_client.replay_buffer import ReplayBuffer
from serving import (
    PLAIN_TONES,
    TERM_SENTENCE,
    TERM_TONES,
    TcpProxy,
    get_port,
    join_finals,
    wait_until,
)
from support import (
    PLAIN,
    RATE,
    STORY,
    assert_transcript,
    concatenate_audio,
    encode_pcm,
    make_silence,
    split_words,
    synthesize_speech,
)

pytest_plugins = ["javascript"]

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples"


def transcribe_with_disconnections(create_client, url, audio, seed, wait_before_drop, **options):
    """Sends `audio` in 8 blocks of random length, and drops the connection after each."""
    rng = np.random.default_rng(seed)
    with closing(TcpProxy(url)) as proxy, create_client(proxy.url, **options) as client:
        client.add_terms(["Traefik"])
        sent_seconds = 0
        for block in np.split(audio, np.sort(rng.integers(0, len(audio), 7))):
            client.send_audio(encode_pcm(block))
            sent_seconds += len(block) / RATE
            wait_until(lambda: proxy.is_connected)
            wait_before_drop(sent_seconds)
            proxy.drop_connections()
    assert proxy.connections > 8
    return [event for event in client if isinstance(event, Final)]


def create_long_audio(synthesize, last_sentence):
    story = synthesize(STORY)
    return concatenate_audio(
        synthesize(PLAIN), make_silence(1), story, story, make_silence(0.7), synthesize(last_sentence)
    )


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """Runs a script as `__main__`, in this process so that it imports and loads nothing again."""

    def run_script(filename, audio, *arguments, captioner=None):
        write_wav(tmp_path / "talk.wav", audio)
        monkeypatch.setattr(sys, "argv", [filename, str(tmp_path / "talk.wav"), *arguments])
        monkeypatch.setattr("screenasr.Captioner", lambda: captioner)
        runpy.run_path(str(EXAMPLE_DIRECTORY / filename), run_name="__main__")
        return capsys.readouterr().out

    return run_script


def test_async_client_yields_typed_events_including_the_last_word(fake_server):
    async def collect_events():
        async with AsyncClient(fake_server.url) as client:
            rejections = await client.set_terms([Term(text="Traefik"), "🎉"])
            assert [rejection.term for rejection in rejections] == ["🎉"]
            await client.send_audio(encode_pcm(np.trim_zeros(encode_tones(TERM_TONES), "b")))
        return [event async for event in client]

    (final,) = [event for event in asyncio.run(collect_events()) if isinstance(event, Final)]
    assert final.text == TERM_SENTENCE
    assert final.words[2].source == "terms"


def test_frames_are_sent_only_on_change(create_client, fake_server):
    with create_client(fake_server.url) as client:
        titles = ("Hello", "Hello", "Traefik", "Traefik")
        was_sent = [client.send_frame(draw_slide(title, [])) for title in titles]
        client.send_audio(encode_pcm(encode_tones(TERM_TONES)))
    assert was_sent == [True, False, True, False]
    assert join_finals(client) == TERM_SENTENCE


def test_terms_bans_and_frame_captions_are_restored_after_a_reconnection(create_client, fake_server):
    with closing(TcpProxy(fake_server.url)) as proxy, create_client(proxy.url, terms=["🎉"]) as client:
        assert [rejection.term for rejection in client.add_terms(["Istio", " "])] == [" "]
        client.send_screen_text("Traefik")
        client.send_frame_caption("A slide about Optuna.")
        client.ban_terms(["traefik"])
        proxy.drop_connections()
        for text in (TERM_TONES, "We run Optoona|Optuna every night.", "We run Isteo|Istio every night."):
            client.send_audio(encode_pcm(concatenate_audio(encode_tones(text), make_silence(1))))
    words = [word for event in client if isinstance(event, Final) for word in event.words]
    assert {word.text: word.source for word in words if word.source} == {
        "Optuna": "caption",
        "Istio": "terms",
    }


def test_an_ignored_region_is_blanked_before_encoding():
    encoder = FrameEncoder(ignored_regions=[(0, 160, 1280, 560)])
    image = Image.open(io.BytesIO(encoder.encode_frame(draw_slide("Talk", ["a private message"]))))
    assert np.ptp(np.asarray(image)[176:]) < 3
    assert encoder.encode_frame(draw_slide("Talk", ["another private message"])) is None


def test_disconnections_lose_and_repeat_no_word(create_client, fake_server):
    audio = create_long_audio(encode_tones, TERM_TONES)
    # The delay is arbitrary, so a connection may be dropped with messages in flight.
    finals = transcribe_with_disconnections(
        create_client, fake_server.url, audio, 2, lambda _: time.sleep(0.1)
    )
    assert join_finals(finals) == f"{PLAIN} {STORY} {STORY} {TERM_SENTENCE}"


def test_disconnections_lose_and_repeat_no_word_of_speech(create_client, server, tdt):
    def wait_for_recognition(media_time):
        wait_until(
            lambda: any(
                session.received_time > media_time - 0.01 and session.queued_seconds < 0.01
                for session in list(server.service._sessions)
            ),
            timeout_seconds=120,
        )

    audio, seed = create_long_audio(synthesize_speech, TERM_SENTENCE), int(create_client is not Client)
    finals = transcribe_with_disconnections(
        create_client, server.url, audio, seed, wait_for_recognition, partials=False
    )
    words = [word for final in finals for word in final.words]
    # `assert_transcript` expects no capital letter inside a phrase, so the term is compared separately.
    assert_transcript(tdt, words[:-4], PLAIN, STORY, STORY, "We put")
    assert split_words(join_finals(finals))[-4:] == ["Traefik", "at", "the", "edge"]


def test_media_time_continues_on_another_server(create_client, fake_server, fake_captioner):
    first_audio, second_audio = concatenate_audio(PLAIN_TONES, make_silence(5)), encode_tones(TERM_TONES)
    with (
        run_embedded_server(fake_captioner, Settings(port=0)) as second_server,
        closing(TcpProxy(fake_server.url)) as proxy,
        create_client(proxy.url) as client,
    ):
        client.set_terms(["Traefik"])
        client.send_audio(encode_pcm(first_audio))
        client.flush()
        client.send_audio(encode_pcm(second_audio[:RATE]))
        proxy.port = get_port(second_server.url)
        proxy.drop_connections()
        client.send_audio(encode_pcm(second_audio[RATE:]))
    finals = [event for event in client if isinstance(event, Final)]
    assert split_words(join_finals(finals)) == split_words(f"{PLAIN} {TERM_SENTENCE}")
    assert abs(finals[-1].start - len(first_audio) / RATE) < 0.25


def test_errors_are_raised_with_their_code(create_client, fake_server):
    with pytest.raises(ClientError) as error, create_client(fake_server.url, language="zh"):
        pass
    assert error.value.code == "unsupported_language"
    proxy = TcpProxy(fake_server.url)
    with (
        pytest.raises(ClientError, match="cannot connect"),
        create_client(proxy.url, reconnect_for=0.3) as client,
    ):
        wait_until(lambda: proxy.connections)
        proxy.close()
        client.flush()


@given(st.lists(st.integers(1, 40_000) | st.floats(0, 1), max_size=40), st.integers(1, 3))
def test_replayed_audio_begins_exactly_at_the_start_time(steps, channels):
    buffer, sent_audio = ReplayBuffer(Start(sample_rate=8000, channels=channels)), b""
    for step in steps:
        if isinstance(step, int):
            buffer.add_message(block := np.random.default_rng(step).bytes(step))
            sent_audio += block
        else:
            buffer.acknowledge_audio(step * buffer.time, step * buffer.time / 2)
    start_message = buffer.build_handshake()[0]
    expected_audio = sent_audio[round(start_message.start * 8000) * 2 * channels :]
    assert b"".join(buffer.get_replay_messages()) == expected_audio
    assert start_message.start <= start_message.resume_from / 2


def test_the_sdk_imports_no_server_dependency():
    program = "import sys, screenasr_client; print({'torch', 'numpy', 'screenasr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.slow
def test_the_javascript_example_runs_and_type_checks(fake_server, node_project, tmp_path):
    (tmp_path / "talk.pcm").write_bytes(encode_pcm(encode_tones(PLAIN)))
    example = shutil.copy(EXAMPLE_DIRECTORY / "sdk_node.mjs", node_project)
    command = ["node", example, tmp_path / "talk.pcm", fake_server.url]
    assert PLAIN in subprocess.check_output(command, text=True, timeout=60)
    options = ["--noEmit", "--strict", "--checkJs", "--module", "nodenext", "--types", "node"]
    subprocess.run(["npx", "tsc", *options, example], cwd=node_project, check=True)


@pytest.mark.parametrize("filename", ["sdk_sync.py", "sdk_async.py"])
def test_sdk_examples_run(fake_server, run_example, filename):
    text = "The weather is fine."
    assert text in run_example(filename, encode_tones(text), fake_server.url)


@pytest.mark.parametrize("filename", ["caption_file.py", "push_stream.py"])
def test_library_examples_run(tdt, run_example, filename):
    assert "weather is fine" in run_example(filename, synthesize_speech(PLAIN), captioner=tdt)


def test_the_resume_example_prints_each_word_once(tdt, run_example):
    sentence = concatenate_audio(synthesize_speech(PLAIN), make_silence(1))
    output = run_example("resume_stream.py", np.tile(sentence, 3), captioner=tdt)
    labels, texts = zip(*(line.split(": ", 1) for line in output.splitlines()), strict=True)
    assert set(labels) == {"first", "second"}
    assert split_words(" ".join(texts)) == 3 * split_words(PLAIN)
