"""One stream's state, shared by its connection and the worker threads."""

import logging
import math
import time
import traceback
from collections import deque
from concurrent.futures import Future
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from screenasr.server.send_queue import SendQueue
from screenasr.server.workers.scheduler import Account
from screenasr.stream import Stream
from screenasr.terms.history import LOOKAHEAD_SECONDS
from screenasr.terms.term import USER
from screenasr.transcript import Caption
from screenasr.utils.units import FloatArray, Seconds
from screenasr_client import protocol

logger = logging.getLogger(__name__)


class AudioBlock(NamedTuple):
    samples: FloatArray
    seconds: Seconds
    end_time: Seconds  # In media time.
    received_at: float  # On the monotonic clock, like `due_at`.
    due_at: float  # When it would have arrived from a live sender.


class Barrier(NamedTuple):
    """`future` is resolved when all the audio queued before the barrier has been recognized."""

    flush: bool
    future: Future[None]


@dataclass(eq=False)
class Session:
    stream: Stream
    options: protocol.Start
    send_queue: SendQueue
    input_queue: deque[AudioBlock | Barrier] = field(default_factory=deque)
    received_seconds: Seconds = 0.0  # This and the next field have one writer each, so need no lock.
    recognized_seconds: Seconds = 0.0
    progress_sent_at: float = field(default_factory=time.monotonic)
    dropped_frame_count: int = 0
    is_shedding_frames: bool = False
    is_format_hint_sent: bool = False
    unread_screen_time: Seconds = math.inf  # Of the earliest screen that is queued or being read.
    ocr_timeout: Seconds = 0.0  # How long audio waits for unread screens; 0 in a live stream.
    ocr_waited_until: float = 0.0
    vision_account: Account = field(default_factory=Account)
    terms_account: Account = field(default_factory=Account)

    @property
    def received_time(self) -> Seconds:
        """The media time at the end of the audio received so far."""
        return self.options.start + self.received_seconds

    @property
    def queued_seconds(self) -> Seconds:
        return self.received_seconds - self.recognized_seconds

    def has_unread_screen(self, media_time: Seconds) -> bool:
        """Whether a screen that could bias the speech up to `media_time` is still unread."""
        return self.unread_screen_time <= media_time + LOOKAHEAD_SECONDS

    def send_caption(self, caption: Caption) -> None:
        fields = {
            "text": caption.text,
            "start": caption.start,
            "end": caption.end,
            "words": [asdict(word) for word in caption.words],
        }
        if caption.final:
            offsets = {"offset": caption.offset, "audio_offset": caption.audio_offset}
            self.send_queue.put(protocol.Final.model_validate(fields | offsets))
        else:
            self.send_queue.put(protocol.Partial.model_validate({**fields, "stable": caption.stable}))

    def report_format_hint(self) -> None:
        if self.stream.format_hint and not self.is_format_hint_sent:
            self.is_format_hint_sent = True
            self.send_queue.put(
                protocol.Error(code="bad_audio", message=self.stream.format_hint, fatal=False)
            )

    def report_terms(self) -> None:
        if self.options.report_terms:
            terms = [
                protocol.ActiveTerm(text=term.text, weight=round(term.weight, 3), source=term.source)
                for term in self.stream.active_terms
                if term.source != USER or self.options.report_terms != "screen"
            ]
            self.send_queue.put(protocol.ActiveTerms(terms=terms))


def log_internal_error(error: Exception) -> protocol.Error:
    """Logs the traceback without the message, which may contain user data, and returns the event to send."""
    logger.error(
        "%s in a stream:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )
    return protocol.Error(code="internal", message="the server failed on this stream", retry_after=1)
