"""Both SDKs through refused, silent and long outages."""

import socket
import time
from contextlib import closing, suppress
from itertools import islice, product

import pytest

from fakes import encode_tones
from javascript import run_js_script
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr_client import ActiveTerms, AudioLost, Client, ClientError, Final
from screenasr_client import client as client_module
from screenasr_client.protocol import MAX_TERMS, Frame, ScreenText, Start
from screenasr_client.replay_buffer import ReplayBuffer
from serving import TERM_SENTENCE, TERM_TONES, TcpProxy, join_finals, wait_until
from support import PLAIN, RATE, concatenate_audio, encode_pcm, make_silence

pytest_plugins = ["javascript"]


class OutageProxy(TcpProxy):
    """Closes new connections while `is_down`. Discards the data of a muted connection, and keeps it open."""

    def __init__(self, url):
        self.is_down, self._muted_sockets = False, []
        super().__init__(url)

    def start_outage(self):
        self.is_down = True
        self.drop_connections()
        count = self.connections
        wait_until(lambda: self.connections > count)  # The client has noticed.

    def mute_connections(self):
        self._muted_sockets = list(self._sockets)

    def _forward_data(self, source, sink):
        with suppress(OSError):
            while not self.is_down and (data := source.recv(65536)):
                if source not in self._muted_sockets:
                    sink.sendall(data)
            if source not in self._muted_sockets:
                sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def proxy(fake_server):
    with closing(OutageProxy(fake_server.url)) as proxy:
        yield proxy


def encode_sentence(text, seconds=8):
    tones = encode_tones(text)
    return encode_pcm(concatenate_audio(tones, make_silence(seconds - len(tones) / RATE)))


def test_a_silent_outage_is_noticed_and_close_returns_every_word(create_client, proxy):
    with create_client(proxy.url, response_timeout=0.6) as client:
        proxy.mute_connections()
        client.send_audio(encode_sentence(PLAIN))
    assert join_finals(client) == PLAIN


@pytest.mark.slow
def test_an_idle_connection_is_not_an_outage(create_client, proxy):
    with create_client(proxy.url, response_timeout=0.9):
        time.sleep(1.3)
    assert proxy.connections == 1


def test_python_holds_audio_through_an_hour_of_outage(proxy, monkeypatch):
    with Client(proxy.url) as client:
        proxy.start_outage()
        client.send_audio(encode_sentence(PLAIN))
        monkeypatch.setattr(client_module, "monotonic", lambda: time.monotonic() + 3600)
        count = proxy.connections
        wait_until(lambda: proxy.connections > count + 1, 10)
        proxy.is_down = False
    assert join_finals(client) == PLAIN


@pytest.mark.slow
def test_javascript_holds_audio_through_an_outage_until_a_minute_after_close(node_project, proxy):
    script = """
        import { Client } from "screenasr-client";
        const client = await new Client(process.argv[1]).connect();
        await client.sendAudio(new Int16Array(2 * 16000));
        // From here, every connection fails and every attempt takes an hour.
        let [hourCount, closePromise] = [0, null];
        performance.now = () => hourCount * 3.6e6;
        globalThis.WebSocket = class { constructor() { setTimeout(() => this.onclose({})); } close() {} };
        client.setBroadcast("a key that forces a new connection");
        try {
            for await (const { state } of client) {
                if (state !== "reconnecting") continue;
                if (++hourCount === 3) closePromise = client.close().catch(() => {});
                if (closePromise) hourCount++;
            }
        } catch ({ code, lost }) {
            console.log(JSON.stringify([Boolean(closePromise), code, lost[1]]));
        }
    """
    assert run_js_script(node_project, script, proxy.url) == [True, "connection", 2]


