"""Loads a checkpoint, and caches its int8 weights on disk."""

import hashlib
import json
import logging
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from safetensors import SafetensorError
from safetensors.torch import save_file

from screenasr.asr.fastconformer import nemo
from screenasr.asr.fastconformer.weight_conversion import WeightConverter
from screenasr.errors import ModelError
from screenasr.nn.device import DeviceConfig, TensorFile
from screenasr.nn.linear import Weights, detect_int8_weight_limit
from screenasr.utils.files import get_cache_directory, get_file_signature, remove_staged_files, write_staged
from screenasr.utils.hub import download_files

MODEL_ALIASES = {"tdt": "nvidia/parakeet-tdt-0.6b-v3", "ctc": "nvidia/parakeet-ctc-0.6b"}
_MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_LOAD_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    RuntimeError,
    SafetensorError,
    tarfile.TarError,
    yaml.YAMLError,
)
_INT8_CACHE_VERSION = 1  # Increment it when the output of WeightConverter changes.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    pieces: list[str]
    weights: Weights
    path: Path


def load_checkpoint(model: str, device_config: DeviceConfig) -> Checkpoint:
    read_weights: Callable[[Path], Weights]
    try:
        if model.lower().endswith(".nemo"):
            path, read_weights = Path(model).expanduser(), nemo.read_weights
            config, pieces = nemo.read_config(path)
        else:
            (config, pieces, path), read_weights = _read_metadata(model), TensorFile
        weights: Weights
        if device_config.precision == "int8":
            weights = _load_int8_weights(path, read_weights, config)
        else:
            weights = {
                name: device_config.move_tensor(tensor).contiguous()
                for name, tensor in WeightConverter(read_weights(path), config, None)
            }
    except _LOAD_ERRORS as error:
        reason = " ".join(str(error).split())[:300]
        raise ModelError(f"cannot load the model {model}: {type(error).__name__}: {reason}") from error
    return Checkpoint(config, [*pieces, "<blank>"], weights, path)


def _read_metadata(model: str) -> tuple[dict[str, Any], list[str], Path]:
    config_path, tokenizer_path, weights_path = _resolve_model_files(model)
    config = json.loads(config_path.read_bytes())
    if (model_type := config.get("model_type")) not in ("parakeet_tdt", "parakeet_ctc"):
        raise ModelError(
            f"{model} is a {model_type!r} model; only Parakeet TDT and Parakeet CTC are supported"
        )
    token_ids = json.loads(tokenizer_path.read_bytes())["model"]["vocab"]
    return config, sorted(token_ids, key=token_ids.get), weights_path


def _resolve_model_files(model: str) -> list[Path]:
    directory = Path(model).expanduser()
    if not directory.is_dir():
        return download_files(MODEL_ALIASES.get(model, model), _MODEL_FILES)
    if missing := [name for name in _MODEL_FILES if not (directory / name).is_file()]:
        raise ModelError(f"the model directory {model} does not contain {', '.join(missing)}")
    return [directory / name for name in _MODEL_FILES]


def _load_int8_weights(
    source: Path, read_weights: Callable[[Path], Weights], config: dict[str, Any]
) -> Weights:
    max_weight, directory = detect_int8_weight_limit(), get_cache_directory()
    key = repr((get_file_signature(source), config, max_weight, _INT8_CACHE_VERSION))
    path = directory / f"int8-{hashlib.sha256(key.encode()).hexdigest()[:16]}.safetensors"
    remove_staged_files(directory)
    try:
        return TensorFile(path)
    except OSError, SafetensorError:
        log.info("Preparing int8 weights, once, in %s", directory)
    weights = {
        name: tensor.contiguous()
        for name, tensor in WeightConverter(read_weights(source), config, max_weight)
    }
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with write_staged(path) as temporary_path:
            save_file(weights, temporary_path)
    except (OSError, SafetensorError) as error:
        log.warning("Cannot cache the int8 weights, so every start will convert them again: %s", error)
    return weights
