import base64
import json
import pkgutil
import resource
import socket
import ssl
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path
from unittest.mock import Mock

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from fakes import encode_tones
from screenasr import ScreenASRError
from screenasr.server.app import create_app
from screenasr.server.runner import run_embedded_server
from screenasr.server.settings import Settings
from screenasr_client import Client, protocol
from serving import (
    TOKEN,
    connect_raw_client,
    get_port,
    http_get,
    join_finals,
    run_fake_server_process,
    run_token_server,
    to_http_url,
    wait_until,
)
from support import PLAIN, encode_pcm, split_words


def assert_transcribes(url):
    with connect_raw_client(url, {}) as client:
        client.send(encode_pcm(encode_tones(PLAIN)))
        assert split_words(join_finals(client.close_stream())) == split_words(PLAIN)


def test_binding_beyond_loopback_needs_a_token():
    with pytest.raises(ScreenASRError, match="needs a token"):
        Settings(host="0.0.0.0")


def test_the_token_is_accepted_in_a_header_or_the_first_message(fake_captioner):
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    with run_token_server(fake_captioner) as server:
        for start, headers, code in [({}, {}, "unauthorized"), ({"token": "wröng"}, {}, "unauthorized"),
                                     ({"token": TOKEN}, {}, None), ({}, bearer, None)]:  # fmt: skip
            with connect_raw_client(server.url, start, additional_headers=headers) as client:
                assert client.receive_until("ready", "error")[0].get("code") == code
        assert [http_get(server.url, "/metrics", **headers)[0] for headers in ({}, bearer)] == [401, 200]


def test_foreign_origins_and_dns_rebinding_are_rejected(fake_captioner):
    with run_embedded_server(fake_captioner, Settings(port=0, origins=("https://app.example",))) as server:
        for origin in ("https://evil.example", "null", "http://127.0.0.1:1"):
            with pytest.raises(InvalidStatus, match="403"), connect_raw_client(server.url, origin=origin):
                pass
        for origin in ("https://app.example", "http" + server.url[2:]):
            with connect_raw_client(server.url, {}, origin=origin) as client:
                client.receive_until("ready")
        rebound_socket = socket.create_connection(("127.0.0.1", get_port(server.url)))
        with (
            pytest.raises(InvalidStatus, match="403") as rejection,
            connect_raw_client("ws://evil.example", sock=rebound_socket, origin="http://evil.example"),
        ):
            pass
        assert b"SCREENASR_TOKEN" in rejection.value.response.body


def test_no_telemetry_is_emitted_even_if_the_environment_enables_it(fake_server, monkeypatch, caplog):
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", to_http_url(fake_server.url))
    monkeypatch.setenv(
        "OTEL_TRACES_EXPORTER", "invalid"
    )  # Makes an attempt to install exporters log a warning.
    provider_getters = Mock()
    for target in (
        "opentelemetry.trace.get_tracer_provider",
        "opentelemetry.metrics.get_meter_provider",
        "fastapi.telemetry._asgi.get_logger_provider",
    ):
        name = target.rpartition(".")[2]
        provider_getters.attach_mock(Mock(wraps=pkgutil.resolve_name(target)), name)
        monkeypatch.setattr(target, getattr(provider_getters, name))

    with TestClient(create_app(fake_server.service)) as client:
        assert client.get("/healthz").status_code == 200
    assert provider_getters.mock_calls == []
    assert "telemetry" not in caplog.text

    with TestClient(FastAPI()) as client:  # The control: both checks detect FastAPI's defaults.
        client.get("/healthz")
    assert len({name for name, _, _ in provider_getters.mock_calls}) == 3
    assert "telemetry" in caplog.text


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json", "/mcp"])
def test_the_framework_adds_no_routes(fake_server, path):
    assert http_get(fake_server.url, path)[0] == 404


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [("/v1/chat/completions", 404, "not_found"), ("/v1/recordings", 405, "method_not_allowed")],
)
def test_an_unknown_route_is_rejected_by_name(fake_server, path, status, code):
    actual_status, body = http_get(fake_server.url, path)
    error = json.loads(body)["error"]
    assert (actual_status, error["code"], error["message"]) == (status, code, f"there is no route GET {path}")


def test_an_unknown_websocket_route_is_rejected_by_name(fake_server):
    with pytest.raises(InvalidStatus, match="404") as rejection, connect(f"{fake_server.url}/v2/listen"):
        pass
    assert "/v2/listen" in json.loads(rejection.value.response.body)["error"]["message"]


def test_a_foreign_host_is_told_to_set_a_token(fake_server):
    status, body = http_get(fake_server.url, "/v1/models", Host="host.docker.internal:8765")
    assert status == 403
    assert "SCREENASR_TOKEN" in json.loads(body)["error"]["message"]


