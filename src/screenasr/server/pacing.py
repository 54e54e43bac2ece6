"""Distinguishes a live sender from one that sends faster than real time."""

from dataclasses import dataclass

from screenasr.utils.units import Seconds


@dataclass(frozen=True)
class PacingConfig:
    """How a sender's lead over real time is measured, and how long it lets the stream wait for OCR.

    Attributes:
        min_lead_seconds: A smaller lead is network jitter, and the stream is live.
        max_lead_seconds: Upper bound on the lead.
        idle_decay: Lead lost per second of waiting for the client, besides the elapsed time. It makes a
            stream live again after a burst, such as the replay that follows a reconnect.
        grace_seconds: Added to the lead of a stream that is not live, to give its OCR timeout.
    """

    min_lead_seconds: Seconds = 0.5
    max_lead_seconds: Seconds = 30.0
    idle_decay: float = 0.5
    grace_seconds: Seconds = 5.0


class LeadTracker:
    """Measures how much earlier than in real time one sequence of media timestamps arrives."""

    def __init__(self, config: PacingConfig = PacingConfig()) -> None:
        self.lead_seconds: Seconds = 0.0
        self._config = config
        self._previous_offset: Seconds | None = None

    @property
    def ocr_timeout(self) -> Seconds:
        """How long the latest message may wait for OCR; 0 for a live sender."""
        config = self._config
        return self.lead_seconds + config.grace_seconds if self.lead_seconds >= config.min_lead_seconds else 0

    def record_arrival(self, media_time: Seconds, now: float, total_idle_seconds: Seconds) -> None:
        """`total_idle_seconds` is the time that the connection has spent waiting for the client."""
        offset = media_time - now - self._config.idle_decay * total_idle_seconds
        if self._previous_offset is not None:
            lead = self.lead_seconds + offset - self._previous_offset
            self.lead_seconds = min(max(lead, 0.0), self._config.max_lead_seconds)
        self._previous_offset = offset
