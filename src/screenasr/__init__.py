"""Speech recognition that reads the screen."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from screenasr.captioner import Captioner as Captioner
    from screenasr.errors import ScreenASRError as ScreenASRError
    from screenasr.stream import Stream as Stream
    from screenasr.subtitles.formats import render as render
    from screenasr.subtitles.json_transcript import read_transcript as read_transcript
    from screenasr.terms.parser import read_terms as read_terms
    from screenasr.terms.term import Rejection as Rejection
    from screenasr.terms.term import Term as Term
    from screenasr.transcript import Caption as Caption
    from screenasr.transcript import Transcript as Transcript
    from screenasr.transcript import Word as Word

# Dependencies read these at import, and every entry point imports this module first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

# Imported on first use, so that the command line starts without waiting for torch.
_EXPORT_MODULES = {
    "Caption": "transcript",
    "Captioner": "captioner",
    "Rejection": "terms.term",
    "ScreenASRError": "errors",
    "Stream": "stream",
    "Term": "terms.term",
    "Transcript": "transcript",
    "Word": "transcript",
    "read_terms": "terms.parser",
    "read_transcript": "subtitles.json_transcript",
    "render": "subtitles.formats",
}
__all__ = [*_EXPORT_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
