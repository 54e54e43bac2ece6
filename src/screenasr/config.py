"""Which models to load. It imports nothing heavy, so the CLI and Ray workers can share it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ModelConfig:
    """The model options of the command line, which `cli/model_options.py` describes."""

    model: str = "tdt"
    language: str | None = None
    device: str = "auto"
    precision: str = "auto"
    ocr: str = "rapidocr"
    ocr_model: Path | None = None
    no_scene: bool = False
    scene_model: str | None = None
    caption_url: str | None = None
    caption_model: str | None = None
