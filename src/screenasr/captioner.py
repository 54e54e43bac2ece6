"""Loads the models once, and captions files and streams with them."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from screenasr.asr.backend import AsrBackend, DecodeRequest
from screenasr.asr.language_id import load_language_identifier, normalize_language
from screenasr.audio.vad import VoiceActivityDetector
from screenasr.biasing.scorer import CandidateScorer, load_weights
from screenasr.config import ModelConfig
from screenasr.errors import ModelError
from screenasr.media.recording import Recording
from screenasr.model_loader import (
    create_ocr_engine,
    create_scene_loader,
    load_asr_backend,
    load_language_model,
)
from screenasr.offline import OfflineTranscription
from screenasr.pipeline.stream_state import StreamConfig
from screenasr.stream import Stream
from screenasr.terms.term import Term
from screenasr.transcript import Transcript, Word
from screenasr.utils.files import get_file_signature
from screenasr.utils.units import SAMPLE_RATE, Samples, Seconds
from screenasr.vision.scene.captioning import FrameCaptioner, create_caption_client


class Captioner:
    def __init__(
        self,
        model: str | PathLike[str] | AsrBackend = "tdt",
        *,
        device: str = "auto",
        precision: str = "auto",
        language: str | None = None,
        ocr_model: str | PathLike[str] | None = None,
        ocr_threads: int = 0,
        ocr: str = "rapidocr",
        scene: bool = True,
        scene_model: str | None = None,
        caption_url: str | None = None,
        caption_model: str | None = None,
        language_model: bool = True,
        create_vad: Callable[[], Callable[[Samples], list[float]]] = VoiceActivityDetector,
    ) -> None:
        """`model` is "tdt", "ctc", "whisper", a hub id, a directory, a .nemo file or a loaded backend."""
        self.model, self._create_vad = str(model), create_vad
        client = create_caption_client(caption_url, caption_model)
        self._frame_captioner = FrameCaptioner(client) if client else None
        self.ocr = create_ocr_engine(ocr, Path(ocr_model) if ocr_model else None, language, ocr_threads)
        self.backend = (
            load_asr_backend(self.model, device, precision) if isinstance(model, str | PathLike) else model
        )
        self.language = normalize_language(language, self.backend.vocabulary)
        uses_language_model = language_model and not self.backend.uses_prompt
        self.scorer = CandidateScorer(
            load_weights(), load_language_model(self.backend.device_config) if uses_language_model else None
        )
        self.scene = create_scene_loader(scene_model, self.backend.device_config) if scene else None

    @classmethod
    def from_config(cls, config: ModelConfig, ocr_threads: int = 0) -> Self:
        options = asdict(config)
        return cls(scene=not options.pop("no_scene"), ocr_threads=ocr_threads, **options)

    def compute_fingerprint(self) -> str:
        """Changes whenever the weights, or screenasr's own code or constants, change."""
        parts = [
            get_file_signature(self.backend.path),
            self.ocr.get_signature(),
            self.scorer.language_model is not None,
            self.scene and self.scene.get_signature(),
        ]
        if self._frame_captioner:
            parts += [self._frame_captioner.client.url, self._frame_captioner.client.model]
        digest, package = hashlib.sha256(repr(parts).encode()), Path(__file__).parent
        for path in sorted(
            path for kind in ("py", "json", "txt", "tsv") for path in package.rglob(f"*.{kind}")
        ):
            digest.update(path.read_bytes())
        return digest.hexdigest()[:16]

    def warm_up(self) -> None:
        """Loads and runs every model once, so that the first words and the first frame do not wait."""
        stream = self.stream(live=False)
        stream.set_terms(["warm"])
        stream.push_audio(silence := np.zeros(SAMPLE_RATE, np.float32))
        self.backend.decode_batch([DecodeRequest(silence)])
        self.ocr.load_models()
        if self.scene and (engine := self.scene.load_engine()):
            engine.warm_up()
        if self.scorer.language_model:
            self.scorer.language_model.score_continuations("Warm", [" up"])
        load_language_identifier()

    def stream(
        self,
        *,
        sample_rate: int = SAMPLE_RATE,
        live: bool = True,
        language: str | None = None,
        start: Seconds = 0.0,
        resume_from: Seconds = 0.0,
        last_word: Word | None = None,
        pause: Seconds | None = None,
    ) -> Stream:
        """Creates a stream.

        Args:
            sample_rate: Of the audio that will be pushed, in Hz.
            live: Return partials and low-latency finals. Otherwise utterances are longer, with no partials.
            language: A language code; by default the captioner's, or else the detected language.
            start: The media time of the first sample.
            resume_from: Words before this time are decoded but not returned.
            last_word: The last word returned before `resume_from`; it resolves a word close to that time.
            pause: The silence that ends an utterance; by default it shortens as the utterance grows.
        """
        if live and not self.backend.can_stream:
            raise ModelError("Whisper captions files only; live captions need tdt, ctc or a .nemo model")
        config = StreamConfig(
            sample_rate, live, language or self.language, start, resume_from, last_word, pause
        )
        return Stream(
            self.backend, self.scorer, self._create_vad(), self.ocr, self.scene, self._frame_captioner, config
        )

    def caption(
        self,
        path: str | PathLike[str] | Recording,
        *,
        terms: Iterable[Term | str] = (),
        screen: bool = True,
        audio_track: int | None = None,
        progress: Callable[[Seconds, Seconds | None], None] | None = None,
    ) -> Transcript:
        """Captions a recording. `progress` receives the seconds done, and the total if it is known."""
        recording = path if isinstance(path, Recording) else Recording(Path(path), audio_track)
        transcription = OfflineTranscription(self.stream(live=False), recording, terms, screen)
        for _ in transcription:
            if progress:
                progress(transcription.stream.time, recording.duration)
        return transcription.get_transcript()
