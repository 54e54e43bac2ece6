"""Live sources: the microphone, the screen, and a recording played in real time.

Each iterator blocks the calling thread to keep real time, and ends when `stop` is set.
"""

import math
import os
import queue
import threading
import time
from collections.abc import Iterator, Sequence

import mss
import mss.darwin
from mss.models import Monitor, Monitors
from PIL import Image

from screenasr.errors import MediaError
from screenasr.media.recording import Recording
from screenasr.utils.units import SAMPLE_RATE, FloatArray, Seconds

_BLOCK_SECONDS: Seconds = 0.08
_FRAME_INTERVAL_SECONDS: Seconds = 0.5
_MICROPHONE_TIMEOUT_SECONDS: Seconds = 5.0
_WAYLAND_ERROR = (
    "cannot capture the screen on Wayland; run `screenasr serve` and share the screen from its page"
)
_NO_SCREEN_ADVICE = "--no-screen captions the audio alone"

type Region = tuple[int, int, int, int]  # Left, top, width and height.
type TimedFrame = tuple[Image.Image, Seconds | None]


class Playback:
    sample_rate = SAMPLE_RATE

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._start_time = 0.0

    def start_clock(self) -> None:
        self._start_time = time.monotonic()

    def iter_audio(self, stop: threading.Event) -> Iterator[bytes]:
        sample_count = 0
        for block in self._recording.iter_audio_blocks(_BLOCK_SECONDS):
            sample_count += len(block)
            if self._wait_until(sample_count / SAMPLE_RATE, stop):
                return
            yield block.astype("<f4").tobytes()

    def iter_frames(self, stop: threading.Event) -> Iterator[TimedFrame]:
        for frame in self._recording.iter_frames(_FRAME_INTERVAL_SECONDS):
            if self._wait_until(frame.time, stop):
                return
            yield Image.fromarray(frame.image.get_rgb()), frame.time

    def _wait_until(self, timestamp: Seconds, stop: threading.Event) -> bool:
        return stop.wait(max(self._start_time + timestamp - time.monotonic(), 0))


class Microphone:
    def __init__(self, device: str | None) -> None:
        try:
            import sounddevice  # The import fails without PortAudio, which only this class needs.
        except OSError as error:
            raise MediaError(
                "the microphone needs PortAudio (on Debian: apt install libportaudio2)"
            ) from error
        self._blocks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.overflow_count = 0
        try:
            device_id = int(device) if device and device.isdecimal() else device
            self.sample_rate = int(sounddevice.query_devices(device_id, "input")["default_samplerate"])
            self._stream = sounddevice.InputStream(
                self.sample_rate,
                int(_BLOCK_SECONDS * self.sample_rate),
                device_id,
                1,
                "float32",
                callback=self._enqueue_block,
            )
        except (sounddevice.PortAudioError, ValueError) as error:
            raise MediaError(f"cannot open the microphone: {' '.join(str(error).split())}") from error

    def iter_audio(self, stop: threading.Event) -> Iterator[bytes]:
        with self._stream:
            while not stop.is_set():
                try:
                    yield self._blocks.get(timeout=_MICROPHONE_TIMEOUT_SECONDS)
                except queue.Empty:
                    raise MediaError(
                        f"no audio from the microphone for {_MICROPHONE_TIMEOUT_SECONDS:g} s"
                    ) from None
        while not self._blocks.empty():
            yield self._blocks.get()

    def _enqueue_block(self, block: FloatArray, frame_count: int, time_info: object, status: object) -> None:
        self.overflow_count += bool(status)
        self._blocks.put(block.tobytes())


class ScreenCapture:
    def __init__(self, monitor: int, region: Region | None, ignored_regions: Sequence[Region] = ()) -> None:
        """`region` is within the monitor, and `ignored_regions` are within the capture.

        Both are in the system's screen coordinates, which on macOS are points.
        """
        # By default mss captures a Retina display at one pixel per point, too coarse for small text.
        mss.darwin.IMAGE_OPTIONS &= ~mss.darwin.kCGWindowImageNominalResolution
        self._ignored_regions = ignored_regions
        is_wayland = os.environ.get("XDG_SESSION_TYPE") == "wayland" or "WAYLAND_DISPLAY" in os.environ
        try:
            with mss.MSS() as grabber:
                self._capture_box = _get_capture_box(grabber.monitors, monitor, region)
                is_black = self._grab_image(grabber).getbbox() is None
        except mss.ScreenShotError as error:
            message = _WAYLAND_ERROR if is_wayland else f"cannot capture the screen ({error})"
            raise MediaError(f"{message}; {_NO_SCREEN_ADVICE}") from error
        if is_wayland and is_black:  # XWayland's root window does not contain the compositor's output.
            raise MediaError(f"{_WAYLAND_ERROR}; {_NO_SCREEN_ADVICE}")

    def iter_frames(self, stop: threading.Event) -> Iterator[TimedFrame]:
        try:
            with mss.MSS() as grabber:
                while not stop.is_set():
                    yield self._mask_regions(self._grab_image(grabber)), None
                    stop.wait(_FRAME_INTERVAL_SECONDS)
        except mss.ScreenShotError as error:
            raise MediaError(f"cannot capture the screen: {error}") from error

    def _grab_image(self, grabber: mss.MSS) -> Image.Image:
        screenshot = grabber.grab(self._capture_box)
        return Image.frombytes("RGB", screenshot.size, screenshot.bgra, "raw", "BGRX")

    def _mask_regions(self, image: Image.Image) -> Image.Image:
        scale = image.width / self._capture_box["width"]  # It changes with the display mode.
        for left, top, width, height in self._ignored_regions:
            right, bottom = math.ceil(scale * (left + width)), math.ceil(scale * (top + height))
            image.paste("gray", (int(scale * left), int(scale * top), right, bottom))
        return image


def _get_capture_box(monitors: Monitors, monitor: int, region: Region | None) -> Monitor:
    if not 1 <= monitor < len(monitors):
        raise MediaError(f"there is no monitor {monitor}; they are numbered 1 to {len(monitors) - 1}")
    bounds = monitors[monitor]
    left, top, width, height = region or (0, 0, bounds["width"], bounds["height"])
    if left + width > bounds["width"] or top + height > bounds["height"]:
        raise MediaError(
            f"region {region} does not fit monitor {monitor}, which is {bounds['width']} x {bounds['height']}"
        )
    return {"left": bounds["left"] + left, "top": bounds["top"] + top, "width": width, "height": height}
