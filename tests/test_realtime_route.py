"""OpenAI's realtime transcription socket, through OpenAI's SDK."""

import base64
import json
from contextlib import contextmanager

import pytest
from websockets import InvalidStatus
from websockets.sync.client import connect

from fakes import encode_tones
from serving import PLAIN_TONES, TOKEN, create_openai_client, encode_g711, run_token_server, wait_until
from support import (
    PLAIN,
    STORY,
    concatenate_audio,
    encode_pcm,
    make_silence,
    resample_audio,
    split_words,
    synthesize_speech,
)

COMPLETED = "conversation.item.input_audio_transcription.completed"
DELTA = "conversation.item.input_audio_transcription.delta"


def receive_until(connection, event_type):
    events = []
    while not events or events[-1].type != event_type:
        events.append(event := connection.parse_event(connection._connection.recv(60)))
        type(event).model_validate(event.model_dump())  # The SDK does not validate events.
    return events


def update_session(connection, include=None, **audio_input):
    connection.session.update(
        session={"type": "transcription", "audio": {"input": audio_input}, "include": include}
    )
    return receive_until(connection, "session.updated")[-1].session.audio.input


def append_audio(connection, *parts):
    pcm = encode_pcm(resample_audio(concatenate_audio(*parts), 24_000))
    connection.input_audio_buffer.append(audio=base64.b64encode(pcm).decode())


def commit_audio(connection, *parts):
    append_audio(connection, *parts)
    connection.input_audio_buffer.commit()
    return receive_until(connection, COMPLETED)


@contextmanager
def connect_realtime_client(server, key="any"):
    with create_openai_client(server, key).realtime.connect(
        extra_query={"intent": "transcription"}
    ) as connection:
        assert receive_until(connection, "session.created")[0].session.type == "transcription"
        yield connection


def test_speech_is_transcribed(server):
    with connect_realtime_client(server) as connection:
        append_audio(connection, synthesize_speech(PLAIN), make_silence(1))
        assert split_words(receive_until(connection, COMPLETED)[-1].transcript) == split_words(PLAIN)


def test_server_vad_ends_a_turn_at_each_pause(fake_server):
    with connect_realtime_client(fake_server) as connection:
        append_audio(
            connection, make_silence(1), PLAIN_TONES, make_silence(1), encode_tones(STORY), make_silence(1)
        )
        first, second = (receive_until(connection, COMPLETED) for _ in range(2))
    assert [event.type.removeprefix("input_audio_buffer.") for event in first] == [
        "speech_started", DELTA, "speech_stopped", "committed", COMPLETED,
    ]  # fmt: skip
    assert first[0].audio_start_ms == pytest.approx(1000, abs=250)
    assert (first[-1].transcript, first[-1].languages[0].code) == (PLAIN, "en")
    deltas = [event.delta for event in second if event.type == DELTA]
    assert len(deltas) > 1
    assert "".join(deltas) == second[-1].transcript == STORY
    assert {event.item_id for event in first} == {second[-2].previous_item_id} != {second[-1].item_id}


def test_without_turn_detection_only_a_commit_ends_a_turn(fake_server):
    with connect_realtime_client(fake_server) as connection:
        update_session(connection, ["item.input_audio_transcription.logprobs"], turn_detection=None)
        events = commit_audio(connection, PLAIN_TONES, make_silence(2), PLAIN_TONES)
        assert [event.type for event in events] == [DELTA, DELTA, "input_audio_buffer.committed", COMPLETED]
        assert (
            "".join(entry.token for entry in events[-1].logprobs)
            == events[-1].transcript
            == f"{PLAIN} {PLAIN}"
        )
        assert commit_audio(connection, make_silence(1))[-1].transcript == ""


@pytest.mark.parametrize("turn_detection", [None, {"type": "server_vad"}])
def test_cleared_audio_is_not_transcribed(fake_server, turn_detection):
    with connect_realtime_client(fake_server) as connection:
        update_session(connection, turn_detection=turn_detection)
        append_audio(connection, encode_tones("Good morning."))
        connection.input_audio_buffer.clear()
        events = receive_until(connection, "input_audio_buffer.cleared") + commit_audio(
            connection, PLAIN_TONES
        )
    assert [event.delta for event in events if event.type == DELTA] == [events[-1].transcript] == [PLAIN]


def test_an_update_changes_only_its_own_fields_and_loses_no_audio(fake_server):
    audio = encode_tones("The tests run in Tyco|Taiko every night.")
    with connect_realtime_client(fake_server) as connection:
        update_session(connection, turn_detection=None)
        assert "Tyco" in commit_audio(connection, audio)[-1].transcript
        assert update_session(connection, transcription={"keywords": ["Taiko"]}).turn_detection is None
        append_audio(connection, audio)
        assert update_session(connection, transcription={"language": "en"}).transcription.keywords == [
            "Taiko"
        ]
        assert commit_audio(connection, audio)[-1].transcript == " ".join(
            ["The tests run in Taiko every night."] * 2
        )
    wait_until(lambda: fake_server.service.connection_count == 0)


@pytest.mark.parametrize(("audio_format", "law"), [("pcmu", "mulaw"), ("pcma", "alaw")])
def test_g711_is_decoded(fake_server, tmp_path, audio_format, law):
    data = encode_g711(PLAIN_TONES, tmp_path, law)
    with connect_realtime_client(fake_server) as connection:
        update_session(connection, format={"type": f"audio/{audio_format}"})
        connection.input_audio_buffer.append(audio=base64.b64encode(data).decode())
        connection.input_audio_buffer.commit()
        assert receive_until(connection, COMPLETED)[-1].transcript == PLAIN


@pytest.mark.parametrize(
    ("event", "name"),
    [
        ({"type": "response.create"}, "response.create"),
        ({"type": "response.create", "response": {}}, "response.create"),
        ({"type": "input_audio_buffer.append", "audio": "not base64!"}, "audio"),
        ({"type": "session.update", "session": {"type": "realtime"}}, "type"),
        ({"type": "session.update", "session": {"audio": {"output": {}}}}, "audio.output"),
        (
            {
                "type": "session.update",
                "session": {"audio": {"input": {"transcription": {"language": "zh"}}}},
            },
            "zh",
        ),
    ],
)
def test_an_unsupported_event_is_rejected_by_name_and_the_session_continues(fake_server, event, name):
    with connect_realtime_client(fake_server) as connection:
        connection.send(event | {"event_id": "mine"})
        error = receive_until(connection, "error")[-1].error
        assert (name in error.message, error.event_id) == (True, "mine")
        assert commit_audio(connection, PLAIN_TONES)[-1].transcript == PLAIN


def test_the_key_is_accepted_in_a_header_or_a_subprotocol(fake_captioner):
    with run_token_server(fake_captioner, idle_timeout=1) as server:
        with pytest.raises(InvalidStatus, match="401"), connect_realtime_client(server):
            pass
        with connect_realtime_client(server, TOKEN) as connection:
            assert commit_audio(connection, PLAIN_TONES)[-1].transcript == PLAIN
        subprotocols = ["realtime", f"openai-insecure-api-key.{TOKEN}"]
        with connect(f"{server.url}/v1/realtime", subprotocols=subprotocols) as socket:
            assert (socket.subprotocol, json.loads(socket.recv(30))["type"]) == (
                "realtime",
                "session.created",
            )
            assert json.loads(socket.recv(30))["error"]["code"] == "idle"
