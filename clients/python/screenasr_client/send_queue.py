"""The messages that a connection has not sent yet."""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from screenasr_client.protocol import Frame, ScreenText
from screenasr_client.replay_buffer import OutgoingMessage, count_screen_characters

_MAX_SCREEN_CHARACTERS = 4 * 2**20
_MAX_SCREEN_DELAY_SECONDS = 5.0  # Bounds the delay of live audio behind screens that are under that limit.


class _Entry(NamedTuple):
    message: OutgoingMessage
    due_at: float = math.inf  # Finite for a screen that can be superseded, and supersede others.


class SendQueue:
    """A screen is due when it would be shown at real-time speed, and only then supersedes earlier ones.

    A slow link therefore carries a live sender's newest screens, and all those of a faster sender.
    """

    def __init__(self) -> None:
        self.audio_bytes = 0
        self.last_screen_due_at = -math.inf
        self._last_screen_time = 0.0
        self._screen_characters = 0
        self._entries: deque[_Entry] = deque()

    @property
    def is_congested(self) -> bool:
        return self._screen_characters > _MAX_SCREEN_CHARACTERS

    def replace_messages(self, messages: Iterable[OutgoingMessage]) -> None:
        """The screens among `messages` are never dropped."""
        self._entries = deque(map(_Entry, messages))
        self._screen_characters = 0
        self.audio_bytes = sum(len(message) for message, _ in self._entries if isinstance(message, bytes))

    def put(self, message: OutgoingMessage, now: float) -> None:
        if not isinstance(message, Frame | ScreenText):
            self.audio_bytes += len(message) if isinstance(message, bytes) else 0
            self._entries.append(_Entry(message))
            return
        time = message.time or 0.0
        self.last_screen_due_at = max(self.last_screen_due_at + time - self._last_screen_time, now)
        self._last_screen_time = time
        self._screen_characters += count_screen_characters(message)
        self._entries.append(_Entry(message, self.last_screen_due_at))
        self.drop_superseded(now)

    def pop(self) -> OutgoingMessage | None:
        if not self._entries:
            return None
        self._subtract_size(entry := self._entries.popleft())
        return entry.message

    def drop_superseded(self, now: float) -> None:
        cutoff = now if self.is_congested else now - _MAX_SCREEN_DELAY_SECONDS
        retained: deque[_Entry] = deque()
        is_superseded = False
        for entry in reversed(self._entries):
            if is_superseded and entry.due_at < math.inf:
                self._subtract_size(entry)
            else:
                retained.appendleft(entry)
                is_superseded |= entry.due_at <= cutoff
        self._entries = retained

    def _subtract_size(self, entry: _Entry) -> None:
        if isinstance(entry.message, bytes):
            self.audio_bytes -= len(entry.message)
        elif isinstance(entry.message, Frame | ScreenText) and entry.due_at < math.inf:
            self._screen_characters -= count_screen_characters(entry.message)
