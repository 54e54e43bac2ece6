"""PaddleOCR's detector and recognizer on ONNX Runtime.

RapidOCR supplies the weights. Its pipeline targets photographs: it rescales to a fixed size, fits rotated
boxes and pads every line. Screen text is axis-aligned and of any size, so this module replaces those steps.
"""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from screenasr.errors import ModelError
from screenasr.text.text_line import Box, TextLine
from screenasr.utils.files import get_file_signature
from screenasr.utils.preemption import run_checkpoint
from screenasr.utils.units import FloatArray, ImageArray
from screenasr.vision.ocr.cache import LineCache

_DETECTOR_STRIDE_PIXELS = 32
_LINE_HEIGHT_PIXELS = 48
_LINE_WIDTH_STEP_PIXELS = 16


@dataclass(frozen=True)
class RapidOcrConfig:
    """Pre- and post-processing of the two models. Lengths are in pixels.

    Attributes:
        edge_threshold: Minimum gradient, in grey levels, of a glyph's edge.
        glyph_height_range: Heights of a connected component that may be a glyph or a word.
        min_glyph_width: Minimum width of such a component.
        max_glyph_aspect: Its maximum ratio of width to height.
        min_glyph_fill: The minimum fraction of its bounding box that it covers.
        small_glyph_quantile: The quantile of glyph heights that determines the detector's input scale.
        target_glyph_height: The height of such a glyph that the detector needs.
        scale_range: Limits of the input scale.
        margin: Padding around the glyphs, after scaling.
        max_band_area: The detector's memory grows with its input, so a larger one is split into bands.
        band_overlap: Rows shared by adjacent bands.
        pixel_threshold: Text probability at which the detector's output is binarized.
        box_threshold: Minimum mean text probability of a box.
        unclip_ratio: Expansion of a box, since the detector predicts a shrunken text region.
        max_lines: Per region. More detections indicate a texture, not text.
        vertical_aspect: A box with a larger ratio of height to width is rotated, as for a chart's axis label.
        min_line_aspect: A box with a smaller ratio of width to height is an icon or a single letter.
        min_line_height: A lower box is skipped.
        line_width_range: Limits of the recognizer's input width.
        space_threshold: Summed probability at which a space is inserted. The recognizer often ranks a space
            second to blank, which concatenates words.
    """

    edge_threshold: int = 24
    glyph_height_range: tuple[int, int] = (6, 300)
    min_glyph_width: int = 3
    max_glyph_aspect: int = 20
    min_glyph_fill: float = 1 / 8
    small_glyph_quantile: float = 0.25
    target_glyph_height: float = 9.0
    scale_range: tuple[float, float] = (0.15, 1.5)
    margin: int = 16
    max_band_area: int = 960**2
    band_overlap: int = 64
    pixel_threshold: float = 0.3
    box_threshold: float = 0.5
    unclip_ratio: float = 0.8
    max_lines: int = 1000
    vertical_aspect: float = 2.5
    min_line_aspect: float = 1.2
    min_line_height: int = 6
    line_width_range: tuple[int, int] = (32, 4000)
    space_threshold: float = 0.03


