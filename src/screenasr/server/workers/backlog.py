"""Limits the recognition time that fast senders take from live streams."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from screenasr.utils.units import Seconds


@dataclass(frozen=True)
class BacklogConfig:
    """What a backlog of early audio gets while any stream is live.

    Attributes:
        duty_cycle: Its fraction of the time. A batch cannot be preempted, so live audio that arrives during
            one waits for its end.
        max_deferral_seconds: How long live audio may keep postponing a batch that is due.
    """

    duty_cycle: float = 0.25
    max_deferral_seconds: Seconds = 0.5


class BacklogThrottle:
    def __init__(self, config: BacklogConfig = BacklogConfig()) -> None:
        self._config = config
        self._due_at = -math.inf
        self._batch_started_at: float | None = None

    def select_batch[T](self, live: Sequence[T], backlogged: Sequence[T], now: float) -> Sequence[T]:
        """Returns all of `live`, or the first of `backlogged`, or nothing."""
        if not backlogged or now < self._due_at + (self._config.max_deferral_seconds if live else 0):
            return live
        self._batch_started_at = now
        return backlogged[:1]

    def complete_batch(self, now: float) -> None:
        if (started_at := self._batch_started_at) is not None:
            self._due_at = started_at + (now - started_at) / self._config.duty_cycle
            self._batch_started_at = None
