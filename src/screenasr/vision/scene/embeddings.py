"""Text embeddings of a scene model: shipped with the package, or computed once and cached."""

import hashlib
import logging
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from screenasr.utils.files import get_cache_directory, write_atomically
from screenasr.utils.progress import create_progress_bar
from screenasr.utils.units import FloatArray, ImageArray

DATA_DIRECTORY = Path(__file__).parent / "data"
_BATCH_SIZE = 8
_QUANTIZATION_STEPS_PER_STD = (
    4  # About 4 bits per value after compression, at a loss of 0.3% of the variance.
)

log = logging.getLogger(__name__)


class SceneModel(Protocol):
    fingerprint: str  # Changes when the weights change.

    def embed_images(self, images: Sequence[ImageArray]) -> FloatArray: ...

    def embed_texts(self, texts: Sequence[str]) -> FloatArray: ...


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)


def get_embedding_path(model: SceneModel, texts: Sequence[str]) -> Path:
    """The file name is a hash of the weights and `texts`, so a stale file is never used."""
    name = hashlib.sha256("\n".join([model.fingerprint, *texts]).encode()).hexdigest()[:16] + ".npz"
    return (
        DATA_DIRECTORY / name
        if (DATA_DIRECTORY / name).exists()
        else get_cache_directory() / f"embeddings/{name}"
    )


def load_embeddings(model: SceneModel, texts: Sequence[str]) -> FloatArray:
    """Returns a unit vector for each text."""
    path = get_embedding_path(model, texts)
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return _dequantize_vectors(stored["codes"], stored["step"], stored["mean"])
    with create_progress_bar() as progress_bar:
        starts = progress_bar.track(
            range(0, len(texts), _BATCH_SIZE), description="Embedding the scene vocabulary, once"
        )
        vectors = normalize_vectors(
            np.concatenate([model.embed_texts(texts[start : start + _BATCH_SIZE]) for start in starts])
        )
    mean = vectors.mean(0)
    step = vectors.std(0) / _QUANTIZATION_STEPS_PER_STD + 1e-6
    codes = np.clip(np.round((vectors - mean) / step), -127, 127).astype(np.int8)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(file, codes=codes, step=step, mean=mean)
    except OSError as error:
        log.warning("Cannot cache the scene embeddings in %s: %s", path, error)
    return _dequantize_vectors(codes, step, mean)


def _dequantize_vectors(codes: NDArray[np.int8], step: FloatArray, mean: FloatArray) -> FloatArray:
    vectors: FloatArray = np.multiply(codes, step, dtype=np.float32)
    vectors += mean
    return vectors
