"""Returns freed heap memory to the operating system."""

import ctypes
import sys

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def trim_heap() -> None:
    """glibc retains the pages of the large temporaries that loading a model frees, up to 1 GB in total."""
    if _malloc_trim:
        _malloc_trim(0)
