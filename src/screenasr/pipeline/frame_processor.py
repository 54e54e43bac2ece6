"""Turns a stream's frames and screen text into terms."""

from collections.abc import Sequence
from typing import NamedTuple

from screenasr.media.images import FrameImage
from screenasr.pipeline.term_store import TermStore
from screenasr.terms.layout import CaptionFilter
from screenasr.terms.term import Term
from screenasr.text.text_line import TextLine, split_lines
from screenasr.utils.units import Seconds
from screenasr.vision.ocr.incremental import IncrementalOcr, OcrEngine
from screenasr.vision.scene.change import SceneChangeDetector
from screenasr.vision.scene.engine import SceneEngine, SceneResult


class FrameResult(NamedTuple):
    terms_changed: bool
    is_new_scene: bool


class FrameProcessor:
    """The scene engine is an argument of each call, so that its owner can load it at the first frame."""

    def __init__(self, store: TermStore, ocr: OcrEngine) -> None:
        self.domains: list[tuple[str, float]] = []
        self._store = store
        self._ocr = IncrementalOcr(ocr)
        self._caption_filter = CaptionFilter()
        self._scene_changes = SceneChangeDetector()
        self._lines: Sequence[TextLine] = ()
        self._screen_terms: list[Term] = []
        self._inferred_terms: list[Term] = []
        self._scene_result: SceneResult | None = None

    @property
    def current_terms(self) -> list[Term]:
        return [*self._screen_terms, *self._inferred_terms]

    def process_frame(self, image: FrameImage, time: Seconds, scene: SceneEngine | None) -> FrameResult:
        lines = self._ocr.read_frame(image.grey, time)
        changed = False
        if lines is not None:
            height, width = image.grey.shape
            self._lines, lines = lines, self._caption_filter.drop_captions(lines, height, time)
            changed = self._update_screen_terms(self._store.extract_terms(lines, time, width), time)
        is_new_scene = self._scene_changes.detect_change(image.grey, time)
        if scene and is_new_scene:
            text_boxes = [line.box for line in self._lines]
            self._scene_result = scene.analyze_frame(image.grey, image.get_rgb(), text_boxes, time)
        if scene and (changed or is_new_scene):
            changed |= self._update_inferred_terms(scene, time)
        return FrameResult(changed, is_new_scene)

    def process_text(self, text: str, time: Seconds, scene: SceneEngine | None) -> bool:
        """Returns whether the terms changed."""
        self._ocr.reset()
        self._lines = ()
        self._scene_changes, self._scene_result = SceneChangeDetector(), None
        changed = self._update_screen_terms(self._store.extract_terms(split_lines(text)), time)
        return changed | bool(scene and self._update_inferred_terms(scene, time))

    def _update_screen_terms(self, terms: list[Term], time: Seconds) -> bool:
        self._screen_terms = terms
        return self._store.observe_screen_terms(self._screen_terms, time)

    def _update_inferred_terms(self, scene: SceneEngine, time: Seconds) -> bool:
        self._inferred_terms, self.domains = scene.infer_terms(self._scene_result, self._screen_terms)
        return self._store.observe_inferred_terms(self._inferred_terms, time)
