"""Requests a caption for each new scene from a remote vision-language model."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from screenasr.errors import RemoteError, ScreenASRError
from screenasr.media.images import FrameImage
from screenasr.utils.openai_client import OpenAiClient, make_image_part
from screenasr.utils.units import Seconds

_PROMPT = (
    "Describe this video frame in under 120 words. Name the things, places and actions in it, its subject "
    "or field, and the specialist terms that a speaker would use about it. Leave out passwords and keys."
)
_TIMEOUT_SECONDS: Seconds = 30.0
_BACKOFF_SECONDS: Seconds = 60.0  # After a failure, so that each scene does not wait for the timeout.

log = logging.getLogger(__name__)

type CaptionCallback = Callable[[str, Seconds], object]
type SceneCallback = Callable[[FrameImage, Seconds], None]


def create_caption_client(url: str | None, model: str | None) -> OpenAiClient | None:
    if bool(url) != bool(model):
        raise ScreenASRError("frame captioning requires both --caption-url and --caption-model")
    return OpenAiClient(url, model, _TIMEOUT_SECONDS, retries=1) if url and model else None


def describe_frame(client: OpenAiClient, image: FrameImage) -> str:
    return client.complete_chat(_PROMPT, make_image_part(image.get_rgb()))


class FrameCaptioner:
    def __init__(self, client: OpenAiClient) -> None:
        self.client = client
        self._backoff_deadline = 0.0

    def create_callback(self, on_caption: CaptionCallback, wait: bool) -> SceneCallback:
        return partial(self.caption_frame, on_caption) if wait else _CaptionWorker(self, on_caption)

    def caption_frame(self, on_caption: CaptionCallback, image: FrameImage, timestamp: Seconds) -> None:
        if time.monotonic() >= self._backoff_deadline:
            try:
                on_caption(describe_frame(self.client, image), timestamp)
            except RemoteError as error:
                self._backoff_deadline = time.monotonic() + _BACKOFF_SECONDS
                log.warning("Frame captioning failed and is suspended for %g s: %s", _BACKOFF_SECONDS, error)


class _CaptionWorker:
    """Captions one live stream's latest scene, on a thread that exits when none is pending."""

    def __init__(self, captioner: FrameCaptioner, on_caption: CaptionCallback) -> None:
        self._captioner, self._on_caption = captioner, on_caption
        self._lock = threading.Lock()
        self._pending_scene: tuple[FrameImage, Seconds] | None = None
        self._is_running = False

    def __call__(self, image: FrameImage, timestamp: Seconds) -> None:
        with self._lock:
            self._pending_scene = image, timestamp
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._process_scenes, daemon=True).start()

    def _process_scenes(self) -> None:
        while True:
            with self._lock:
                scene, self._pending_scene = self._pending_scene, None
                self._is_running = scene is not None
            if not scene:
                return
            self._captioner.caption_frame(self._on_caption, *scene)
