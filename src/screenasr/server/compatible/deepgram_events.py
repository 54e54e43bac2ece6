"""Translates native events to Deepgram's messages."""

import hashlib
import uuid
from collections import deque
from collections.abc import Callable

from screenasr.server.compatible.adapter import JsonObject
from screenasr.server.compatible.deepgram_format import (
    MODEL_INFO,
    MODEL_UUID,
    make_metadata,
    serialize_alternative,
)
from screenasr.server.compatible.deepgram_options import LiveOptions
from screenasr_client.protocol import Error, Event, Final, Partial, Progress, TermsSet, Word


class EventTranslator:
    def __init__(self, options: LiveOptions, get_language: Callable[[], str]) -> None:
        self._get_language = get_language
        self.digest = hashlib.sha256()
        self.received_seconds = 0.0
        self.pending_finalize_times: deque[float] = deque()  # The audio's duration at each one.
        self.pending_keyterms: deque[list[str]] = deque()
        self._options, self._request_id = options, str(uuid.uuid4())
        self._finalized_time = 0.0  # Each result starts where the previous final ended.
        self._last_word_end: float | None = None  # Of speech with no UtteranceEnd yet.
        self._is_speaking = False
        self._pending_final: Final | None = None  # Deferred, so that a Finalize's last result is marked.

    def translate_event(self, event: Event) -> list[JsonObject]:
        if isinstance(event, Partial | Final):
            return self._translate_caption(event)
        if isinstance(event, Progress):
            return self._detect_utterance_end(event.offset)
        if isinstance(event, TermsSet):
            return [
                {
                    "type": "ConfigureSuccess",
                    "request_id": self._request_id,
                    "keyterms": self.pending_keyterms.popleft(),
                }
            ]
        if isinstance(event, Error):
            return [*self._flush_pending_final(), self._translate_error(event)]
        if event.type == "flushed":
            pending_final, self._pending_final = self._pending_final, None
            end = self.pending_finalize_times.popleft()
            return [
                self._make_results(pending_final.words if pending_final else [], end, True, True)
                | {"from_finalize": True}
            ]
        return [self._make_metadata()] if event.type == "closed" else []

    def _translate_error(self, error: Error) -> JsonObject:
        if error.code == "bad_terms":
            self.pending_keyterms.popleft()
            return self.make_configure_failure("CONFIGURE_KEYTERM_LIMIT_EXCEEDED", error.message)
        variant = "SchemaError" if error.code == "bad_message" else error.code
        return {"type": "Error", "variant": variant, "description": error.message}

    def make_configure_failure(self, code: str, reason: str) -> JsonObject:
        return {
            "type": "ConfigureFailure",
            "request_id": self._request_id,
            "code": code,
            "description": reason,
        }

    def _translate_caption(self, caption: Partial | Final) -> list[JsonObject]:
        messages = [*self._flush_pending_final(), *self._detect_utterance_end(caption.start)]
        if self._options.vad_events and not self._is_speaking:
            messages.append({"type": "SpeechStarted", "channel": [0, 1], "timestamp": caption.start})
        self._is_speaking = True
        if isinstance(caption, Partial):
            if self._options.interim_results:
                messages.append(self._make_results(caption.words, caption.end, False, False))
            return messages
        self._pending_final, self._last_word_end = caption, caption.end
        self._is_speaking = caption.offset != caption.audio_offset  # They differ after a forced endpoint.
        return messages if self.pending_finalize_times else messages + self._flush_pending_final()

    def _flush_pending_final(self) -> list[JsonObject]:
        pending_final, self._pending_final = self._pending_final, None
        if not pending_final:
            return []
        is_speech_final = (
            pending_final.offset == pending_final.audio_offset and self._options.endpointing != "false"
        )
        return [self._make_results(pending_final.words, pending_final.offset, True, is_speech_final)]

    def _detect_utterance_end(self, silent_until: float) -> list[JsonObject]:
        gap_ms, end = self._options.utterance_end_ms, self._last_word_end
        if (
            gap_ms is None
            or end is None
            or self._pending_final
            or self._is_speaking
            or silent_until - end < gap_ms / 1000
        ):
            return []
        self._last_word_end = None
        return [{"type": "UtteranceEnd", "channel": [0, 1], "last_word_end": end}]

    def _make_results(
        self, native_words: list[Word], end: float, is_final: bool, is_speech_final: bool
    ) -> JsonObject:
        start, alternative = self._finalized_time, serialize_alternative(native_words, self._options)
        if alternative["words"]:
            alternative["languages"] = [self._get_language()]
        if is_final:
            self._finalized_time = max(end, start)
        return {
            "type": "Results",
            "channel_index": [0, 1],
            "start": start,
            "duration": round(max(end - start, 0.0), 3),
            "is_final": is_final,
            "speech_final": is_speech_final,
            "from_finalize": False,
            "channel": {"alternatives": [alternative]},
            "metadata": {"request_id": self._request_id, "model_info": MODEL_INFO, "model_uuid": MODEL_UUID},
        }

    def _make_metadata(self) -> JsonObject:
        return {"type": "Metadata"} | make_metadata(
            self._request_id, self.digest.hexdigest(), self.received_seconds
        )