def test_a_full_buffer_discards_the_oldest_audio_and_names_the_span(create_client, proxy):
    with create_client(proxy.url, max_buffer_bytes=9 * 2 * RATE) as client:
        proxy.start_outage()
        client.send_audio(encode_sentence(PLAIN))
        client.send_audio(encode_sentence(TERM_SENTENCE))
        proxy.is_down = False
    events = list(client)
    (loss,) = [event for event in events if isinstance(event, AudioLost)]
    assert loss.lost == (0, 7)
    assert "from 0.0 s to 7.0 s was not transcribed" in loss.message
    (final,) = [event for event in events if isinstance(event, Final)]
    assert (final.text, round(final.start)) == (TERM_SENTENCE, 8)


def test_reconnect_for_ends_the_stream_and_names_the_span(create_client, proxy):
    with (
        pytest.raises(ClientError, match=r"from 100\.0 s to 108\.0 s was not transcribed"),
        create_client(proxy.url, reconnect_for=0.7, start=100) as client,
    ):
        proxy.start_outage()
        client.send_audio(encode_sentence(PLAIN))


@pytest.mark.slow
def test_a_live_source_is_not_blocked_by_an_outage(create_client, proxy):
    with create_client(proxy.url) as client:
        proxy.start_outage()
        client.send_audio(encode_pcm(make_silence(31)))
        is_python = create_client is Client
        client.send_audio(encode_pcm(make_silence(0 if is_python else 14)))  # Each SDK's queue is now full.
        client.send_audio(encode_pcm(encode_tones(TERM_SENTENCE)))
        proxy.is_down = False
    assert join_finals(client) == TERM_SENTENCE


@pytest.mark.slow
def test_terms_of_earlier_slides_survive_reconnections(create_client, fake_server, proxy):
    def count_frames_read():
        return fake_server.service.metrics.frames.labels("read")._value.get()

    initial_count = count_frames_read()
    with create_client(proxy.url) as client:
        client.send_frame(draw_slide("Traefik", []))
        wait_until(lambda: count_frames_read() > initial_count)
        client.send_audio(encode_sentence(PLAIN))
        client.send_screen_text("Questions")
        client.send_audio(encode_sentence(PLAIN))
        for _ in range(2):
            client.flush()
            proxy.drop_connections()
        client.send_audio(encode_sentence(TERM_TONES))
    assert join_finals(client) == f"{PLAIN} {PLAIN} {TERM_SENTENCE}"
    assert not any(isinstance(event, ActiveTerms) for event in client)


def test_screens_shown_during_an_outage_bias_their_audio(create_client, proxy):
    with create_client(proxy.url) as client:
        proxy.start_outage()
        client.send_screen_text("Traefik")
        client.send_audio(encode_sentence(TERM_TONES))
        client.send_screen_text("Questions")
        proxy.is_down = False
    assert join_finals(client) == TERM_SENTENCE


@pytest.mark.slow
def test_a_list_longer_than_one_message_survives_a_reconnection(create_client, proxy):
    # Entries that the server rejects are cheap, and fill a message like any others.
    filler = ["🎉" * 3 + "".join(emoji) for emoji in islice(product("🌑🌒🌓🌔🌕🌖🌗🌘", repeat=5), MAX_TERMS)]
    with create_client(proxy.url) as client:
        assert len(client.set_terms([*filler, "Traefik"])) == MAX_TERMS
        proxy.drop_connections()
        client.send_audio(encode_sentence(TERM_TONES))
    assert join_finals(client) == TERM_SENTENCE


def test_held_screens_are_bounded_and_replayed_in_order_with_the_audio():
    buffer, second = ReplayBuffer(Start()), bytes(2 * RATE)
    for time_seconds in [0, *(2 + index / 1000 for index in range(200))]:
        buffer.add_message(Frame(image="image", time=time_seconds))
    for _ in range(3):
        buffer.add_message(second)
    first_frame, first_audio, *others = buffer.get_replay_messages()
    assert (first_frame.time, first_audio) == (0, second)
    assert sum(isinstance(message, Frame) for message in others) == 63
    buffer.add_message(ScreenText(text="", time=3))
    assert not any(isinstance(message, Frame) for message in buffer.get_replay_messages())
