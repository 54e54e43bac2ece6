"""A stream's result and its connection must not depend on how fast the client sends."""

import json
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from websockets.sync.client import connect

from fakes import encode_tones
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.server import connection, websocket_protocol
from screenasr.server.metrics import Metrics
from screenasr.server.pacing import LeadTracker, PacingConfig
from screenasr.server.runner import run_embedded_server
from screenasr.server.session import AudioBlock, Session
from screenasr.server.settings import Settings
from screenasr.server.workers import asr
from screenasr.server.workers.screen_queue import QueuedScreen, ScreenQueue
from screenasr.stream import Stream
from screenasr_client.protocol import Frame, Start
from serving import connect_raw_client, get_port, join_finals, make_frame_message, wait_until
from support import PLAIN, RATE, concatenate_audio, encode_pcm, make_silence

TERMS = {"Taiko": "Tyco", "Istio": "Isteo", "Grafana": "Graphana", "Traefik": "Trafik"}
SLIDE_SECONDS = 6


def encode_slide_audio(term):
    audio = encode_tones(f"The tests run in {TERMS[term]}|{term} every night.")
    return concatenate_audio(audio, np.zeros(SLIDE_SECONDS * RATE - len(audio), np.float32))


def delay_recognition(monkeypatch, seconds):
    decode_streams = asr.decode_streams
    monkeypatch.setattr(asr, "decode_streams", lambda streams: time.sleep(seconds) or decode_streams(streams))


@contextmanager
def run_server_with_short_keepalive(captioner):
    with run_embedded_server(captioner, Settings(port=0)) as server:
        server.config.ws_ping_interval, server.config.ws_ping_timeout = 0.1, 0.7
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("order", ["interleaved", "untimed", "frames first"])
def test_frames_sent_at_full_speed_bias_their_audio(fake_server, order):
    messages = []
    for index, term in enumerate(TERMS):
        frame = make_frame_message(draw_slide(term, []))
        messages.append(frame if order == "untimed" else frame | {"time": index * SLIDE_SECONDS})
        messages += map(encode_pcm, np.split(encode_slide_audio(term), 10 * SLIDE_SECONDS))
    if order == "frames first":
        messages.sort(key=lambda message: isinstance(message, bytes))
    with connect_raw_client(fake_server.url, {}) as client:
        for message in messages:
            client.send(message)
        events = client.close_stream()
    assert join_finals(events) == " ".join(f"The tests run in {term} every night." for term in TERMS)
    assert events[-2]["frames_dropped"] == 0


def test_a_frame_sent_just_before_its_audio_biases_it(fake_server):
    with connect_raw_client(fake_server.url, {}) as client:
        client.send(make_frame_message(draw_slide("Taiko", [])))
        client.send(encode_pcm(encode_slide_audio("Taiko")))
        assert join_finals(client.receive_until("final")) == "The tests run in Taiko every night."


@pytest.mark.slow
def test_a_live_stream_does_not_wait_for_ocr(fake_server, monkeypatch):
    release_ocr = threading.Event()
    monkeypatch.setattr(Stream, "push_frame", lambda *_: release_ocr.wait(600))
    # A stream that waited for OCR would exceed the timeout of `receive_until`.
    monkeypatch.setattr(connection, "LeadTracker", partial(LeadTracker, PacingConfig(grace_seconds=600)))
    audio, events = concatenate_audio(encode_tones("Good morning."), make_silence(0.8)), []
    with connect_raw_client(fake_server.url, {}) as client, ExitStack() as exit_stack:
        exit_stack.callback(release_ocr.set)
        client.send(make_frame_message(draw_slide("Taiko", [])))
        for block in np.split(audio, 4):
            client.send(encode_pcm(block))
            client.send({"type": "ping"})  # So that blocks cannot pile up in a busy server, and seem early.
            events += client.receive_until("pong")
            time.sleep(len(block) / RATE)
        if not join_finals(events):
            events += client.receive_until("final")
    assert join_finals(events) == "Good morning."


def test_a_stream_is_live_again_after_a_burst():
    tracker = LeadTracker()
    for second in range(20):
        tracker.record_arrival(second, now=0, total_idle_seconds=0)
    assert tracker.ocr_timeout == 19 + 5
    for second in range(40):
        tracker.record_arrival(20 + second, now=second, total_idle_seconds=second)
    tracker.record_arrival(60, now=40, total_idle_seconds=40)
    assert tracker.ocr_timeout == 0


