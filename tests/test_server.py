import gc
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from fakes import encode_tones
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.server.runner import run_embedded_server
from screenasr.server.settings import Settings
from screenasr.server.workers import asr
from screenasr.stream import Stream
from screenasr.terms.term import INFERRED_SOURCES
from screenasr_client import protocol
from serving import (
    PLAIN_TONES,
    TERM_SENTENCE,
    connect_raw_client,
    http_get,
    join_finals,
    make_frame_message,
    run_server_process,
    wait_until,
)
from support import (
    PLAIN,
    RATE,
    STORY,
    concatenate_audio,
    encode_pcm,
    join_text,
    make_silence,
    resample_audio,
    split_words,
    synthesize_speech,
    transcribe_audio,
)

AMBIGUOUS_TEXT = "The tests run in Tyco|Taiko every night."


def test_the_schema_in_the_docs_is_current():
    assert (
        json.loads((Path(__file__).parents[1] / "docs/protocol.schema.json").read_text())
        == protocol.build_json_schema()
    )


def test_partials_precede_a_final_at_the_endpoint(server):
    with connect_raw_client(server.url, {}) as client:
        client.send(encode_pcm(synthesize_speech(PLAIN)))
        events = client.receive_until("partial", "final")
        assert events[-1]["type"] == "partial"
        client.send(encode_pcm(make_silence(1)))
        events += client.receive_until("final")
    assert events[0]["type"] == "ready"
    assert split_words(join_finals(events)) == split_words(PLAIN)
    assert events[-1]["end"] <= events[-1]["offset"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "text"])
def test_a_frame_sent_after_the_audio_biases_the_final(fake_server, kind):
    screen = (
        {"type": "screen_text", "text": "Taiko"}
        if kind == "text"
        else make_frame_message(draw_slide("Taiko", []), kind)
    )
    with connect_raw_client(fake_server.url, {"report_terms": True}) as client:
        assert client.receive_until("active_terms")[-1]["terms"] == []
        client.send(encode_pcm(encode_tones(AMBIGUOUS_TEXT)))
        client.send(screen)
        terms = client.receive_until("active_terms")[-1]["terms"]
        assert [
            (term["text"], term["source"]) for term in terms if term["source"] not in INFERRED_SOURCES
        ] == [("Taiko", "ocr")]
        assert "Taiko" in join_finals(client.close_stream())


def test_terms_are_added_replaced_and_cleared(fake_server):
    with connect_raw_client(fake_server.url, {"terms": ["🎉"]}) as client:
        assert client.receive_until("ready")[0]["rejected"][0]["term"] == "🎉"
        for action, terms, is_biased in [
            ("add", ["Taiko"], True),
            ("add", ["Istio"], True),
            ("replace", ["Istio"], False),
            ("replace", [{"text": "Taiko", "weight": 2}], True),
            ("clear", [], False),
        ]:
            client.send({"type": "terms", "action": action, "terms": terms})
            assert client.receive_until("terms_set")[-1]["rejected"] == []
            client.send(encode_pcm(encode_tones(AMBIGUOUS_TEXT)))
            client.send({"type": "flush"})
            assert ("Taiko" in join_finals(client.receive_until("flushed"))) == is_biased
        client.send({"type": "ping"})
        client.receive_until("pong")


@pytest.mark.parametrize(
    ("rate", "channels", "encoding"), [(8000, 1, "s16le"), (44_100, 2, "s16le"), (48_000, 2, "f32le")]
)
def test_pcm_formats_are_decoded_from_unaligned_messages(fake_server, rate, channels, encoding):
    audio = np.repeat(resample_audio(concatenate_audio(make_silence(1), PLAIN_TONES), rate), channels)
    data = encode_pcm(audio) if encoding == "s16le" else audio.astype("<f4").tobytes()
    with connect_raw_client(
        fake_server.url, {"sample_rate": rate, "channels": channels, "encoding": encoding}
    ) as client:
        for start in range(0, len(data), 4001):
            client.send(data[start : start + 4001])
        client.send(b"\0")
        events = client.close_stream()
    assert join_finals(events) == PLAIN
    assert abs(next(event["start"] for event in events if event["type"] == "final") - 1) < 0.25
    assert "middle of a sample" in events[-2]["message"]


