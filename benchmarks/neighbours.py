"""A live stream's lag alone, and beside one demanding client at a time, on a real server on loopback.

The control stream sends the same speech in real time in every trial, with a new slide every few seconds.
The lags are defined in live.py. The target is a mean within 1.5 times that of the control alone.
"""

import asyncio
import random
from contextlib import asynccontextmanager, suppress
from itertools import count, pairwise

import numpy as np
from PIL import Image

from common import create_parser, read_audio, run_server, time_call
from live import compute_caption_lags, compute_slide_lags, compute_word_lags, stream_media
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr_client import AsyncClient, Final

SLIDE_SECONDS = 4
COOLDOWN_SECONDS = 3  # For the last batch of the previous trial's neighbour.
LIST_LENGTH = 20_000
REQUEST_INTERVAL_SECONDS = 0.2


class Neighbours:
    """Each `send_*` method runs until it is cancelled."""

    def __init__(self, data, audio, words):
        self._audio, self._words = audio, words
        self._dense_frame = Image.open(data / "faults/dense.png")

    async def send_nothing(self, client):
        pass

    async def send_audio_at_full_speed(self, client):
        await client.send_audio(self._audio.tobytes())

    async def send_term_additions(self, client):
        for pair in pairwise(self._words):
            await client.add_terms([" ".join(pair)])
            await asyncio.sleep(REQUEST_INTERVAL_SECONDS)

    async def send_test_logs(self, client):
        for index in count():
            lines = (f"test {number} PASS" for number in range(index, index + 3300))
            await client.send_screen_text("\n".join(lines))
            await asyncio.sleep(REQUEST_INTERVAL_SECONDS)

    async def send_dense_frame(self, client):
        await client.send_frame(self._dense_frame)

    async def send_dense_4k_frame(self, client):
        await client.send_frame(Image.fromarray(np.tile(self._dense_frame, (2, 2, 1))))


@asynccontextmanager
async def run_neighbour(url, send, terms=()):
    # Leaving with an exception drops the connection; `close` would wait for the neighbour's backlog.
    with suppress(InterruptedError):
        async with AsyncClient(url, encoding="f32le", terms=terms) as client:
            task = asyncio.create_task(send(client))
            await asyncio.sleep(1)
            yield
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
            raise InterruptedError


async def measure_lags(url, audio, slides, send, terms):
    await asyncio.sleep(COOLDOWN_SECONDS)
    async with run_neighbour(url, send, terms):
        events, frame_times = await stream_media(url, audio, slides)
    return {
        "word": compute_word_lags(events),
        "final": compute_caption_lags(events, Final),
        "slide": compute_slide_lags(events, frame_times),
    }


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="of speech in each trial")
    parser.add_argument("--only", nargs="+", help="the neighbours to run, by name")
    arguments = parser.parse_args()
    audio = read_audio(arguments.data / "talks/gauge-talk.mp4")
    words = (arguments.data / "librispeech/distractors.txt").read_text().split()
    random.seed(0)
    random.shuffle(words)
    slides = [
        (
            time,
            np.asarray(
                draw_slide(words[-time - 1].title(), [" ".join(random.sample(words, 3)) for _ in range(3)])
            ),
        )
        for time in range(0, arguments.seconds - SLIDE_SECONDS + 1, SLIDE_SECONDS)
    ]
    neighbours = Neighbours(arguments.data, audio, words)
    trials = {
        "alone": (neighbours.send_nothing, ()),
        "fast-sender": (neighbours.send_audio_at_full_speed, ()),
        "term-additions": (neighbours.send_term_additions, words[:LIST_LENGTH]),
        "test-logs": (neighbours.send_test_logs, ()),
        "dense-frame": (neighbours.send_dense_frame, ()),
        "dense-4k-frame": (neighbours.send_dense_4k_frame, ()),
    }
    control_audio, baseline = audio[: arguments.seconds * 16_000], None
    with run_server() as (server, url):
        asyncio.run(stream_media(url, audio[: SLIDE_SECONDS * 16_000], slides[:1]))  # Warms the server up.
        for name, trial in trials.items():
            if baseline and arguments.only and name not in arguments.only:
                continue
            lags = asyncio.run(measure_lags(url, control_audio, slides, *trial))
            baseline = baseline or lags
            print(f"{name}:")
            for kind, values in lags.items():
                mean = np.mean(values or np.inf)
                print(
                    f"  {kind} lag: mean {mean:.2f} s ({mean / np.mean(baseline[kind]):.2f}x), "
                    f"worst {max(values, default=np.inf):.2f} s, of {len(values)}",
                    flush=True,
                )

        async def time_shutdown():
            async with run_neighbour(url, neighbours.send_dense_4k_frame):
                await asyncio.sleep(2)
                server.terminate()
                _, seconds = await asyncio.to_thread(time_call, server.wait)
                print(f"exit after SIGTERM, during a dense 4K frame: {seconds:.1f} s")

        asyncio.run(time_shutdown())


if __name__ == "__main__":
    main()
