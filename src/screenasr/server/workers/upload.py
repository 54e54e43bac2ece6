"""The worker that transcribes uploads, round-robin by block and at a lower priority than live streams."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor

import torch

from screenasr.errors import MediaError
from screenasr.offline import OfflineTranscription
from screenasr.server.workers.scheduler import lower_thread_priority
from screenasr.transcript import Caption
from screenasr.utils.preemption import checkpoint_hook
from screenasr.utils.units import Seconds

_MAX_DURATION_SECONDS: Seconds = 12 * 3600.0  # A small file can declare any duration.


class UploadWorker:
    def __init__(self, has_open_streams: Callable[[], bool]) -> None:
        self.busy_core_count = 0
        self._core_count, self._has_open_streams = torch.get_num_threads(), has_open_streams
        self._is_stopped = False
        self._executor = ThreadPoolExecutor(1, initializer=lower_thread_priority)

    async def run_task[T](self, task: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, self._execute_task, task)

    async def transcribe_blocks(self, transcription: OfflineTranscription) -> AsyncIterator[list[Caption]]:
        blocks = iter(transcription)
        while max(transcription.recording.duration or 0, transcription.stream.time) <= _MAX_DURATION_SECONDS:
            if (captions := await self.run_task(lambda: next(blocks, None))) is None:
                return
            yield captions
        raise MediaError(f"is longer than {_MAX_DURATION_SECONDS / 3600:g} hours")

    def stop(self) -> None:
        self._is_stopped = True
        self._executor.shutdown(cancel_futures=True)

    def _execute_task[T](self, task: Callable[[], T]) -> T:
        self.busy_core_count = max(self._core_count // 2, 1) if self._has_open_streams() else self._core_count
        torch.set_num_threads(self.busy_core_count)
        try:
            with checkpoint_hook.set(self._check_stopped):
                return task()
        finally:
            self.busy_core_count = 0

    def _check_stopped(self) -> None:
        if self._is_stopped:
            raise CancelledError
