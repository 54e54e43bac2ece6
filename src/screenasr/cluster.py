"""Distributes files and benchmark cases over a Ray cluster. Ray retries the tasks of a failed worker."""

import tempfile
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from screenasr.bench.systems import CaseContext, LocalSystem
from screenasr.config import ModelConfig
from screenasr.errors import MediaError, RemoteError, ScreenASRError
from screenasr.media.container import UploadedFile
from screenasr.media.recording import Recording
from screenasr.terms.term import Term
from screenasr.transcript import Transcript
from screenasr.utils.extras import import_extra
from screenasr.utils.files import open_binary
from screenasr.utils.units import Seconds

if TYPE_CHECKING:
    from screenasr.captioner import Captioner

_MAX_CORES_PER_TASK = 2  # Additional cores give more throughput as another task.
_GPUS_PER_TASK = 0.25
_MAX_RETRIES = 3
_CHUNK_BYTES = 1 << 26


class Cluster:
    """Media is transferred through Ray's object store, so the nodes need no shared file system."""

    def __init__(self, address: str, model_config: ModelConfig, live: bool = False) -> None:
        self._ray, self._model_config, self._live = import_extra("ray", "ray"), model_config, live
        try:
            self._ray.init(address, logging_level="error")
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise ScreenASRError(
                f"cannot join the Ray cluster at {address}: {str(error).splitlines()[0]}"
            ) from error
        node_core_counts = [
            int(node["Resources"].get("CPU", 0)) for node in self._ray.nodes() if node["Alive"]
        ]
        task_core_count = min(max(node_core_counts), _MAX_CORES_PER_TASK) or _MAX_CORES_PER_TASK
        # One extra task stays queued, which triggers the autoscaler.
        self.max_concurrent_tasks = sum(count // task_core_count for count in node_core_counts) + 1
        task_gpu_count = _GPUS_PER_TASK if model_config.device.startswith("cuda") else 0
        self._task = self._ray.remote(
            num_cpus=task_core_count, num_gpus=task_gpu_count, max_retries=_MAX_RETRIES, max_calls=0
        )(_execute_task)
        self._get_system_info = cache(lambda: self._run_task(_get_system_info))

    def caption_file(
        self, path: Path, terms: Sequence[Term], screen: bool, audio_track: int | None
    ) -> Transcript:
        return self._run_task(
            partial(_caption_file, terms=terms, screen=screen, audio_track=audio_track), path
        )

    def get_settings(self) -> dict[str, Any]:
        return {**self._get_system_info()[0], "live": self._live}

    def get_languages(self) -> Sequence[str] | None:
        return self._get_system_info()[1]

    def transcribe(self, audio: Path, context: CaseContext) -> tuple[str, Seconds]:
        return self._run_task(
            partial(_transcribe_case, context, self._live), audio, *filter(None, [context.frame])
        )

    def _run_task[T](self, function: Callable[..., T], *paths: Path) -> T:
        files = []
        for path in paths:
            with open_binary(path, MediaError) as file:
                files.append([self._ray.put(chunk) for chunk in iter(partial(file.read, _CHUNK_BYTES), b"")])
        try:
            result: T | ScreenASRError = self._ray.get(self._task.remote(self._model_config, function, files))
        except self._ray.exceptions.RayError as error:
            raise RemoteError(f"the Ray task failed: {type(error).__name__}") from error
        if isinstance(result, ScreenASRError):
            raise result
        return result


@cache
def _get_captioner(model_config: ModelConfig) -> Captioner:
    """Cached per Ray worker process; a process outlives its tasks."""
    import torch

    from screenasr.captioner import Captioner

    return Captioner.from_config(model_config, ocr_threads=torch.get_num_threads())


def _execute_task[T](
    model_config: ModelConfig, function: Callable[..., T], files: list[list[Any]]
) -> T | ScreenASRError:
    """Returns an error instead of raising it, since Ray would log a raised one."""
    try:
        with _download_files(files) as paths:
            return function(_get_captioner(model_config), *paths)
    except ScreenASRError as error:
        return error


@contextmanager
def _download_files(files: list[list[Any]]) -> Generator[list[UploadedFile]]:
    """Uses anonymous temporary files, so that a killed worker leaves none on disk."""
    with ExitStack() as stack:
        temporary_files = [stack.enter_context(tempfile.TemporaryFile()) for _ in files]
        for temporary_file, chunks in zip(temporary_files, files, strict=True):
            temporary_file.writelines(map(import_extra("ray", "ray").get, chunks))
        yield [UploadedFile(temporary_file) for temporary_file in temporary_files]


def _get_system_info(captioner: Captioner) -> tuple[dict[str, Any], Sequence[str] | None]:
    return LocalSystem(captioner).get_settings(), LocalSystem(captioner).get_languages()


def _caption_file(
    captioner: Captioner, file: UploadedFile, terms: Sequence[Term], screen: bool, audio_track: int | None
) -> Transcript:
    return captioner.caption(Recording(file, audio_track), terms=terms, screen=screen)


def _transcribe_case(
    context: CaseContext,
    live: bool,
    captioner: Captioner,
    audio: UploadedFile,
    frame: UploadedFile | None = None,
) -> tuple[str, Seconds]:
    return LocalSystem(captioner, live).transcribe_source(
        audio, frame.read(frame.size) if frame else None, context
    )
