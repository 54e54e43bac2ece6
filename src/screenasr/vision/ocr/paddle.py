"""PaddleOCR's own pipeline, for the languages that the built-in weights lack."""

import threading
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import langcodes
import numpy as np
import yaml

from screenasr.errors import ModelError
from screenasr.text.text_line import Box, TextLine
from screenasr.utils.extras import import_extra
from screenasr.utils.files import get_file_signature
from screenasr.utils.units import ImageArray
from screenasr.vision.ocr.cache import LineCache

# PaddleOCR's names that are not ISO 639 codes, by language and script or by language alone.
_LANGUAGE_NAMES = {
    "ja": "japan",
    "ko": "korean",
    "sr": "rs_cyrillic",
    "sr-Latn": "rs_latin",
    "zh": "ch",
    "zh-Hant": "chinese_cht",
}
_OPTION_PREFIXES = {"det": "text_detection", "rec": "text_recognition"}


class PaddleOcrEngine:
    def __init__(self, language: str | None, model_directory: Path | None, thread_count: int) -> None:
        """Imports PaddleOCR; the models are loaded on first use.

        Args:
            language: A BCP 47 tag such as `en-US`, or PaddleOCR's name for a language.
            model_directory: Holds `*det*` and `*rec*` model directories, which override `language`.
            thread_count: ONNX Runtime's intra-op threads; 0 selects its default.
        """
        self._paddleocr = import_extra("paddleocr", "paddleocr")
        self._language = convert_language_tag(language) if language else None
        self._model_directory = model_directory
        self._thread_count = thread_count
        self._lock = threading.Lock()

    def get_signature(self) -> str:
        paths = sorted(self._model_directory.glob("*/inference.*")) if self._model_directory else []
        return repr((version("paddleocr"), self._language, *map(get_file_signature, paths)))

    @cached_property
    def _pipeline(self) -> Any:
        directory = self._model_directory
        try:
            return self._paddleocr.PaddleOCR(
                # The default engine, paddlepaddle, has no build for Python 3.14.
                engine="onnxruntime",
                # This engine ignores the cpu_threads option.
                engine_config={"intra_op_num_threads": self._thread_count},
                # Screen content is neither rotated nor warped.
                use_doc_orientation_classify=False,
                use_doc_unwarping=False,
                use_textline_orientation=False,
                **(_read_model_options(directory) if directory else {"lang": self._language}),
            )
        except Exception as error:  # PaddleOCR raises the base class.
            raise ModelError(f"cannot start PaddleOCR: {' '.join(str(error).split())}") from error

    def load_models(self) -> None:
        _ = self._pipeline

    def read_lines(self, grey: ImageArray, cache: LineCache) -> list[TextLine]:
        with self._lock:
            (result,) = self._pipeline.predict(np.repeat(grey[..., None], 3, axis=2))
        detections = zip(
            result["rec_texts"], np.asarray(result["rec_boxes"]).tolist(), result["rec_scores"], strict=True
        )
        return [TextLine(text, Box(*box), float(score)) for text, box, score in detections]


def convert_language_tag(language: str) -> str:
    """Returns PaddleOCR's name for a BCP 47 tag. Any other `language` is returned unchanged."""
    if not langcodes.tag_is_valid(language):
        return language
    # Normalization would replace codes that PaddleOCR uses, such as "tl" with "fil".
    code = langcodes.get(language, normalize=False).language or language
    script = langcodes.get(language).maximize().script
    return _LANGUAGE_NAMES.get(f"{code}-{script}") or _LANGUAGE_NAMES.get(code, code)


def _read_model_options(model_directory: Path) -> dict[str, str]:
    options = {}
    for stage, prefix in _OPTION_PREFIXES.items():
        if not (model_paths := sorted(model_directory.glob(f"*{stage}*/inference.onnx"))):
            raise ModelError(f"the OCR model directory {model_directory} has no *{stage}*/inference.onnx")
        config = yaml.safe_load(model_paths[0].with_suffix(".yml").read_bytes())
        options[f"{prefix}_model_dir"] = str(model_paths[0].parent)
        options[f"{prefix}_model_name"] = config["Global"]["model_name"]
    return options