class RapidOcrEngine:
    def __init__(
        self, directory: Path | None = None, thread_count: int = 0, config: RapidOcrConfig = RapidOcrConfig()
    ) -> None:
        """The models load on the first frame, since audio-only input never needs them."""
        directory = directory or Path(str(distribution("rapidocr").locate_file("rapidocr/models")))
        self.paths = {role: _find_model_file(directory, role) for role in ("det", "rec")}
        self._thread_count, self._config = thread_count, config

    @cached_property
    def _detector(self) -> onnxruntime.InferenceSession:
        return _create_session(self.paths["det"], self._thread_count)

    @cached_property
    def _recognizer(self) -> onnxruntime.InferenceSession:
        return _create_session(self.paths["rec"], self._thread_count)

    @cached_property
    def _characters(self) -> list[str]:
        characters = self._recognizer.get_modelmeta().custom_metadata_map.get("character")
        if not characters:
            raise ModelError(f"{self.paths['rec']} lacks the 'character' metadata of RapidOCR's models")
        return ["", *characters.splitlines(), " "]

    def get_signature(self) -> str:
        return repr([*map(get_file_signature, self.paths.values())])

    def load_models(self) -> None:
        _ = self._detector, self._characters

    def read_lines(self, grey: ImageArray, cache: LineCache) -> list[TextLine]:
        config, lines = self._config, []
        for box in self.detect_lines(grey)[: config.max_lines]:
            run_checkpoint()
            crop = grey[box.slices]
            if box.height > config.vertical_aspect * crop.shape[1]:
                crop = np.ascontiguousarray(np.rot90(crop, -1))
            if crop.shape[1] < config.min_line_aspect * len(crop) or len(crop) < config.min_line_height:
                continue
            if not (result := cache.get(crop)):
                cache.put(crop, result := self.recognize_line(crop))
            lines.append(TextLine(result[0], box, result[1]))
        return lines

    def detect_lines(self, grey: ImageArray) -> list[Box]:
        config, stride = self._config, _DETECTOR_STRIDE_PIXELS
        glyphs = _find_glyphs(grey, config)
        if len(glyphs) < 2:
            return []
        # Detect only within the glyphs' bounds, at the smallest scale that keeps small glyphs legible.
        glyph_height = np.quantile(glyphs[:, 3], config.small_glyph_quantile)
        scale = float(np.clip(config.target_glyph_height / glyph_height, *config.scale_range))
        margin = int(config.margin / scale)
        left, top = np.maximum(glyphs[:, :2].min(0) - margin, 0).tolist()
        right, bottom = ((glyphs[:, :2] + glyphs[:, 2:4]).max(0) + margin).tolist()
        crop = grey[top:bottom, left:right]
        size = [max(round(side * scale / stride), 1) * stride for side in crop.shape[::-1]]
        resized = np.asarray(cv2.resize(crop, size, interpolation=cv2.INTER_AREA), np.uint8)
        text_map = self._compute_text_map(resized)
        x_scale, y_scale = crop.shape[1] / size[0], crop.shape[0] / size[1]
        boxes = []
        components = cv2.connectedComponentsWithStats((text_map > config.pixel_threshold).astype(np.uint8))[2]
        for x, y, width, height, area in components[1:].tolist():
            probabilities = text_map[y : y + height, x : x + width]
            if min(width, height) >= 2 and probabilities.sum() > config.box_threshold * area:
                padding = config.unclip_ratio * (width + 1) * (height + 1) / (width + height + 2) + 0.5
                boxes.append(
                    Box(
                        max(round(left + (x - padding) * x_scale), 0),
                        max(round(top + (y - padding) * y_scale), 0),
                        min(round(left + (x + width + padding) * x_scale), grey.shape[1]),
                        min(round(top + (y + height + padding) * y_scale), grey.shape[0]),
                    )
                )
        return boxes

    def _compute_text_map(self, grey: ImageArray) -> FloatArray:
        """Returns each pixel's text probability."""
        overlap, stride = self._config.band_overlap, _DETECTOR_STRIDE_PIXELS
        text_map = np.zeros(grey.shape, np.float32)
        band_height = max(self._config.max_band_area // grey.shape[1] // stride * stride, 4 * overlap)
        for top in range(0, max(len(grey) - overlap, 1), band_height - overlap):
            run_checkpoint()
            bottom, skipped_rows = top + band_height, overlap // 2 if top else 0
            text_map[top + skipped_rows : bottom] = _run_model(self._detector, grey[top:bottom])[
                0, skipped_rows:
            ]
        return text_map

    def recognize_line(self, line: ImageArray) -> tuple[str, float]:
        """Returns the text and its confidence, by greedy CTC decoding."""
        step = _LINE_WIDTH_STEP_PIXELS
        width = line.shape[1] * _LINE_HEIGHT_PIXELS / line.shape[0]
        size = (int(np.clip(round(width / step) * step, *self._config.line_width_range)), _LINE_HEIGHT_PIXELS)
        probabilities = _run_model(self._recognizer, np.asarray(cv2.resize(line, size), np.uint8))
        labels = probabilities.argmax(1)
        emissions = np.flatnonzero((labels != 0) & (np.diff(labels, prepend=0) != 0))
        text = ""
        for previous, index in pairwise([0, *emissions.tolist()]):
            has_space = probabilities[previous + 1 : index, -1].sum() > self._config.space_threshold
            text += " " * bool(has_space) + self._characters[labels[index]]
        text = " ".join(text.split())
        return text, float(probabilities[emissions, labels[emissions]].mean()) if len(emissions) else 0.0


def _find_glyphs(grey: ImageArray, config: RapidOcrConfig) -> NDArray[np.int32]:
    """Returns left, top, width, height and area of each edge component that may be a glyph or a word."""
    gradient = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    components = cv2.connectedComponentsWithStats((gradient > config.edge_threshold).astype(np.uint8))[2][1:]
    width, height, area = components[:, 2:].T
    min_height, max_height = config.glyph_height_range
    is_glyph = (
        (height >= min_height)
        & (height <= max_height)
        & (width >= config.min_glyph_width)
        & (width < config.max_glyph_aspect * height)
        & (area > width * height * config.min_glyph_fill)
    )
    return np.asarray(components[is_glyph], np.int32)


def _run_model(session: onnxruntime.InferenceSession, grey: ImageArray) -> FloatArray:
    pixels = np.repeat((grey.astype(np.float32) / 127.5 - 1)[None, None], 3, axis=1)
    result: FloatArray = session.run(None, {session.get_inputs()[0].name: pixels})[0][0]
    return result


def _find_model_file(directory: Path, role: str) -> Path:
    paths = sorted(directory.glob(f"*{role}*.onnx"))
    if not paths:
        raise ModelError(f"the OCR model directory {directory} has no *{role}*.onnx file")
    return paths[0]


def _create_session(path: Path, thread_count: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.enable_mem_pattern = False  # A plan is cached per input shape, and these shapes rarely repeat.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # ASR needs the cores next.
    try:
        return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors derive directly from Exception.
        raise ModelError(f"cannot load the OCR model {path}: {error}") from error
