"""Downloads from the Hugging Face hub. A cached model causes no network request."""

import logging
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub as hub

from screenasr.errors import CasesError, ModelError, summarize_error

log = logging.getLogger(__name__)


def download_files(repository: str, filenames: Sequence[str]) -> list[Path]:
    try:
        cached_paths = [hub.try_to_load_from_cache(repository, filename) for filename in filenames]
        if all(isinstance(path, str) for path in cached_paths):
            return [Path(str(path)) for path in cached_paths]
        total_bytes = sum(
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename)).size or 0 for filename in filenames
        )
        log.info("Downloading %s (%s MB), once", repository, f"{total_bytes / 1e6:,.0f}")
        return [Path(hub.hf_hub_download(repository, filename)) for filename in filenames]
    except Exception as error:  # The hub's errors and its HTTP client's have no common base class.
        raise ModelError(_format_download_error(repository, error)) from error


def download_dataset(repository: str) -> Path:
    try:
        return Path(hub.snapshot_download(repository, repo_type="dataset"))
    except Exception as error:
        raise CasesError(_format_download_error(repository, error)) from error


def _format_download_error(repository: str, error: Exception) -> str:
    return f"{repository} is not a local path, and cannot be downloaded: {summarize_error(error)}"
