"""Writes short screen recordings, including the demo's."""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
from PIL.Image import Image

from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.voices import Voice
from screenasr.utils.units import SAMPLE_RATE, Samples

_FRAME_RATE = 10
_PADDING_SAMPLES = 6000
_DEMO_SCENES = (
    (
        draw_slide("Our stack", ["Traefik at the edge", "Istio between services", "Dashboards in Grafana"]),
        "Requests come in through Traefik, and Istio passes them on. We watch it all in Grafana.",
    ),
    (
        draw_slide("Training", ["Models in PyTorch", "Tuned with Optuna"], "dark"),
        "Our models run on PyTorch and are tuned with Optuna.",
    ),
)


def write_demo_recording(path: Path) -> None:
    voice = Voice("ljspeech")
    write_recording(
        path,
        [
            (image, np.pad(voice.synthesize_speech(text, steady=True), _PADDING_SAMPLES))
            for image, text in _DEMO_SCENES
        ],
    )


def write_recording(path: Path, scenes: Sequence[tuple[Image, Samples]]) -> None:
    """Each image is displayed for the duration of its audio."""
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", _FRAME_RATE, {"preset": "veryfast"})
        video.cctx.width, video.cctx.height = scenes[0][0].size
        # FFmpeg 9.1's AAC encoder never returns on some 16 kHz audio.
        audio = container.add_stream("flac", SAMPLE_RATE, layout="mono")
        sample_count = frame_count = 0
        for image, speech in scenes:
            audio_frame = av.AudioFrame.from_ndarray(speech[None], "fltp", "mono")
            audio_frame.sample_rate, audio_frame.pts = SAMPLE_RATE, sample_count
            container.mux(audio.encode(audio_frame))
            sample_count += len(speech)
            video_frame = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24").reformat(format="yuv420p")
            while frame_count * SAMPLE_RATE < sample_count * _FRAME_RATE:
                video_frame.pts, frame_count = frame_count, frame_count + 1
                container.mux(video.encode(video_frame))
        container.mux([*video.encode(None), *audio.encode(None)])
