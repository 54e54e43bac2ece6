"""Each compatible route versus the native one, on the same server and speech."""

import json
import threading
from functools import partial

import httpx2
import numpy as np
from websockets.sync.client import connect

import screencasts
from common import run_server, time_call
from screenasr.bench.synthetic.voices import encode_wav

NATIVE = ("/v1/stream", ['{"type": "start", "partials": false}'], '{"type": "close"}', "closed")
DEEPGRAM = ("/v1/listen?encoding=linear16&sample_rate=16000", [], '{"type": "CloseStream"}', "Metadata")


def stream_over_websocket(url, wav, path, start_messages, close_message, final_type):
    def send_messages():
        for message in [
            *start_messages,
            *(wav[offset : offset + 8000] for offset in range(44, len(wav), 8000)),
            close_message,
        ]:
            socket.send(message)

    with connect(url + path) as socket:
        threading.Thread(target=send_messages).start()
        while json.loads(socket.recv())["type"] != final_type:
            pass


def post_file(http_client, wav, path):
    http_client.post(path, files={"file": wav}).raise_for_status()


def compare_routes(data, _):
    with run_server() as (_, url), httpx2.Client(base_url=f"http{url[2:]}", timeout=600) as http_client:
        for seconds, rounds in ((3, 15), (60, 3)):
            wav = encode_wav(screencasts.load_speech(data, seconds))
            pairs = {
                "OpenAI": [
                    partial(post_file, http_client, wav, f"/v1/{path}")
                    for path in ("recordings", "audio/transcriptions")
                ],
                "Deepgram": [
                    partial(stream_over_websocket, url, wav, *route) for route in (NATIVE, DEEPGRAM)
                ],
            }
            for name, runs in pairs.items():
                native_seconds, compatible_seconds = np.median(
                    [[time_call(run)[1] for run in runs] for _ in range(rounds)], axis=0
                )
                print(
                    f"{seconds} s, {name}: {compatible_seconds:.3f} s, native {native_seconds:.3f} s",
                    flush=True,
                )
