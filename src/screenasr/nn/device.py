"""Lazy tensor loading, and the choice of device and precision."""

import logging
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from torch import Tensor

from screenasr.errors import ModelError
from screenasr.nn.linear import is_x86_64, probe_onednn_operators

_DTYPES = {"int8": torch.float32, "bf16": torch.bfloat16, "fp32": torch.float32}

log = logging.getLogger(__name__)


class TensorFile(Mapping[str, Tensor]):
    """Reads one tensor at a time, so that a model is never in memory twice."""

    def __init__(self, path: Path) -> None:
        self._file = safe_open(path, "pt", backend="pread")
        self._names = frozenset(self._file.keys())

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._names:
            raise KeyError(name)
        tensor: Tensor = self._file.get_tensor(name)
        return tensor

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class DeviceConfig(NamedTuple):
    device: torch.device
    precision: str

    def move_tensor(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, _DTYPES[self.precision])


def resolve_device_config(device: str, precision: str) -> DeviceConfig:
    torch_device = _resolve_device(device)
    return DeviceConfig(torch_device, _resolve_precision(precision, torch_device))


def _resolve_device(device: str) -> torch.device:
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    device_type, _, index = device.partition(":")
    if device != "cpu" and (device_type != "cuda" or not (index or "0").isdecimal()):
        raise ModelError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")
    if device_type == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ModelError(f"torch finds no CUDA device {device!r} on this machine")
    return torch.device(device)


def _resolve_precision(precision: str, device: torch.device) -> str:
    if precision != "auto" and precision not in _DTYPES:
        raise ModelError(f"unknown precision {precision!r}; use auto, {', '.join(_DTYPES)}")
    if precision not in ("auto", "int8"):
        return precision
    if device.type != "cpu" or not is_x86_64():
        if precision == "int8":
            raise ModelError("precision 'int8' needs an x86-64 CPU; use bf16 or fp32")
        return "bf16" if device.type == "cuda" else "fp32"
    if (failure := probe_onednn_operators()) is None:
        return "int8"
    reason = f"the int8 operators of torch {torch.__version__} are unusable ({failure})"
    if precision == "int8":
        raise ModelError(f"cannot use precision 'int8': {reason}; use fp32, or install another torch version")
    _log_fallback_once(reason)
    return "fp32"


@cache
def _log_fallback_once(reason: str) -> None:
    log.warning("Falling back to fp32, which is slower and uses more memory: %s", reason)
