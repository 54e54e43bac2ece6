"""Optional dependencies."""

from importlib import import_module
from typing import Any

from screenasr.errors import ModelError


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ModelError(f"{module} needs an extra: uv pip install '.[{extra}]' ({error})") from error
