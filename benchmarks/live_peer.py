"""One live stream of audio alone: screenasr, then WhisperLiveKit with faster-whisper small.

Install `whisperlivekit` in a separate environment, and pass the path of its `wlk` command. Lag is measured
from the end of the newest committed word to its arrival at the client.
"""

import asyncio
import json
import socket
import subprocess
import time

import numpy as np
from websockets.asyncio.client import connect

from common import (
    compute_wer,
    create_parser,
    get_whisper_directory,
    read_audio,
    read_cases,
    read_process_usage,
    run_server,
)
from live import BLOCK_SAMPLES, format_percentiles, stream_media
from screenasr_client import Final


async def stream_to_peer(port, audio):
    async with connect(f"ws://127.0.0.1:{port}/asr", ping_interval=None) as peer:
        start_time, lags, lines, committed_time = time.monotonic(), [], [], 0.0

        async def send_audio():
            for start in range(0, len(audio), BLOCK_SAMPLES):
                await asyncio.sleep(start_time + (start + BLOCK_SAMPLES) / 16_000 - time.monotonic())
                await peer.send((audio[start : start + BLOCK_SAMPLES] * 32767).astype("<i2").tobytes())
            await peer.send(b"")

        audio_task = asyncio.create_task(send_audio())
        while (message := json.loads(await peer.recv())).get("type") != "ready_to_stop":
            lines = [line for line in message.get("lines", lines) if line["text"]]
            if lines and (end := np.polyval([*map(float, lines[-1]["end"].split(":"))], 60)) > committed_time:
                lags.append(time.monotonic() - start_time - (committed_time := end))
        await audio_task
    return lags, " ".join(line["text"] for line in lines)


def wait_for_port(port, process):
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise SystemExit("the peer did not start")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("wlk")
    parser.add_argument("--port", type=int, default=8771)
    arguments = parser.parse_args()
    clips = read_cases(arguments.data / "talks/clips.jsonl")[:3]
    audio = np.concatenate([read_audio(clip.audio) for clip in clips])

    def print_result(name, lags, text, cpu):
        wer_percent, seconds = (
            compute_wer([" ".join(clip.text for clip in clips)], [text]),
            len(audio) / 16_000,
        )
        print(
            f"{name}: lag {format_percentiles(lags)}, WER {wer_percent:.1f}, "
            f"{cpu / seconds:.2f} CPU s per audio s",
            flush=True,
        )

    with run_server() as (server, url):
        initial_cpu = read_process_usage(server.pid)[0]
        finals = [
            (arrival, event)
            for arrival, event in asyncio.run(stream_media(url, audio, []))[0]
            if isinstance(event, Final)
        ]
        text = " ".join(event.text for _, event in finals)
        print_result(
            "screenasr",
            [arrival - event.end for arrival, event in finals],
            text,
            read_process_usage(server.pid)[0] - initial_cpu,
        )
    command = [
        arguments.wlk, "--host", "127.0.0.1", "--port", str(arguments.port), "--pcm-input",
        "--backend", "faster-whisper", "--backend-policy", "localagreement",
        "--model_dir", get_whisper_directory(), "--warmup-file", str(clips[1].audio), "--language", "en",
    ]  # fmt: skip
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as peer:
        try:
            wait_for_port(arguments.port, peer)
            initial_cpu = read_process_usage(peer.pid)[0]
            lags, text = asyncio.run(asyncio.wait_for(stream_to_peer(arguments.port, audio), 300))
            print_result("WhisperLiveKit", lags, text, read_process_usage(peer.pid)[0] - initial_cpu)
        finally:
            peer.terminate()


if __name__ == "__main__":
    main()
