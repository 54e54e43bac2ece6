"""The worker that compiles the streams' term lists."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from screenasr.server.session import Session
from screenasr.server.workers.scheduler import FairScheduler, lower_thread_priority


class TermsWorker:
    def __init__(self, max_streams: int) -> None:
        self._scheduler = FairScheduler()
        # A paused task keeps its thread, so each stream needs one.
        self._executor = ThreadPoolExecutor(max_streams, initializer=lower_thread_priority)

    @property
    def busy_core_count(self) -> int:
        return min(self._scheduler.running_count, 1)  # The tasks share the GIL.

    async def run_task[T](self, session: Session, task: Callable[[], T]) -> T:
        def execute_task() -> T:
            with self._scheduler.schedule_task(session.terms_account):
                return task()

        return await asyncio.get_running_loop().run_in_executor(self._executor, execute_task)

    def remove_session(self, session: Session) -> None:
        self._scheduler.close_account(session.terms_account)

    def stop(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
