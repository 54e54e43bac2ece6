"""The state that a client re-sends after it reconnects, since the server keeps none for a dropped stream."""

from collections import deque
from collections.abc import Iterable
from itertools import chain, pairwise

from screenasr_client.errors import Span
from screenasr_client.protocol import (
    SAMPLE_BYTES,
    Command,
    Frame,
    FrameCaption,
    Screen,
    ScreenText,
    SetTerms,
    Start,
    Term,
)
from screenasr_client.terms import ScreenTerms, batch_terms, get_term_text

type OutgoingMessage = bytes | Frame | ScreenText | FrameCaption | SetTerms | Command

_MAX_SCREENS = 64
_MAX_SCREEN_CHARACTERS = 32 * 2**20


class ReplayBuffer:
    def __init__(self, start_message: Start, terms: Iterable[str | Term] = ()) -> None:
        self._start_message = start_message
        self._bytes_per_sample = SAMPLE_BYTES[start_message.encoding] * start_message.channels
        self.bytes_per_second = self._bytes_per_sample * start_message.sample_rate
        self.offset = start_message.resume_from
        self.last_word = start_message.last_word
        self.screen_terms = ScreenTerms()
        self._terms = {get_term_text(term): term for term in chain.from_iterable(batch_terms(terms))}
        self._screens: list[Screen] = []  # Those shown during the buffered audio.
        self._caption_message: FrameCaption | None = None
        self._banned_words = start_message.banned
        # Unacknowledged audio and unanswered requests, in order.
        self._pending_messages: deque[bytes | SetTerms | Command] = deque()
        self._released_bytes = 0
        self._total_bytes = 0
        self._lost_from: float | None = None

    @property
    def time(self) -> float:
        """The media time at the end of the audio added so far."""
        return self._to_media_time(self._total_bytes)

    @property
    def buffered_bytes(self) -> int:
        return self._total_bytes - self._released_bytes

    def add_message(self, message: OutgoingMessage) -> None:
        if isinstance(message, Frame | ScreenText):
            self._add_screen(message)
        elif isinstance(message, FrameCaption):
            self._caption_message = message
        else:
            self._pending_messages.append(message)
            self._total_bytes += len(message) if isinstance(message, bytes) else 0

    def acknowledge_audio(self, offset: float, audio_offset: float) -> None:
        """Records `offset`, and releases the audio before `audio_offset`."""
        self.offset = max(self.offset, offset)
        sample_count = int((audio_offset - self._start_message.start) * self._start_message.sample_rate)
        self._release_audio(sample_count * self._bytes_per_sample)

    def trim_audio(self, max_bytes: int) -> None:
        """Discards the oldest audio beyond `max_bytes`. Valid only between connections."""
        if self.buffered_bytes <= max_bytes:
            return
        position = self._total_bytes - max_bytes
        self._release_audio(position + -position % self._bytes_per_sample)
        if (start := self._to_media_time(self._released_bytes)) > self.offset:
            self._lost_from = self._get_unfinalized_start()
            self.offset, self.last_word = start, None

    def pop_lost_span(self) -> Span | None:
        """The unfinalized audio that `trim_audio` has discarded since the last call."""
        start, self._lost_from = self._lost_from, None
        return None if start is None else (start, self.offset)

    def get_unfinalized_span(self) -> Span | None:
        start = self._get_unfinalized_start()
        return (start, self.time) if start < self.time else None

    def complete_request(self, request: SetTerms | Command, is_accepted: bool) -> None:
        """Removes an answered request. An accepted change of terms moves into the next handshake."""
        self._pending_messages.remove(request)
        if not is_accepted or isinstance(request, Command):
            return
        if request.action == "ban":
            self._banned_words = list(map(get_term_text, request.terms))
        else:
            retained_terms = self._terms if request.action == "add" else {}
            self._terms = retained_terms | {get_term_text(term): term for term in request.terms}

    def build_handshake(self) -> tuple[Start, *tuple[SetTerms, ...]]:
        """The start message, then the terms that do not fit in it."""
        first_batch, *other_batches = batch_terms(self._terms.values())
        update = {
            "start": self._to_media_time(self._released_bytes),
            "resume_from": self.offset,
            "last_word": self.last_word,
            "terms": first_batch,
            "banned": self._banned_words,
            "report_terms": self._start_message.report_terms or "screen",  # For `screen_terms`.
        }
        additions = (SetTerms(action="add", terms=batch) for batch in other_batches)
        return self._start_message.model_copy(update=update), *additions

    def get_replay_messages(self) -> list[OutgoingMessage]:
        """Each screen precedes the audio that it was shown with."""
        position, screens = self._released_bytes, deque(self._screens)
        messages: list[OutgoingMessage] = [*self.screen_terms.build_messages(self._to_media_time(position))]
        messages += filter(None, [self._caption_message])
        for message in self._pending_messages:
            position += len(message) if isinstance(message, bytes) else 0
            is_last = isinstance(message, Command) and message.type == "close"
            while screens and (is_last or _get_time(screens[0]) <= self._to_media_time(position)):
                messages.append(screens.popleft())
            messages.append(message)
        return [*messages, *screens]

    def _get_unfinalized_start(self) -> float:
        return max(self.offset, self._start_message.start) if self._lost_from is None else self._lost_from

    def _to_media_time(self, position: int) -> float:
        return self._start_message.start + position / self.bytes_per_second

    def _release_audio(self, position: int) -> None:
        pending, requests = self._pending_messages, []
        while self._released_bytes < position and pending:
            if not isinstance(message := pending.popleft(), bytes):
                requests.append(message)
                continue
            if remainder := message[position - self._released_bytes :]:
                pending.appendleft(remainder)
            self._released_bytes += len(message) - len(remainder)
        pending.extendleft(reversed(requests))
        start = self._to_media_time(self._released_bytes)
        while len(self._screens) > 1 and _get_time(self._screens[1]) <= start:
            del self._screens[0]

    def _add_screen(self, screen: Screen) -> None:
        screens = self._screens
        if not count_screen_characters(
            screen
        ):  # The caller has hidden the screen, so no frame may be sent later.
            screens.clear()
        screens.append(screen)
        while (
            len(screens) > _MAX_SCREENS or sum(map(count_screen_characters, screens)) > _MAX_SCREEN_CHARACTERS
        ):
            durations = [_get_time(after) - _get_time(before) for before, after in pairwise(screens)]
            del screens[durations.index(min(durations))]


def _get_time(screen: Screen) -> float:
    return screen.time or 0.0


def count_screen_characters(screen: Screen) -> int:
    return len(screen.image if isinstance(screen, Frame) else screen.text)
