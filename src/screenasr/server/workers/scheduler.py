"""Shares one core among the long computations of several streams."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass

from screenasr.utils.preemption import checkpoint_hook
from screenasr.utils.units import Seconds

_NICENESS = 5


def lower_thread_priority() -> None:
    """Gives the calling thread a lower priority than the ASR worker's."""
    if sys.platform == "linux":  # Elsewhere, niceness applies to the whole process.
        os.nice(_NICENESS)


@dataclass(frozen=True)
class SchedulerConfig:
    """How tasks take turns.

    Attributes:
        time_slice_seconds: A task runs at least this long before another may preempt it.
        usage_half_life_seconds: Decay of the run time that counts against a stream.
        max_running_tasks: Above 1, a task starts without waiting for the checkpoint of the one it preempts.
    """

    time_slice_seconds: Seconds = 0.02
    usage_half_life_seconds: Seconds = 10.0
    max_running_tasks: int = 2


@dataclass(eq=False)
class Account:
    """One stream's recent run time in one scheduler."""

    usage_seconds: Seconds = 0.0  # As of `updated_at`.
    updated_at: float = 0.0
    is_closed: bool = False


class FairScheduler:
    """Runs one task at a time, each on its caller's thread, and switches tasks at their checkpoints.

    The stream with the least recent run time goes first. A stream with little work therefore does not wait,
    and streams with much work share the rest equally.
    """

    def __init__(
        self, config: SchedulerConfig = SchedulerConfig(), get_time: Callable[[], float] = time.monotonic
    ) -> None:
        self._config, self._get_time = config, get_time
        self._condition = threading.Condition()
        self._waiting: list[Account] = []
        self._running: dict[Account, float] = {}  # With the start of their time slices.

    @property
    def running_count(self) -> int:
        return len(self._running)

    @property
    def waiting_count(self) -> int:
        return len(self._waiting)

    @contextmanager
    def schedule_task(self, account: Account) -> Iterator[None]:
        """An account may have one task at a time. Raises `CancelledError` once `account` is closed."""
        try:
            self._wait_for_turn(account)
            with checkpoint_hook.set(lambda: self._handle_checkpoint(account)):
                yield
        finally:
            with self._condition:
                self._end_slice(account)
                self._start_next_slice()

    def close_account(self, account: Account) -> None:
        with self._condition:
            account.is_closed = True
            self._condition.notify_all()

    def _handle_checkpoint(self, account: Account) -> None:
        if account.is_closed or self._get_time() - self._running[account] >= self._config.time_slice_seconds:
            self._wait_for_turn(account)

    def _wait_for_turn(self, account: Account) -> None:
        with self._condition:
            self._end_slice(account)
            self._waiting.append(account)
            self._start_next_slice()
            self._condition.wait_for(lambda: account in self._running or account.is_closed)
            if account in self._waiting:
                self._waiting.remove(account)
            if account.is_closed:
                raise CancelledError

    def _end_slice(self, account: Account) -> None:
        if account in self._running:
            now = self._get_time()
            account.usage_seconds, account.updated_at = self._get_usage(account, now), now
            del self._running[account]

    def _start_next_slice(self) -> None:
        if self._waiting and len(self._running) < self._config.max_running_tasks:
            now = self._get_time()
            first = min([*self._running, *self._waiting], key=lambda account: self._get_usage(account, now))
            if first not in self._running:
                self._waiting.remove(first)
                self._running[first] = now
                self._condition.notify_all()

    def _get_usage(self, account: Account, now: float) -> Seconds:
        decay = math.pow(0.5, (now - account.updated_at) / self._config.usage_half_life_seconds)
        return account.usage_seconds * decay + now - self._running.get(account, now)
