import hashlib
import inspect
import json
import sys
import traceback
from contextlib import contextmanager

import numpy as np
import pytest
from deepgram import DeepgramClient
from deepgram.core.api_error import ApiError
from deepgram.environment import DeepgramClientEnvironment
from deepgram.listen.v1.types import ListenV1Configure
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from fakes import encode_tones
from screenasr.bench.synthetic.voices import encode_wav
from screenasr.media.streaming_decoder import StreamingAudioDecoder
from screenasr.server.compatible.profanity import mask_profanity
from serving import PLAIN_TONES, TOKEN, encode_g711, run_token_server, to_http_url, wait_until
from support import (
    PLAIN,
    RATE,
    concatenate_audio,
    encode_pcm,
    make_silence,
    resample_audio,
    split_words,
    synthesize_speech,
    write_media,
)

PCM_OPTIONS = {"encoding": "linear16", "sample_rate": RATE}
# Without `punctuate`, the API returns lower case with no punctuation.
UNFORMATTED_PLAIN = PLAIN.lower().removesuffix(".")


def create_deepgram_client(server, key="any"):
    base = to_http_url(server.url)
    environment = DeepgramClientEnvironment(
        base=base, production=server.url, agent=server.url, agent_rest=base
    )
    return DeepgramClient(api_key=key, environment=environment)


def transcribe_upload(server, data, key="any", **options):
    response = create_deepgram_client(server, key).listen.v1.media.transcribe_file(
        request=data, model="nova-3", **options
    )
    type(response).model_validate(response.dict())
    return response


@contextmanager
def connect_deepgram_client(server, key="any", **options):
    with create_deepgram_client(server, key).listen.v1.connect(model="nova-3", **options) as socket:
        yield socket


def receive_until(socket, predicate):
    messages = []
    while not messages or not predicate(messages[-1]):
        messages.append(message := socket.recv())
        type(message).model_validate(message.dict())  # The SDK does not validate messages.
    return messages


def close_stream(socket):
    socket.send_close_stream()
    return receive_until(socket, lambda message: message.type == "Metadata")


def join_transcripts(messages):
    finals = [
        message.channel.alternatives[0].transcript
        for message in messages
        if message.type == "Results" and message.is_final
    ]
    return " ".join(filter(None, finals))


def count_decoder_threads():
    decoder_path = inspect.getfile(StreamingAudioDecoder)
    return sum(
        any(frame.f_code.co_filename == decoder_path for frame, _ in traceback.walk_stack(top_frame))
        for top_frame in sys._current_frames().values()
    )


def test_interim_results_precede_a_final_at_the_endpoint(server):
    options = {"interim_results": "true", "punctuate": "true", "vad_events": "true", "utterance_end_ms": 1000}
    with connect_deepgram_client(server, **PCM_OPTIONS, **options, endpointing=300) as socket:
        socket.send_keep_alive()
        socket.send_media(encode_pcm(synthesize_speech(PLAIN)))
        messages = receive_until(socket, lambda message: message.type == "Results")
        socket.send_media(encode_pcm(make_silence(3)))
        messages += receive_until(socket, lambda message: message.type == "UtteranceEnd") + close_stream(
            socket
        )
    results = [message for message in messages if message.type == "Results"]
    assert messages[0].type == "SpeechStarted"
    assert (results[0].is_final, results[-1].speech_final) == (False, True)
    assert (
        join_transcripts(messages)
        == results[-1].channel.alternatives[0].transcript
        != join_transcripts(messages).lower()
    )
    assert split_words(join_transcripts(messages)) == split_words(PLAIN)
    assert messages[-1].duration == pytest.approx(len(synthesize_speech(PLAIN)) / RATE + 3, abs=0.01)


@pytest.mark.parametrize(("endpointing", "result_count"), [(300, 2), (2000, 1)])
def test_endpointing_sets_the_pause(fake_server, endpointing, result_count):
    with connect_deepgram_client(fake_server, **PCM_OPTIONS, endpointing=endpointing) as socket:
        socket.send_media(
            encode_pcm(
                concatenate_audio(encode_tones("Good morning, Zoë."), make_silence(0.8), encode_tones(PLAIN))
            )
        )
        assert sum(message.type == "Results" for message in close_stream(socket)) == result_count


@pytest.mark.parametrize("options", [{"keyterm": ["Keras", "Taiko"]}, {"keywords": "Taiko:2"}, {}])
def test_terms_come_from_the_query_or_configure_and_finalize_is_answered(fake_server, options):
    with connect_deepgram_client(fake_server, **PCM_OPTIONS, **options) as socket:
        if not options:
            socket.send_configure(ListenV1Configure(keyterms=["Taiko"]))
            assert socket.recv().keyterms == ["Taiko"]
        socket.send_media(encode_pcm(encode_tones("The tests run in Tyco|Taiko every night.")))
        socket.send_finalize()
        (result,) = receive_until(socket, lambda message: message.from_finalize)
    assert join_transcripts([result]) == "the tests run in taiko every night"


@pytest.mark.parametrize("kind", ["webm", "ogg", "wav", "mulaw"])
def test_encoded_audio_is_decoded_incrementally(fake_server, tmp_path, kind):
    audio, options = concatenate_audio(PLAIN_TONES, make_silence(2.5)), {}
    if kind == "mulaw":
        data, options = encode_g711(audio, tmp_path, "mulaw"), {"encoding": "mulaw", "sample_rate": 8000}
    elif kind == "wav":
        data, options = encode_wav(audio), PCM_OPTIONS
    else:
        data = write_media(
            tmp_path / f"a.{kind}", [[(0, resample_audio(audio, 48_000))]], codec="libopus", rate=48_000
        ).read_bytes()
    with connect_deepgram_client(fake_server, **options) as socket:
        for chunk in np.array_split(np.frombuffer(data, np.uint8), 37):
            socket.send_media(chunk.tobytes())
        assert join_transcripts([socket.recv()]) == UNFORMATTED_PLAIN
        assert count_decoder_threads() > 0
        assert close_stream(socket)[-1].duration == pytest.approx(len(audio) / RATE, abs=0.1)
    wait_until(lambda: count_decoder_threads() == 0)


