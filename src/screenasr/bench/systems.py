"""Systems under test: the local pipeline, and models at an OpenAI-compatible endpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from screenasr.bench.synthetic.voices import encode_wav
from screenasr.media.container import MediaSource
from screenasr.media.images import ImageInput, load_frame_image
from screenasr.media.recording import Recording
from screenasr.text.cjk import join_words
from screenasr.transcript import Caption
from screenasr.utils.openai_client import ContentPart, OpenAiClient, make_audio_part, make_image_part
from screenasr.utils.units import SAMPLE_RATE, Seconds

if TYPE_CHECKING:
    from screenasr.captioner import Captioner

_LIVE_BLOCK_SECONDS: Seconds = 0.32
_OFFLINE_BLOCK_SECONDS: Seconds = 60.0
_MAX_REPLY_TOKENS = 2000
_TRANSCRIPTION_PROMPT = (
    "Transcribe the speech in the audio exactly, in its own language. Reply with the transcript alone."
)


class CaseContext(NamedTuple):
    """The inputs that a system receives for a case, besides its audio."""

    frame: Path | None = None
    terms: tuple[str, ...] = ()
    caption: str | None = None


class System(Protocol):
    def get_settings(self) -> dict[str, Any]:
        """Everything that affects the results. It is written to reports, so it must contain no API key."""

    def get_languages(self) -> Sequence[str] | None:
        """Returns None if the languages are unrestricted."""

    def transcribe(self, audio: Path, context: CaseContext) -> tuple[str, Seconds]:
        """Returns the transcript and the audio's duration."""


@dataclass(frozen=True)
class LocalSystem:
    captioner: Captioner
    live: bool = False

    def get_settings(self) -> dict[str, Any]:
        captioner = self.captioner
        return {
            "model": captioner.model,
            "family": "ASR",
            "precision": captioner.backend.precision,
            "language": captioner.language,
            "live": self.live,
            "fingerprint": captioner.compute_fingerprint(),
        }

    def get_languages(self) -> Sequence[str] | None:
        return self.captioner.backend.vocabulary.languages

    def transcribe(self, audio: Path, context: CaseContext) -> tuple[str, Seconds]:
        return self.transcribe_source(audio, context.frame, context)

    def transcribe_source(
        self, audio: MediaSource, frame: ImageInput | None, context: CaseContext
    ) -> tuple[str, Seconds]:
        """Each call uses a new stream, so no state is shared between cases."""
        stream = self.captioner.stream(live=self.live)
        stream.set_terms(context.terms)
        if frame is not None:
            stream.push_frame(frame, 0.0)
        if context.caption:
            stream.push_frame_caption(context.caption, 0.0)
        captions: list[Caption] = []
        for block in Recording(audio).iter_audio_blocks(
            _LIVE_BLOCK_SECONDS if self.live else _OFFLINE_BLOCK_SECONDS
        ):
            captions += stream.push_audio(block)
        captions += stream.close()
        return join_words(caption.text for caption in captions if caption.final), stream.time


@dataclass(frozen=True)
class RemoteSystem:
    client: OpenAiClient
    uses_chat: bool
    family: str

    def get_settings(self) -> dict[str, Any]:
        endpoint_type = "chat" if self.uses_chat else "transcription"
        return {
            "model": self.client.model,
            "family": self.family,
            "system": endpoint_type,
            "url": self.client.url,
        }

    def get_languages(self) -> None:
        return None

    def transcribe(self, audio: Path, context: CaseContext) -> tuple[str, Seconds]:
        samples = Recording(audio).read_audio()
        wav, duration = encode_wav(samples), len(samples) / SAMPLE_RATE
        context_text = " ".join(filter(None, [context.caption, ", ".join(context.terms)]))
        if not self.uses_chat:
            return self.client.transcribe_audio(wav, context_text), duration
        parts: list[str | ContentPart] = [make_audio_part(wav)]
        if context.frame:
            parts += [
                "This was on screen during the speech:",
                make_image_part(load_frame_image(context.frame).get_rgb()),
            ]
        if context_text:
            parts.append(f"This describes the screen during the speech: {context_text}")
        return self.client.complete_chat(
            *parts, _TRANSCRIPTION_PROMPT, max_tokens=_MAX_REPLY_TOKENS
        ), duration
