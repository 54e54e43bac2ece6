"""Synthetic screencasts over real speech, generated once and stored in the cache directory.

Each `create_*_animation` returns a function from time to state, and a function from state to image.
"""

import random
from pathlib import Path

import av
import cv2
import numpy as np

from common import read_audio, read_cases
from screenasr.bench.synthetic.drawing import draw_editor, draw_slide
from screenasr.bench.synthetic.text_cases import load_keywords
from screenasr.utils.files import get_cache_directory, write_atomically
from screenasr.utils.units import SAMPLE_RATE


def read_source_lines(name):
    text = Path(random.__file__).with_name(name).read_text("utf-8")
    return [line[:110] for line in text.splitlines() if line.strip()][100:]


def create_slides_animation(size, _):
    """Shows a new slide every 15 s."""
    fields = list(load_keywords().items())
    return lambda time: int(time // 15), lambda index: np.asarray(
        draw_slide(fields[index][0].title(), fields[index][1][:6], size=size)
    )


def create_editor_animation(size, _):
    """Scrolls smoothly by 12 lines in a second, then pauses for 3 s."""
    text_size = size[1] // 68
    page = np.asarray(
        draw_editor(
            "main.py",
            read_source_lines("argparse.py")[:320],
            size=(size[0], 500 * text_size),
            text_size=text_size,
        )
    )
    title_height = round(2.5 * text_size)

    def get_offset(time):
        return round(12 * round(1.5 * text_size) * (time // 4 + min(time % 4, 1)))

    return get_offset, lambda top: np.concatenate(
        [page[:title_height], page[title_height + top : top + size[1]]]
    )


def create_terminal_animation(size, _):
    """Prints four lines every 5 s, scrolling once it is full."""
    lines, row_count = read_source_lines("tarfile.py"), 34

    def draw_frame(step):
        return np.asarray(
            draw_editor(
                "Terminal", lines[: 20 + 4 * step][-row_count:], "dark", size, size[1] // 56, numbered=False
            )
        )

    return lambda time: int(time // 5), draw_frame


def create_motion_animation(size, data):
    """Pans over a photograph for 6 s at a time, with a moving webcam tile."""
    photos = sorted((data / "photos").glob("*.jpg"))
    width, height = size
    loaded = {}

    def draw_frame(time):
        if (index := int(time // 6)) not in loaded:
            loaded.clear()
            loaded[index] = cv2.resize(cv2.imread(photos[index])[..., ::-1], (width * 5 // 4, height))
        left = round(time % 6 / 24 * width)
        frame = loaded[index][:, left : left + width].copy()
        frame[-height // 4 :, -width // 4 :] = np.roll(
            loaded[index][: height // 4, : width // 4], round(9 * np.sin(3 * time)), 1
        )
        return frame

    return lambda time: time, draw_frame


ANIMATIONS = {
    "slides": create_slides_animation,
    "editor": create_editor_animation,
    "terminal": create_terminal_animation,
    "motion": create_motion_animation,
}


def load_speech(data, seconds):
    clips, audio = read_cases(data / "librispeech/test-clean.jsonl")[::-1], []
    while sum(map(len, audio)) < seconds * SAMPLE_RATE:
        audio += [
            read_audio(clips[len(audio) // 2 % len(clips)].audio),
            np.zeros(SAMPLE_RATE // 3, np.float32),
        ]
    return np.concatenate(audio)[: seconds * SAMPLE_RATE]


def get_screencast(data, kind, height, frame_rate, seconds):
    path = get_cache_directory() / f"screencasts/{kind}-{height}p{frame_rate}-{seconds}s.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        size = (height * 16 // 9, height)
        get_state, draw_frame = ANIMATIONS[kind](size, data)
        with write_atomically(path) as temporary_path, av.open(temporary_path, "w", "mp4") as container:
            video = container.add_stream("libx264", frame_rate, {"preset": "superfast"})
            video.cctx.width, video.cctx.height, video.cctx.thread_type = *size, "AUTO"
            audio = container.add_stream("flac", SAMPLE_RATE, layout="mono")
            audio_frame = av.AudioFrame.from_ndarray(load_speech(data, seconds)[None], "fltp", "mono")
            audio_frame.sample_rate, audio_frame.pts, state = SAMPLE_RATE, 0, None
            container.mux([*audio.encode(audio_frame), *audio.encode(None)])
            for index in range(frame_rate * seconds):
                if state != (state := get_state(index / frame_rate)):
                    video_frame = av.VideoFrame.from_ndarray(draw_frame(state), "rgb24").reformat(
                        format="yuv420p"
                    )
                video_frame.pts = index
                container.mux(video.encode(video_frame))
            container.mux(video.encode(None))
    return path