@pytest.mark.parametrize(
    "query",
    ["diarize=true", "redact=pci", "multichannel=true", "encoding=speex", "language=zh", "keywords=a:-2"],
)
def test_an_unsupported_option_is_rejected_by_name(fake_server, query):
    with pytest.raises(InvalidStatus) as rejection, connect(f"{fake_server.url}/v1/listen?{query}"):
        pass
    assert rejection.value.response.status_code == 400
    assert query.partition("=")[0] in json.loads(rejection.value.response.body)["err_msg"]


@pytest.mark.parametrize(
    ("message", "variant", "cause"),
    [
        (np.random.default_rng(0).bytes(2_000_000), "bad_audio", "container"),
        ("{", "SchemaError", "Invalid JSON"),
        ('{"type": "Dance"}', "SchemaError", "type: Input should be 'KeepAlive'"),
    ],
    ids=["random-bytes", "invalid-json", "unknown-type"],
)
def test_bad_input_ends_the_stream_with_its_cause(fake_server, message, variant, cause):
    with connect(f"{fake_server.url}/v1/listen") as socket:
        socket.send(message)
        error = json.loads(socket.recv(30))
        assert (error["type"], error["variant"]) == ("Error", variant)
        assert cause in error["description"]
        with pytest.raises(ConnectionClosed) as closed:
            socket.recv(30)
    assert closed.value.rcvd.code == 1008


def test_a_disconnect_stops_the_decoder_thread(fake_server):
    with connect(f"{fake_server.url}/v1/listen") as socket:
        socket.send(encode_wav(make_silence(1)))
        wait_until(lambda: count_decoder_threads() > 0)
    wait_until(lambda: count_decoder_threads() == 0)


def test_the_profanity_filter_masks_words(fake_server):
    audio = encode_tones("Oh shit, the tests run.")
    with connect_deepgram_client(
        fake_server, **PCM_OPTIONS, punctuate="true", profanity_filter="true"
    ) as socket:
        socket.send_media(encode_pcm(audio))
        messages = close_stream(socket)
    assert join_transcripts(messages) == "Oh ****, the tests run."
    assert "shit" not in repr(messages)
    for is_filtered, expected in [(True, "oh **** the tests run"), (False, "oh shit the tests run")]:
        response = transcribe_upload(fake_server, encode_wav(audio), profanity_filter=is_filtered)
        assert response.results.channels[0].alternatives[0].transcript == expected


def test_the_profanity_filter_keeps_words_that_only_contain_a_match():
    text = "Scunthorpe parses shiitake, shitake and spicy classes for Dick."
    assert mask_profanity(text) == text


def test_a_prerecorded_file_is_transcribed(fake_server):
    data = encode_wav(
        concatenate_audio(
            PLAIN_TONES, make_silence(1), encode_tones("The tests run in Tyco|Taiko every night.")
        )
    )
    response = transcribe_upload(
        fake_server, iter([data]), smart_format=True, utterances=True, detect_language=True, keyterm=["Taiko"]
    )
    expected = [PLAIN, "The tests run in Taiko every night."]
    (channel,) = response.results.channels
    assert (channel.alternatives[0].transcript, channel.detected_language) == (" ".join(expected), "en")
    assert [utterance.transcript for utterance in response.results.utterances] == expected
    words = channel.alternatives[0].words
    assert 0 <= words[0].start < words[-1].end <= response.metadata.duration
    assert response.metadata.sha256 == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"diarize": True}, "diarize"),
        ({"callback": "http://127.0.0.1/"}, "callback"),
        ({"language": "zh"}, "language"),
        ({}, "cannot be read as audio"),
    ],
)
def test_a_bad_prerecorded_request_is_rejected_with_its_cause(fake_server, options, cause):
    with pytest.raises(ApiError) as rejection:
        transcribe_upload(fake_server, b"not audio", **options)
    assert rejection.value.status_code == 400
    assert cause in rejection.value.body["err_msg"]


def test_a_prerecorded_url_is_rejected(fake_server):
    with pytest.raises(ApiError, match="url is not supported"):
        create_deepgram_client(fake_server).listen.v1.media.transcribe_url(url=to_http_url(fake_server.url))


def test_a_prerecorded_file_needs_the_key_and_is_size_limited(fake_captioner):
    with run_token_server(fake_captioner, max_upload_mb=1) as server:
        with pytest.raises(ApiError, match="INVALID_API_KEY"):
            transcribe_upload(server, b"audio")
        with pytest.raises(ApiError, match="at most 1 MB"):
            transcribe_upload(server, iter([bytes(1_000_001)]), TOKEN)
        assert transcribe_upload(server, encode_wav(make_silence(1)), TOKEN).metadata.duration == 1
        assert server.service.upload_count == 0


def test_the_key_is_accepted_in_a_header_or_a_subprotocol(fake_captioner):
    with run_token_server(fake_captioner) as server:
        with pytest.raises((ApiError, InvalidStatus), match="401"), connect_deepgram_client(server):
            pass
        with connect_deepgram_client(server, TOKEN) as socket:
            assert close_stream(socket)[-1].duration == 0
        with connect(f"{server.url}/v1/listen", subprotocols=["token", TOKEN]) as socket:
            socket.send(b"")
            assert (socket.subprotocol, json.loads(socket.recv(30))["type"]) == ("token", "Metadata")
