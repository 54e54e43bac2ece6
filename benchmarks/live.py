"""Live captions from a real server on loopback, with real speech in real time.

Lag is measured at the client, from the end of a caption's last word to the caption's arrival. Word lag is
stricter: for every final word, from its end to the first caption that covers it.
"""

import asyncio
import time
from bisect import bisect_left
from itertools import accumulate, pairwise, takewhile

import numpy as np
from PIL import Image

from common import compute_wer, create_parser, read_audio, read_process_usage, run_server
from screenasr.bench.scoring import normalize_tokens
from screenasr.media.recording import Recording
from screenasr_client import ActiveTerms, AsyncClient, Final, Partial

BLOCK_SAMPLES = 1280


def format_percentiles(values):
    return "p50 {:.2f} s, p95 {:.2f} s".format(*np.percentile(values, [50, 95])) if values else "none"


async def stream_media(url, audio, frames):
    """Returns the events with their arrival times, and the times at which changed frames were sent."""
    async with AsyncClient(url, encoding="f32le", report_terms=True) as client:
        start_time, frame_times = time.monotonic(), []

        async def send_audio():
            for start in range(0, len(audio), BLOCK_SAMPLES):
                await asyncio.sleep(start_time + (start + BLOCK_SAMPLES) / 16_000 - time.monotonic())
                await client.send_audio(audio[start : start + BLOCK_SAMPLES].tobytes())
            await frame_task
            await client.close()

        async def send_frames():
            for frame_time, image in frames:
                await asyncio.sleep(start_time + frame_time - time.monotonic())
                if await client.send_frame(Image.fromarray(image), frame_time):
                    frame_times.append(frame_time)

        frame_task, audio_task = asyncio.create_task(send_frames()), asyncio.create_task(send_audio())
        events = [(time.monotonic() - start_time, event) async for event in client]
        await audio_task
    return events, frame_times


def select_captions(events):
    return [(arrival, event) for arrival, event in events if isinstance(event, Partial | Final)]


def select_final_words(events):
    return [word for _, event in events if isinstance(event, Final) for word in event.words]


def compute_caption_lags(events, event_type):
    return [arrival - event.end for arrival, event in events if isinstance(event, event_type)]


def compute_word_lags(events):
    captions = select_captions(events)
    covered_times = list(accumulate((event.end for _, event in captions), max))
    return [
        captions[bisect_left(covered_times, (word.start + word.end) / 2)][0] - word.end
        for word in select_final_words(events)
    ]


def compute_slide_lags(events, frame_times):
    """A slide whose terms did not arrive before the next slide has no entry."""
    updates, lags = [arrival for arrival, event in events if isinstance(event, ActiveTerms)][1:], []
    for frame_time, next_frame_time in pairwise([*frame_times, np.inf]):
        lags += [arrival - frame_time for arrival in updates if frame_time <= arrival < next_frame_time][:1]
    return lags


def print_latency(runs):
    events = [pair for run, _ in runs for pair in run]
    for event_type in (Partial, Final):
        print(
            f"  {event_type.__name__.lower()} lag:",
            format_percentiles(compute_caption_lags(events, event_type)),
        )
    word_lags, slide_lags, partials, finals = [], [], [], []
    final_word_count = rewritten_count = rewritten_stable_count = 0
    for run, frame_times in runs:
        captions, words = select_captions(run), select_final_words(run)
        word_lags += compute_word_lags(run)
        slide_lags += compute_slide_lags(run, frame_times)
        for (_, before), (_, after) in pairwise(captions):
            if isinstance(before, Partial):
                partials.append(before.text)
                finals.append(
                    " ".join(
                        word.text for word in words if before.start < word.end and word.start < before.end
                    )
                )
                old = [normalize_tokens(word.text) for word in before.words if word.start < after.end]
                new = {token for word in after.words for token in normalize_tokens(word.text)}
                is_removed = [not new.issuperset(word) for word in old]
                rewritten_count, rewritten_stable_count = (
                    rewritten_count + sum(is_removed),
                    rewritten_stable_count + sum(is_removed[: before.stable]),
                )
        final_word_count += len(words)
    print("  word lag:", format_percentiles(word_lags))
    print(
        f"  a new slide's terms: {format_percentiles(slide_lags)}, worst {max(slide_lags, default=0):.2f} s"
    )
    print(f"  partials' WER against the finals: {compute_wer(finals, partials):.1f}")
    print(f"  words rewritten, per 100 final words: {100 * rewritten_count / final_word_count:.0f}")
    print(f"  of them marked stable: {100 * rewritten_stable_count / final_word_count:.1f}")


async def stream_concurrently(url, parts):
    return await asyncio.gather(*(stream_media(url, *part) for part in parts))


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--seconds", type=int, default=180, help="of the talk, shared among the streams")
    arguments = parser.parse_args()
    talk = arguments.data / "talks/gauge-talk.mp4"
    audio = read_audio(talk)
    frames = list(takewhile(lambda frame: frame.time < arguments.seconds, Recording(talk).iter_frames(0.5)))
    with run_server() as (server, url):
        for count in arguments.streams:
            duration = arguments.seconds // count
            parts = [
                (
                    audio[start * 16_000 :][: duration * 16_000],
                    [
                        (frame_time - start, image.get_rgb())
                        for frame_time, image in frames
                        if 0 <= frame_time - start < duration
                    ],
                )
                for start in range(0, count * duration, duration)
            ]
            initial_cpu = read_process_usage(server.pid)[0]
            runs = asyncio.run(stream_concurrently(url, parts))
            cpu, memory = read_process_usage(server.pid)
            cost = (cpu - initial_cpu) / count / duration
            print(f"{count} concurrent, {duration} s each: {cost:.2f} CPU s per audio s, {memory:.0f} MB")
            print_latency(runs)


if __name__ == "__main__":
    main()
