"""Creates the model implementation that each option names."""

import logging
from functools import partial
from pathlib import Path

from screenasr.asr.backend import AsrBackend
from screenasr.asr.fastconformer.model import FastConformerBackend
from screenasr.asr.whisper import WhisperBackend
from screenasr.biasing.language_model import SmolLm
from screenasr.biasing.scorer import LanguageModel
from screenasr.errors import ModelError
from screenasr.nn.device import DeviceConfig
from screenasr.vision.ocr.incremental import OcrEngine
from screenasr.vision.ocr.paddle import PaddleOcrEngine
from screenasr.vision.ocr.rapidocr import RapidOcrEngine
from screenasr.vision.scene.custom_models import load_custom_scene_model
from screenasr.vision.scene.loader import SceneLoader
from screenasr.vision.scene.siglip import REPOSITORY, Siglip

log = logging.getLogger(__name__)


def load_asr_backend(model: str, device: str, precision: str) -> AsrBackend:
    kind, _, name = model.partition(":")
    return (
        WhisperBackend(name or "small", device, precision)
        if kind == "whisper"
        else FastConformerBackend(model, device, precision)
    )


def load_language_model(device_config: DeviceConfig) -> LanguageModel | None:
    """Returns None, after one warning, if it cannot be downloaded."""
    try:
        return SmolLm(device_config)
    except ModelError as error:
        log.warning("Terms are scored without the language model: %s", error)
        return None


def create_ocr_engine(ocr: str, directory: Path | None, language: str | None, threads: int) -> OcrEngine:
    kind, _, ocr_language = ocr.partition(":")
    if kind == "paddleocr":
        return PaddleOcrEngine(ocr_language or language, directory, threads)
    if ocr != "rapidocr":
        raise ModelError(f"unknown OCR {ocr!r}; use rapidocr, paddleocr or paddleocr:LANGUAGE")
    return RapidOcrEngine(directory, threads)


def create_scene_loader(name: str | None, device_config: DeviceConfig) -> SceneLoader:
    """A model that the user names is loaded at once, so that its failure is an error."""
    if name is None or name == REPOSITORY:
        return SceneLoader(partial(Siglip, device_config))
    model = load_custom_scene_model(name, device_config.device)
    return SceneLoader(lambda: model)