@pytest.mark.parametrize(
    ("deadline", "expected_reads", "expected_drop_count"),
    [(10, [(0, False), (0.5, False), (0.5, True), (3.1, False)], 1), (0, [(3.1, False)], 3)],
    ids=["fast", "live"],
)
def test_screens_are_read_in_media_time_order(deadline, expected_reads, expected_drop_count):
    drops, reads = [], []
    queue = ScreenQueue(on_drop=lambda: drops.append(None))
    for media_time in (0.5, 0, 3.05, 3.1):
        queue.put(QueuedScreen(Frame(image=""), media_time, 0, deadline))
    while queue.first_time < 4:
        entry = queue.pop(now=1)
        reads.append((entry.time, entry.is_repeat))
    assert (reads, len(drops)) == (expected_reads, expected_drop_count)


def test_queued_screens_are_bounded_by_size():
    queue, frame = ScreenQueue(on_drop=pytest.fail), Frame(image="A" * 6 * 2**20)
    for media_time in range(3):
        assert not queue.is_full
        queue.put(QueuedScreen(frame, media_time, 0, 10))
    assert queue.is_full


def test_a_fast_senders_audio_is_due_in_real_time(fake_server, monkeypatch):
    worker = fake_server.service.asr_worker
    monkeypatch.setattr(worker, "submit", submit := Mock(wraps=worker.submit))
    with connect_raw_client(fake_server.url, {}) as client:
        client.send(encode_pcm(make_silence(24)))
        client.close_stream()
    first, *_, last, _barrier = (call.args[1] for call in submit.call_args_list)
    assert last.due_at - first.due_at >= 23 - 0.01


@pytest.mark.parametrize(
    ("lead_seconds", "disconnects", "expected_level"),
    [(0, False, "frames"), (700, False, "nothing"), (0, True, "nothing")],
)
def test_only_the_due_audio_of_an_open_stream_causes_load_shedding(
    fake_captioner, lead_seconds, disconnects, expected_level
):
    worker, received_at = asr.AsrWorker(Metrics(), lambda: 0), time.monotonic() - 600
    session = Session(fake_captioner.stream(), Start(), Mock(), ocr_waited_until=received_at)
    worker.submit(session, AudioBlock(make_silence(1), 1, 1, received_at, received_at + lead_seconds))
    batch = worker._wait_for_batch()
    if disconnects:
        worker.remove_session(session)
    worker._process_batch(batch)
    assert worker.shedding_level == expected_level


@pytest.mark.slow
@pytest.mark.parametrize(
    "route", ["/v1/stream", "/v1/listen?encoding=linear16&sample_rate=16000&punctuate=true"]
)
@pytest.mark.parametrize("exceeds_read_ahead", [False, True])
def test_a_long_talk_sent_at_once_outlasts_the_keepalive(
    fake_captioner, monkeypatch, route, exceeds_read_ahead
):
    delay_recognition(monkeypatch, 0.1)
    if exceeds_read_ahead:
        monkeypatch.setattr(websocket_protocol, "_MAX_READ_AHEAD_BYTES", 100_000)
    client_keepalive = {"ping_interval": 0.1, "ping_timeout": None if exceeds_read_ahead else 1}
    is_native, chunk = route == "/v1/stream", concatenate_audio(encode_tones(PLAIN), make_silence(1))
    with (
        run_server_with_short_keepalive(fake_captioner) as server,
        connect(server.url + route, max_queue=None, **client_keepalive) as websocket,
    ):
        if is_native:
            websocket.send('{"type": "start"}')
        for _ in range(16):
            websocket.send(encode_pcm(chunk))
        websocket.send(json.dumps({"type": "close" if is_native else "CloseStream"}))
        events = [json.loads(text) for text in websocket]
    results = [event["channel"]["alternatives"][0]["transcript"] for event in events if "channel" in event]
    assert (join_finals(events) if is_native else " ".join(results)) == " ".join([PLAIN] * 16)


def test_a_peer_that_answers_no_ping_is_disconnected(fake_captioner):
    handshake = (
        "GET /v1/stream HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
    )
    with (
        run_server_with_short_keepalive(fake_captioner) as server,
        socket.create_connection(("127.0.0.1", get_port(server.url)), timeout=8) as peer,
    ):
        peer.sendall(handshake.encode())
        assert peer.makefile("rb").read().endswith(b"keepalive ping timeout")
        wait_until(lambda: server.service.connection_count == 0)
