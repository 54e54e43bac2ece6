"""Translates native events to the server events of OpenAI's realtime transcription API."""

import uuid
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from screenasr.server.compatible.adapter import JsonObject
from screenasr.server.compatible.openai_format import serialize_languages, serialize_text
from screenasr.server.compatible.realtime_options import SessionConfig
from screenasr_client.protocol import Error, Event, Final, Partial, Progress, Word

_TRANSCRIPTION_EVENT = "conversation.item.input_audio_transcription"


def create_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def make_event(event_type: str, **fields: object) -> JsonObject:
    return {"type": event_type, "event_id": create_id("event"), **fields}


class PendingFlush(NamedTuple):
    time: float
    is_commit: bool  # Otherwise the client cleared the buffer.


@dataclass
class _Turn:
    item_id: str = field(default_factory=lambda: create_id("item"))
    words: list[Word] = field(default_factory=list)
    speech_end: float | None = None  # Set once `speech_started` has been sent.


class TurnTranslator:
    """Groups finals into turns. Partials give no text, because a delta cannot be revised."""

    def __init__(self) -> None:
        self.pending_flushes: deque[PendingFlush] = deque()
        self._turn = _Turn()
        self._previous_item_id: str | None = None
        self._turn_start = 0.0

    def translate_event(self, event: Event, config: SessionConfig, language: str) -> list[JsonObject]:
        if isinstance(event, Error):
            error_type = "invalid_request_error" if event.retry_after is None else "server_error"
            return [
                make_event("error", error={"type": error_type, "code": event.code, "message": event.message})
            ]
        messages: list[JsonObject] = []
        end_time: float | None = None
        if isinstance(event, Partial | Final):
            messages = self._translate_caption(event, config)
        if isinstance(event, Final | Progress):
            end_time = self._detect_turn_end(event, config.turn_pause)
        elif event.type == "flushed":
            end_time, is_commit = self.pending_flushes.popleft()
            if not is_commit:
                self._turn, self._turn_start = _Turn(), end_time
                return [make_event("input_audio_buffer.cleared")]
        return messages if end_time is None else messages + self._complete_turn(end_time, config, language)

    def _translate_caption(self, caption: Partial | Final, config: SessionConfig) -> list[JsonObject]:
        turn, messages = self._turn, []
        if config.turn_pause is not None:
            if turn.speech_end is None:
                start_ms = round(caption.start * 1000)
                messages.append(
                    make_event(
                        "input_audio_buffer.speech_started", item_id=turn.item_id, audio_start_ms=start_ms
                    )
                )
            turn.speech_end = caption.end
        flush = self._get_interrupting_flush(caption.end, config.turn_pause)
        if isinstance(caption, Final) and (flush is None or flush.is_commit):
            previous_word = turn.words[-1].text if turn.words else ""
            delta = serialize_text("delta", caption.words, bool(config.include), previous_word)
            messages.append(
                make_event(f"{_TRANSCRIPTION_EVENT}.delta", item_id=turn.item_id, content_index=0, **delta)
            )
            turn.words += caption.words
        return messages

    def _get_interrupting_flush(self, speech_end: float, pause: float | None) -> PendingFlush | None:
        """The commit or clear that ends the current turn before a pause does."""
        flush = self.pending_flushes[0] if self.pending_flushes else None
        return flush if flush and (pause is None or speech_end + pause > flush.time) else None

    def _detect_turn_end(self, event: Final | Progress, pause: float | None) -> float | None:
        speech_end = self._turn.speech_end
        if pause is None or speech_end is None or self._get_interrupting_flush(speech_end, pause):
            return None
        if isinstance(event, Final):  # Its offsets differ if it was split before a pause.
            return event.offset if event.offset == event.audio_offset else None
        # No final follows a partial that turns out to be noise.
        return speech_end if event.audio_offset > speech_end + pause else None

    def _complete_turn(self, end_time: float, config: SessionConfig, language: str) -> list[JsonObject]:
        turn, item_id = self._turn, self._turn.item_id
        messages = [
            make_event(
                "input_audio_buffer.committed", item_id=item_id, previous_item_id=self._previous_item_id
            ),
            make_event(
                f"{_TRANSCRIPTION_EVENT}.completed",
                item_id=item_id,
                content_index=0,
                usage={"type": "duration", "seconds": round(max(end_time - self._turn_start, 0.0), 3)},
                **serialize_text("transcript", turn.words, bool(config.include)),
                **serialize_languages(turn.words, language),
            ),
        ]
        if turn.speech_end is not None:
            end_ms = round(end_time * 1000)
            messages.insert(
                0, make_event("input_audio_buffer.speech_stopped", item_id=item_id, audio_end_ms=end_ms)
            )
        self._turn, self._turn_start, self._previous_item_id = _Turn(), end_time, item_id
        return messages
