"""Size-limited text reading, atomic writing, and file signatures."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import platformdirs

from screenasr.errors import ScreenASRError

_STAGING_DIRECTORY_NAME = ".screenasr-staging"


def get_cache_directory() -> Path:
    return Path(os.environ.get("SCREENASR_CACHE") or platformdirs.user_cache_dir("screenasr"))


def get_file_signature(path: Path) -> str:
    """The path, size and modification time, which detect a change without reading the file."""
    file_stat = path.stat()
    return f"{path.resolve()} {file_stat.st_size} {file_stat.st_mtime_ns}"


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path in the same directory, which replaces `path` if the block succeeds."""
    if path.exists() and not path.is_file():  # /dev/null or a pipe must be written to, not replaced.
        yield path
        return
    path = path.resolve()
    temporary_path = path.with_name(f".screenasr-{secrets.token_hex(6)}.tmp")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_staged(path: Path) -> Iterator[Path]:
    """Like `write_atomically`, for a large cache file: `remove_staged_files` cleans up after a killed writer.

    The temporary path has its own directory, because a library may create more temporary files beside it.
    """
    with _lock_staging_directory(path.parent, blocking=True) as staging_directory:
        staging_directory.mkdir(exist_ok=True)
        yield staging_directory / path.name
        (staging_directory / path.name).replace(path)


def remove_staged_files(directory: Path) -> None:
    """Removes what a killed `write_staged` left in `directory`. Does nothing while a writer is running."""
    with suppress(OSError):  # Includes the lock's timeout, and a read-only directory.
        if (directory / _STAGING_DIRECTORY_NAME).exists():
            with _lock_staging_directory(directory, blocking=False):
                pass


@contextmanager
def _lock_staging_directory(directory: Path, blocking: bool) -> Iterator[Path]:
    """Removes the staging directory on exit. The operating system releases a killed process's lock."""
    from filelock import FileLock  # Slow to import.

    staging_directory = directory / _STAGING_DIRECTORY_NAME
    with FileLock(f"{staging_directory}.lock", blocking=blocking):
        try:
            yield staging_directory
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


@contextmanager
def open_binary(path: Path, error_type: type[ScreenASRError]) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise error_type(f"cannot read {path}: {error.strerror}") from error


def read_text(path: Path, max_bytes: int, error_type: type[ScreenASRError]) -> str:
    with open_binary(path, error_type) as file:
        return decode_text(file, path, max_bytes, error_type)


def decode_text(file: IO[bytes], path: Path, max_bytes: int, error_type: type[ScreenASRError]) -> str:
    if len(data := file.read(max_bytes + 1)) > max_bytes:
        raise error_type(f"{path} is larger than {max_bytes // 10**6} MB")
    advice = 'save it as UTF-8 (in Excel, "CSV UTF-8")'
    try:
        text = data.decode(json.detect_encoding(data))  # UTF-8, UTF-16 or UTF-32.
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise error_type(
            f"{path} is not UTF-8 text, and does not declare its encoding "
            f"(byte {error.object[error.start]:#04x} on line {line_number}); {advice}"
        ) from error
    if "\0" in text:
        raise error_type(f"{path} is not UTF-8 text; {advice}")
    return text
