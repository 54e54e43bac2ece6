"""The public stream: the core, plus the I/O that frames need."""

from collections.abc import Callable

from screenasr.asr.backend import AsrBackend
from screenasr.biasing.scorer import CandidateScorer
from screenasr.media.images import ImageInput, load_frame_image
from screenasr.pipeline.stream_state import StreamConfig, StreamState
from screenasr.utils.units import Samples, Seconds
from screenasr.vision.ocr.incremental import OcrEngine
from screenasr.vision.scene.captioning import FrameCaptioner
from screenasr.vision.scene.engine import SceneEngine
from screenasr.vision.scene.loader import SceneLoader


class Stream(StreamState):
    """One speaker's audio and screen. Create one with `Captioner.stream`.

    Frames, text and terms may be pushed from one thread while audio is pushed from another.
    The first frame loads the vision models, unless `Captioner.warm_up` has loaded them.
    """

    def __init__(
        self,
        backend: AsrBackend,
        scorer: CandidateScorer,
        vad: Callable[[Samples], list[float]],
        ocr: OcrEngine,
        scene: SceneLoader | None,
        frame_captioner: FrameCaptioner | None,
        config: StreamConfig,
    ) -> None:
        super().__init__(backend, scorer, vad, ocr, config)
        self._ocr, self._scene = ocr, scene
        # A file waits for each frame caption, so that its result is reproducible.
        self._on_new_scene = (
            frame_captioner.create_callback(self.push_frame_caption, wait=not config.live)
            if frame_captioner
            else None
        )

    def push_frame(self, image: ImageInput, time: Seconds | None = None) -> bool:
        """Reads the screen as it is from `time` on (default: now). Returns whether the terms changed."""
        frame, time = load_frame_image(image), self._resolve_time(time)
        self._ocr.load_models()
        result = self.frame_processor.process_frame(frame, time, self._load_scene_engine())
        if result.is_new_scene and self._on_new_scene:
            self._on_new_scene(frame, time)
        return result.terms_changed

    def push_text(self, text: str, time: Seconds | None = None) -> bool:
        """Like `push_frame`, for a caller that has the screen's text already."""
        return self.frame_processor.process_text(text, self._resolve_time(time), self._load_scene_engine())

    def _load_scene_engine(self) -> SceneEngine | None:
        return self._scene.load_engine() if self._scene else None
