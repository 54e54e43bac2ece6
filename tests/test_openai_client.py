"""What the OpenAI client takes from the environment."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from screenasr.utils.openai_client import API_KEY_VARIABLE, OpenAiClient


@contextmanager
def run_mock_server():
    """Yields the port, and a list that receives each request's headers."""
    request_headers = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            request_headers.append(self.headers)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"text": "ok", "choices": [{"message": {"content": "ok"}}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port, request_headers
        finally:
            server.shutdown()


@pytest.fixture
def proxy_requests(monkeypatch):
    with run_mock_server() as (port, request_headers):
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield request_headers


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "LOCALHOST"])
def test_a_loopback_url_bypasses_the_proxy(proxy_requests, host):
    with run_mock_server() as (port, request_headers):
        assert OpenAiClient(f"http://{host}:{port}", "model").complete_chat("hello") == "ok"
    assert (len(request_headers), len(proxy_requests)) == (1, 0)


def test_a_remote_url_uses_the_proxy(proxy_requests):
    assert OpenAiClient("http://models.invalid", "model", retries=0).complete_chat("hello") == "ok"
    assert [headers["Host"] for headers in proxy_requests] == ["models.invalid"]


def test_no_openai_variable_is_sent(monkeypatch):
    monkeypatch.setenv(
        "OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: private\nauthorization: Bearer private\nUser-Agent: private"
    )
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv(API_KEY_VARIABLE, "expected")
    with run_mock_server() as (port, request_headers):
        client = OpenAiClient(f"http://127.0.0.1:{port}", "model")
        assert client.complete_chat("hello") == client.transcribe_audio(b"RIFF", None) == "ok"
    assert [headers.get_content_type() for headers in request_headers] == [
        "application/json",
        "multipart/form-data",
    ]
    for headers in request_headers:
        assert headers.get_all("Authorization") == ["Bearer expected"]
        assert "private" not in str(headers)
