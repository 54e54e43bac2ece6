"""Servers and sockets for the tests, all on loopback."""

import base64
import io
import json
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from textwrap import dedent

import openai
from websockets import ConnectionClosed
from websockets.sync.client import connect

import fakes
from fakes import encode_tones
from screenasr.server.runner import run_embedded_server
from screenasr.server.settings import Settings
from support import PLAIN, RATE, build_command, encode_pcm, resample_audio, write_media

TOKEN = "a-token-for-this-test"
TERM_SENTENCE = "We put Traefik at the edge."
TERM_TONES = "We put Trafik|Traefik at the edge."
PLAIN_TONES = encode_tones(PLAIN)  # Encoded at import, so that the tones are low enough for 8 kHz.


def run_token_server(captioner, **settings):
    return run_embedded_server(captioner, Settings(port=0, token=TOKEN, **settings))


def encode_g711(audio, directory, law):
    """`law` is "mulaw" or "alaw"."""
    path = directory / ("audio.ul" if law == "mulaw" else "audio.al")
    return write_media(path, [[(0, resample_audio(audio, 8000))]], codec=f"pcm_{law}", rate=8000).read_bytes()


@contextmanager
def run_server_process(*options, command=None, **popen_options):
    command = command or build_command("serve", "--port", 0, *options)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **popen_options) as process:
        try:
            process.url = next(line for line in process.stderr if line.startswith("Listening")).split()[-1]
            yield process
        finally:
            process.kill()


def run_fake_server_process():
    """The process recognizes the words that have been encoded so far."""
    program = """
        import sys, fakes
        from screenasr.server.runner import Server, Settings
        fakes.encode_tones(sys.argv[1])
        server = Server(fakes.create_fake_captioner(), Settings(port=0))
        print("Listening on", server.url, file=sys.stderr)
        server.serve_until_stopped()
    """
    command = [sys.executable, "-c", dedent(program), " ".join(fakes._words)]
    return run_server_process(command=command, cwd=Path(__file__).parent)


def get_port(url):
    return int(url.rpartition(":")[2])


def http_get(url, path, **headers):
    try:
        with urllib.request.urlopen(
            urllib.request.Request(to_http_url(url) + path, headers=headers)
        ) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def wait_until(predicate, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline, f"the predicate is still false after {timeout_seconds} s"
        time.sleep(0.05)


class RawClient:
    """A client that uses the protocol directly, without the SDK."""

    def __init__(self, websocket):
        self.socket = websocket

    def send(self, message):
        with suppress(ConnectionClosed):
            self.socket.send(json.dumps(message) if isinstance(message, dict) else message)

    def send_in_real_time(self, audio, stop_pacing=None):
        """Once the event `stop_pacing` is set, the remaining audio is sent without delay."""
        started_at, stop_pacing = time.monotonic(), stop_pacing or threading.Event()
        for start in range(0, len(audio), RATE // 10):
            stop_pacing.wait(started_at + start / RATE - time.monotonic())
            self.send(encode_pcm(audio[start : start + RATE // 10]))

    def receive_until(self, *event_types):
        events = [json.loads(self.socket.recv(60))]
        while events[-1]["type"] not in event_types:
            events.append(json.loads(self.socket.recv(60)))
        return events

    def close_stream(self):
        self.send({"type": "close"})
        return self.receive_until("closed")


@contextmanager
def connect_raw_client(url, start=None, **options):
    with connect(url + "/v1/stream", max_size=None, close_timeout=1, **options) as websocket:
        connection = RawClient(websocket)
        if start is not None:
            connection.send({"type": "start", **start})
        yield connection


def make_frame_message(image, image_format="PNG"):
    image.save(data := io.BytesIO(), image_format)
    return {"type": "frame", "image": base64.b64encode(data.getvalue()).decode()}


def join_finals(events):
    events = [event if isinstance(event, dict) else event.model_dump() for event in events]
    return " ".join(event["text"] for event in events if event["type"] == "final")


class TcpProxy:
    """Forwards TCP connections to a test server. `drop_connections` simulates a network failure."""

    def __init__(self, url):
        self.port, self.connections = get_port(url), 0
        self._listener, self._sockets = socket.create_server(("127.0.0.1", 0)), []
        self.url = f"ws://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept_connections, daemon=True).start()

    @property
    def is_connected(self):
        """Whether a connection was accepted since the last drop."""
        return bool(self._sockets)

    def _accept_connections(self):
        with suppress(OSError):
            while client_socket := self._listener.accept()[0]:
                server_socket = socket.create_connection(("127.0.0.1", self.port))
                self._sockets += [client_socket, server_socket]
                self.connections += 1
                for socket_pair in ((client_socket, server_socket), (server_socket, client_socket)):
                    threading.Thread(target=self._forward_data, args=socket_pair, daemon=True).start()

    def _forward_data(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def drop_connections(self):
        for _ in range(len(self._sockets)):  # Not those of a client that reconnects meanwhile.
            with suppress(OSError), self._sockets.pop(0) as connection:
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connections()


class MockServer:
    """A mock of OpenAI's published API. `respond(path, body)` returns a JSON reply or an HTTP status."""

    def __init__(self, respond):
        requests = self.requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                body = json.loads(body) if "json" in self.headers["content-type"] else body
                requests.append((self.path, self.headers, body))
                reply = respond(self.path, body)
                status, reply = (
                    (reply, {"error": dict(self.headers)}) if isinstance(reply, int) else (200, reply)
                )
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("retry-after-ms", "10")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def make_chat_reply(text):
    return {
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}]
    }


def create_openai_client(server, key="any"):
    return openai.OpenAI(base_url=to_http_url(server.url) + "/v1", api_key=key, max_retries=0)


def to_http_url(url):
    return "http" + url[2:]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
