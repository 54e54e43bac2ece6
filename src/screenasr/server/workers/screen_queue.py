"""One stream's unread frames and screen text, in media-time order."""

import math
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from screenasr.utils.units import Seconds
from screenasr_client.protocol import Frame, Screen


@dataclass(frozen=True)
class ScreenQueueConfig:
    """When screens are read, and how many are queued.

    Attributes:
        min_interval_seconds: One screen is kept per interval of media time, and a live stream's screens are
            read at least this far apart.
        repeat_delay_seconds: Clients send only changes, so a frame with no successor after this media or
            wall-clock time is read again as a static image. Load shedding defers reading by the same time.
        max_length: Backpressure: with more queued screens, the socket is not read.
        max_characters: The same limit for their total size.
    """

    min_interval_seconds: Seconds = 0.2
    repeat_delay_seconds: Seconds = 1.0
    max_length: int = 256
    max_characters: int = 16 * 2**20


class QueuedScreen(NamedTuple):
    screen: Screen
    time: Seconds
    received_at: float  # On the monotonic clock, like `deadline`.
    deadline: float  # From then on, it supersedes all earlier screens. In a live stream, on arrival.
    is_repeat: bool = False


class ScreenQueue:
    """Not thread-safe."""

    def __init__(self, on_drop: Callable[[], None], config: ScreenQueueConfig = ScreenQueueConfig()) -> None:
        self._on_drop, self._config = on_drop, config
        self._entries: list[QueuedScreen] = []
        self._pending_repeat: QueuedScreen | None = None
        self._last_read_at = self._deferred_until = -math.inf

    @property
    def first_time(self) -> Seconds:
        return self._entries[0].time if self._entries else math.inf

    @property
    def is_full(self) -> bool:
        screens = [entry.screen for entry in self._entries if not entry.is_repeat]
        size = sum(len(screen.image if isinstance(screen, Frame) else screen.text) for screen in screens)
        return len(screens) > self._config.max_length or size > self._config.max_characters

    @property
    def due_at(self) -> float:
        """When `pop` should next be called; infinite if there is nothing to read."""
        if self._entries:
            first = self._entries[0]
            interval = 0 if first.deadline > first.received_at else self._config.min_interval_seconds
            due_at = max(first.received_at, self._last_read_at + interval)
        else:
            due_at = (
                self._last_read_at + self._config.repeat_delay_seconds if self._pending_repeat else math.inf
            )
        return max(due_at, self._deferred_until)

    def put(self, entry: QueuedScreen) -> None:
        interval = self._config.min_interval_seconds
        self.advance_time(entry.time)
        self._drop_entries(lambda queued: queued.time // interval == entry.time // interval)
        insort(self._entries, entry, key=lambda queued: queued.time)
        if self._entries[-1] is entry:
            is_frame = isinstance(entry.screen, Frame)
            self._pending_repeat = entry._replace(is_repeat=True) if is_frame else None
        self._drop_superseded(entry.received_at)

    def advance_time(self, media_time: Seconds) -> bool:
        """Returns whether the last frame has become static by `media_time`, and was queued again."""
        repeat = self._pending_repeat
        if not repeat or media_time <= repeat.time + self._config.repeat_delay_seconds:
            return False
        self._entries.append(repeat)
        self._pending_repeat = None
        return True

    def pop(self, now: float) -> QueuedScreen:
        self._last_read_at = now
        self._drop_superseded(now)
        if not self._entries:
            self.advance_time(math.inf)
        return self._entries.pop(0)

    def defer_reading(self, now: float, delay_seconds: Seconds | None = None) -> None:
        self._drop_superseded(now)
        self._deferred_until = now + (
            self._config.repeat_delay_seconds if delay_seconds is None else delay_seconds
        )

    def cancel_repeat(self, screen: Screen) -> None:
        self._drop_entries(lambda queued: queued.screen is screen)
        if self._pending_repeat and self._pending_repeat.screen is screen:
            self._pending_repeat = None

    def _drop_superseded(self, now: float) -> None:
        latest_time = max((entry.time for entry in self._entries if entry.deadline <= now), default=-math.inf)
        self._drop_entries(lambda queued: queued.time < latest_time)

    def _drop_entries(self, predicate: Callable[[QueuedScreen], bool]) -> None:
        for entry in filter(predicate, self._entries):
            if not entry.is_repeat:
                self._on_drop()
        self._entries = [entry for entry in self._entries if not predicate(entry)]
