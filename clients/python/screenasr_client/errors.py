"""The errors that the SDK itself reports."""

from typing import Literal

from screenasr_client.protocol import Error

type Span = tuple[float, float]  # Start and end, in media seconds.


class ClientError(Exception):
    """`lost` is the span of audio that was sent but not transcribed, if the error ended a stream."""

    def __init__(
        self, code: str, message: str, retry_after: float | None = None, lost: Span | None = None
    ) -> None:
        super().__init__(f"{message}; {describe_lost_span(lost)}" if lost else message)
        self.code, self.retry_after, self.lost = code, retry_after, lost


class AudioLost(Error):
    """The event after an outage in which the buffer overflowed. The stream continues."""

    code: Literal["audio_lost"] = "audio_lost"  # type: ignore[assignment]  # No server sends this code.
    fatal: bool = False
    lost: Span


def describe_lost_span(span: Span) -> str:
    return f"the audio from {span[0]:.1f} s to {span[1]:.1f} s was not transcribed"
