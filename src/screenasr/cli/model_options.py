"""The options that choose models, which most commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from screenasr.config import ModelConfig

if TYPE_CHECKING:
    from screenasr.captioner import Captioner

_MODEL_OPTIONS = {
    "model": Option(
        metavar="ID|DIR",
        description="tdt, ctc, whisper[:SIZE], a Hugging Face id, a directory or a .nemo file.",
    ),
    "language": Option(description="A code such as fr. By default it is detected."),
    "device": Option(description="auto, cpu, cuda or cuda:N."),
    "precision": Option(description="auto, int8, bf16 or fp32."),
    "ocr": Option(description="rapidocr, or paddleocr[:LANGUAGE]."),
    "ocr_model": Option(metavar="DIR", description="Other PaddleOCR weights."),
    "no_scene": Option("--no-scene", description="Use only the text on screen."),
    "scene_model": Option(metavar="ID|DIR", description="Another CLIP model."),
    "caption_url": Option(
        metavar="URL", description="Send each new scene to this OpenAI-compatible vision model."
    ),
    "caption_model": Option(metavar="NAME", description="That model's name."),
}


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces the command's `models` parameter with one option for each field of `ModelConfig`."""
    model_parameters = [
        parameter.replace(annotation=Annotated[parameter.annotation, _MODEL_OPTIONS[name]])
        for name, parameter in inspect.signature(ModelConfig).parameters.items()
    ]

    @wraps(command)
    def run_command(**options: Any) -> None:
        command(models=ModelConfig(**{name: options.pop(name) for name in _MODEL_OPTIONS}), **options)

    parameters = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name != "models"
    ]
    parameters += model_parameters
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def load_captioner(models: ModelConfig, ocr_threads: int = 0) -> Captioner:
    from screenasr.captioner import Captioner  # Imports torch, which --help must not wait for.

    return Captioner.from_config(models, ocr_threads)
