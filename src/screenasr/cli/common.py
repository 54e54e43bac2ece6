"""Options and output that the commands share."""

import re
import sys
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from screenasr.errors import CasesError, ScreenASRError

if TYPE_CHECKING:
    from screenasr.bench.cases import Case


TermsFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", description="A glossary, or a PDF or PPTX deck."),
]
NoScreen = Annotated[bool, typer.Option("--no-screen", description="Do not read the screen.")]
AudioTrack = Annotated[
    int | None, typer.Option(metavar="N", description="1-based. By default, the track with speech.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", description="Replace files that exist.")]
Token = Annotated[
    str | None, typer.Option(envvar="SCREENASR_TOKEN", description="The server's access token.")
]
Cases = Annotated[
    str,
    typer.Argument(description="A JSONL, CSV or Parquet file, a directory, or a Hugging Face data set id."),
]
Columns = Annotated[
    list[str] | None, typer.Option(metavar="FIELD=NAME", description="Name a column: keyword=target.")
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", description="Distribute the work over this Ray cluster.")
]

# These files are not probed, so that a damaged one is reported and not skipped.
# fmt: off
_COMMON_MEDIA_SUFFIXES = frozenset([
    ".3gp", ".aac", ".ac3", ".aif", ".aiff", ".amr", ".avi", ".caf", ".flac", ".flv", ".m2ts", ".m4a", ".m4b",
    ".m4v", ".mka", ".mkv", ".mov", ".mp3", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".oga", ".ogg", ".ogv",
    ".opus", ".ts", ".wav", ".webm", ".wma", ".wmv",
])
# fmt: on


def find_recordings(inputs: list[Path]) -> dict[Path, Path]:
    """Maps each recording to its path relative to its input. A directory with none maps to its own name."""
    relative_paths: dict[Path, Path] = {}
    for input_path in inputs:
        recordings = {
            path: path.relative_to(input_path)
            for path in (sorted(input_path.rglob("*")) if input_path.is_dir() else [])
            if not any(part.startswith(".") for part in path.relative_to(input_path).parts)
            and _is_recording(path)
        }
        relative_paths |= recordings or {input_path: Path(input_path.name or "directory")}
    return relative_paths


def _is_recording(path: Path) -> bool:
    from screenasr.media.container import has_decodable_audio  # Slow to import.

    return path.is_file() and (path.suffix.lower() in _COMMON_MEDIA_SUFFIXES or has_decodable_audio(path))


def sanitize_terminal_text(text: object) -> str:
    """Replaces control characters, with which a file name or term could move the cursor."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def print_status(message: object) -> None:
    print(sanitize_terminal_text(message), file=sys.stderr, flush=True)


def print_error(message: object) -> None:
    print_status(f"error: {message}")


def check_writable(path: Path, overwrite: bool) -> None:
    """Call this before processing, so that an unwritable `path` wastes no work."""
    if path.is_dir():
        raise ScreenASRError(f"{path} is a directory")
    if path.is_file() and not overwrite:
        raise ScreenASRError(f"{path} exists; pass --overwrite to replace it")
    if path.exists() and not path.is_file():
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise ScreenASRError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def open_cases(source: str, columns: list[str] | None) -> Generator[list[Case]]:
    from screenasr.bench.cases import load_cases

    if any("=" not in column for column in columns or ()):
        raise CasesError("--column takes FIELD=NAME, as in keyword=target")
    with tempfile.TemporaryDirectory() as media_directory:
        yield load_cases(
            source, Path(media_directory), dict(column.split("=", 1) for column in columns or ())
        )