def test_tls(fake_captioner, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with run_embedded_server(fake_captioner, Settings(port=0, certificate=certificate, key=key)) as server:
        with Client(server.url, tls=ssl.create_default_context(cafile=certificate)) as client:
            client.send_audio(encode_pcm(encode_tones(PLAIN)))
        assert server.url.startswith("wss:")
        assert join_finals(client) == PLAIN


@pytest.mark.parametrize(
    ("start", "message", "code"),
    [
        (None, b"\0\0", "bad_message"),
        ({"version": 2}, None, "unsupported_version"),
        ({"language": "zh"}, None, "unsupported_language"),
        ({"samplerate": 48_000}, None, "bad_message"),
        ({"terms": ["x"] * (protocol.MAX_TERMS + 1)}, None, "bad_message"),
        ({}, b"\x1a\x45\xdf\xa3 from MediaRecorder", "bad_audio"),
        ({"encoding": "f32le"}, b"\xff" * 400, "bad_audio"),
        ({}, {"type": "frame", "image": "not base64!"}, "bad_frame"),
    ],
)
def test_errors_have_stable_codes(fake_server, start, message, code):
    with connect_raw_client(fake_server.url, start) as client:
        if message:
            client.send(message)
        assert client.receive_until("error")[-1]["code"] == code


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=4
)
field_names = st.sampled_from(
    ["image", "time", "text", "terms", "action", "sample_rate", "start", "language", "channels"]
)
message_types = st.sampled_from(["start", "frame", "screen_text", "terms", "flush", "ping", "other"])
arbitrary_messages = st.builds(
    lambda kind, rest: {"type": kind, **rest},
    message_types,
    st.dictionaries(field_names, json_values, max_size=2),
)
valid_messages = st.builds(lambda text: {"type": "screen_text", "text": text}, st.text()) | st.builds(
    lambda terms: {"type": "terms", "terms": terms}, st.lists(st.text(), max_size=5)
)


@pytest.mark.slow
@given(st.booleans(), st.lists(arbitrary_messages | valid_messages | st.text() | st.binary(), max_size=5))
def test_generated_messages_end_in_a_close_or_a_fatal_error(fake_server, started, messages):
    with connect_raw_client(fake_server.url, {} if started else None) as client:
        for message in [*messages, {"type": "close"}]:
            client.send(message)
        events = [protocol.EVENT_ADAPTER.validate_json(text) for text in client.socket]
    assert events[-1].type == "closed" or events[-1].fatal
    assert "internal" not in [getattr(event, "code", None) for event in events]


def test_an_oversized_message_closes_only_its_own_socket(fake_server):
    with connect_raw_client(fake_server.url, {}) as client:
        client.send(bytes(protocol.MAX_MESSAGE_BYTES + 1))
        with pytest.raises(ConnectionClosed):
            client.receive_until("closed")
    assert_transcribes(fake_server.url)


def test_limits_on_streams_and_idle_time(fake_captioner):
    with (
        run_embedded_server(fake_captioner, Settings(port=0, max_streams=1, idle_timeout=1)) as server,
        connect_raw_client(server.url, {}) as first,
    ):
        first.receive_until("ready")
        with connect_raw_client(server.url, {}) as second:
            assert second.receive_until("error")[0]["code"] == "overloaded"
        for _ in range(5):
            time.sleep(0.3)
            first.send({"type": "ping"})
        first.send(encode_pcm(encode_tones(PLAIN)))
        events = first.receive_until("error")
        assert events[-1]["code"] == "idle"
        assert join_finals(events) == PLAIN


def test_a_slow_reader_loses_only_its_own_stream(fake_captioner):
    rejected_terms_message = json.dumps({"type": "terms", "terms": ["漢" * 90] * 2000})
    with (
        run_embedded_server(fake_captioner, Settings(port=0, max_unread_bytes=100_000)) as server,
        connect_raw_client(server.url, {}, max_queue=1) as stalled,
    ):
        for _ in range(40):
            stalled.send(rejected_terms_message)
        wait_until(lambda: 'code="slow_reader"' in http_get(server.url, "/metrics")[1])
        assert_transcribes(server.url)


def make_png_bomb(side):
    def make_chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    compressor = zlib.compressobj(1)
    pixels = b"".join(compressor.compress(bytes(side // 8 + 1)) for _ in range(side)) + compressor.flush()
    header = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + make_chunk(b"IHDR", header)
        + make_chunk(b"IDAT", pixels)
        + make_chunk(b"IEND", b"")
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps a running process's memory")
def test_a_decompression_bomb_under_a_memory_cap():
    with run_fake_server_process() as process:
        assert_transcribes(process.url)
        used_bytes = int(Path(f"/proc/{process.pid}/statm").read_text().split()[5]) * resource.getpagesize()
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (used_bytes + 400 * 2**20,) * 2)
        with connect_raw_client(process.url, {}) as client:
            for side in (10_000, 50_000):
                client.send({"type": "frame", "image": base64.b64encode(make_png_bomb(side)).decode()})
                error = client.receive_until("error")[-1]
                assert (error["code"], error["fatal"]) == ("bad_frame", False)
                assert "36,000,000 pixels" in error["message"]
        assert_transcribes(process.url)
