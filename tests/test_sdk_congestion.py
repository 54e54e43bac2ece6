"""Both SDKs on a link that carries less than they send."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

import numpy as np
import pytest
from PIL import Image

from screenasr.stream import Stream
from serving import TcpProxy

pytest_plugins = ["javascript"]
pytestmark = pytest.mark.slow

FRAME_COUNT = 24  # Of about 1 MB each, which exceeds the SDK's queue and the kernel's buffers.


class PausableProxy(TcpProxy):
    def __init__(self, url):
        self.byte_count, self.is_forwarding = 0, threading.Event()
        self.is_forwarding.set()
        super().__init__(url)

    def _forward_data(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.is_forwarding.wait(60):
                self.byte_count += len(data)
                sink.sendall(data)


@pytest.fixture
def proxy(fake_server):
    with closing(PausableProxy(fake_server.url)) as proxy:
        yield proxy


@pytest.fixture
def read_times(monkeypatch):
    times = set()
    monkeypatch.setattr(Stream, "push_frame", lambda _stream, _image, time: times.add(time))
    return times


def send_frames(client, times):
    rng = np.random.default_rng(0)
    for time in times:
        client.send_frame(Image.fromarray(rng.integers(0, 255, (900, 900), np.uint8)), time)
        for _ in range(10):
            client.send_audio(bytes(320))


def test_a_fast_sender_waits_for_the_link_and_loses_no_frame(create_client, proxy, read_times):
    times = range(0, 60 * FRAME_COUNT, 60)
    with create_client(proxy.url, start=times[-1]) as client, ThreadPoolExecutor() as executor:
        proxy.is_forwarding.clear()
        sender = executor.submit(send_frames, client, times)
        was_blocked = not wait([sender], timeout=3).done
        proxy.is_forwarding.set()
        sender.result()
    assert sorted(read_times) == list(times)
    assert was_blocked


def test_a_live_sender_does_not_wait_and_its_newest_frame_is_sent(create_client, proxy, read_times):
    times = [index / 1000 for index in range(FRAME_COUNT)]
    with create_client(proxy.url, response_timeout=60) as client:
        proxy.is_forwarding.clear()
        send_frames(client, times)
        proxy.is_forwarding.set()
    assert max(read_times) == times[-1]
    assert proxy.byte_count < 0.75e6 * FRAME_COUNT