def test_concurrent_streams_match_their_unbatched_results(server, tdt):
    sentence = concatenate_audio(synthesize_speech(TERM_SENTENCE), make_silence(1))
    long_utterance = synthesize_speech(STORY)[: 10 * RATE]  # Over the limit of 9 s, so it is split.
    jobs = [
        ([], encode_pcm(sentence)),
        (["Traefik"], encode_pcm(concatenate_audio(sentence, make_silence(20), sentence))),
        (["Wooden Door"], encode_pcm(concatenate_audio(sentence, long_utterance))),
    ]
    expected_texts = [
        join_text(transcribe_audio(tdt, np.frombuffer(pcm, np.int16), terms, block=100))
        for terms, pcm in jobs
    ]
    with ExitStack() as exit_stack:
        clients = [
            exit_stack.enter_context(connect_raw_client(server.url, {"terms": terms})) for terms, _ in jobs
        ]
        for client in clients:
            client.receive_until("ready")
        for client, (_, pcm) in zip(clients, jobs, strict=True):
            client.send(pcm)
        assert [join_finals(client.close_stream()) for client in clients] == expected_texts
    assert ["Traefik" in text for text in expected_texts] == [False, True, False]


@pytest.mark.slow
def test_an_overloaded_server_reports_lag_sheds_load_and_loses_no_words(fake_captioner, monkeypatch):
    decode_streams = asr.decode_streams
    monkeypatch.setattr(asr, "decode_streams", lambda streams: time.sleep(0.3) or decode_streams(streams))
    with (
        run_embedded_server(fake_captioner, Settings(port=0)) as server,
        connect_raw_client(server.url, {}) as client,
        ThreadPoolExecutor() as executor,
    ):
        server.service.asr_worker._config = asr.AsrWorkerConfig(
            shed_partials_lag_seconds=0.2, shed_frames_lag_seconds=0.4, lag_expiry_factor=1000
        )
        stop_pacing = threading.Event()
        sender = executor.submit(client.send_in_real_time, encode_tones(STORY), stop_pacing)
        events = []
        while not events or events[-1]["shedding"] != "frames":
            events += client.receive_until("progress")
        assert events[-1]["lag"] > 0.4
        assert http_get(server.url, "/readyz")[0] == 503
        with connect_raw_client(server.url, {}) as rejected_client:
            error_event = rejected_client.receive_until("error")[0]
        assert (error_event["code"], error_event["retry_after"]) == ("overloaded", 5)
        monkeypatch.undo()
        stop_pacing.set()
        sender.result()
        assert join_finals(events + client.close_stream()) == STORY
        wait_until(lambda: http_get(server.url, "/readyz")[0] == 200)


@pytest.mark.slow
def test_dropped_connections_leak_no_streams(fake_server):
    def count_streams():
        gc.collect()
        return sum(type(instance) is Stream for instance in gc.get_objects())

    initial_count = count_streams()
    for _ in range(200):
        with connect_raw_client(fake_server.url, {}) as client:
            client.receive_until("ready")
            client.send(encode_pcm(make_silence(0.2)))
            client.send({"type": "screen_text", "text": "Traefik"})
            client.socket.close_socket()
    wait_until(
        lambda: (
            "screenasr_streams 0.0" in http_get(fake_server.url, "/metrics")[1]
            and count_streams() <= initial_count
        )
    )


@pytest.mark.models
def test_sigterm_delivers_finals_and_no_user_data_is_logged_or_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with (
        run_server_process(cwd=tmp_path) as process,
        connect_raw_client(process.url, {"terms": ["Traefik"], "report_terms": True}) as client,
    ):
        assert [http_get(process.url, path)[0] for path in ("/healthz", "/readyz")] == [200, 200]
        client.send(
            make_frame_message(draw_slide("Kustomize", ["password: marigold", "marigold@example.com"]))
        )
        events = client.receive_until("active_terms") + client.receive_until("active_terms")
        client.send(encode_pcm(synthesize_speech(TERM_SENTENCE)[: -RATE // 20]))
        events += client.receive_until("progress")
        metrics = http_get(process.url, "/metrics")[1]
        process.send_signal(signal.SIGTERM)
        events += client.receive_until("error")
        assert join_finals(events) == TERM_SENTENCE
        assert events[-1]["code"] == "shutting_down"
        assert process.wait(30) == 0
        assert process.stderr.read() == ""
    assert "Kustomize" in json.dumps(events)
    assert "marigold" not in json.dumps(events)
    assert "Traefik" not in metrics
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"Traefik" in path.read_bytes()] == []


def test_reporting_screen_terms_leaves_out_the_clients_own(fake_server):
    with connect_raw_client(fake_server.url, {"terms": ["Grafana"], "report_terms": "screen"}) as client:
        client.send({"type": "screen_text", "text": "Traefik"})
        while not (terms := client.receive_until("active_terms")[-1]["terms"]):
            pass
    assert [term["text"] for term in terms] == ["Traefik"]


def test_a_wrong_sample_rate_is_reported_once_and_the_stream_stays_open(server):
    with connect_raw_client(server.url, {"partials": False}) as client:
        client.send(encode_pcm(resample_audio(synthesize_speech(PLAIN), 48_000)))
        events = client.close_stream()
    (error,) = [event for event in events if event["type"] == "error"]
    assert (error["code"], error["fatal"]) == ("bad_audio", False)
    assert "is speech when read at 48000 Hz" in error["message"]
