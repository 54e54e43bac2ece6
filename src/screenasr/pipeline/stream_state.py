"""The streaming core. Its models are injected; it opens no file or connection, and reads no clock."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from screenasr.asr.backend import AsrBackend
from screenasr.asr.language_id import LanguageTracker
from screenasr.audio.endpointing import Endpointer
from screenasr.audio.pcm import PcmConverter, convert_to_float32
from screenasr.biasing.scorer import CandidateScorer
from screenasr.errors import MediaError, ScreenASRError
from screenasr.pipeline.audio_processor import AudioProcessor
from screenasr.pipeline.format_check import FormatChecker
from screenasr.pipeline.frame_processor import FrameProcessor
from screenasr.pipeline.rescoring import recognize_batch
from screenasr.pipeline.stitching import SegmentBoundary
from screenasr.pipeline.term_store import TermStore
from screenasr.terms.term import Rejection, Term
from screenasr.transcript import Caption, Word
from screenasr.utils.units import SAMPLE_RATE, Samples, Seconds
from screenasr.vision.ocr.incremental import OcrEngine

logger = logging.getLogger(__name__)

PARTIAL_INTERVAL: Seconds = 0.32


@dataclass(frozen=True)
class StreamConfig:
    """The options of `Captioner.stream`, which documents them."""

    sample_rate: int = SAMPLE_RATE
    live: bool = True
    language: str | None = None
    start: Seconds = 0.0
    resume_from: Seconds = 0.0
    last_word: Word | None = None
    pause: Seconds | None = None


class StreamState:
    def __init__(
        self,
        backend: AsrBackend,
        scorer: CandidateScorer,
        vad: Callable[[Samples], list[float]],
        ocr: OcrEngine,
        config: StreamConfig,
    ) -> None:
        self.partial_interval: Seconds | None = PARTIAL_INTERVAL if config.live else None
        # How much of a file to queue at once: enough utterances to share decoder calls, or to fill a GPU.
        self.block_seconds: Seconds = 60.0 if backend.device_config.device.type == "cpu" else 600.0
        self._backend, self._scorer = backend, scorer
        self._converter = PcmConverter(config.sample_rate)
        self._format_checker = FormatChecker(backend, vad, config.sample_rate)
        self.format_hint: str | None = None  # Set if the sample rate or the encoding is evidently wrong.
        self._language = LanguageTracker(backend.vocabulary, config.language)
        self._terms = TermStore(backend.vocabulary, self._language)
        self.frame_processor = FrameProcessor(self._terms, ocr)
        endpointing = backend.live_endpointing if config.live else backend.offline_endpointing
        self._endpointer = Endpointer(endpointing.with_pause(config.pause), vad)
        boundary = SegmentBoundary(config.resume_from, config.last_word)
        self._audio_processor = AudioProcessor(
            backend, scorer, self._endpointer, self._terms, self._language, config.start, boundary
        )
        self._is_closed = False

    @property
    def time(self) -> Seconds:
        """The media time at the end of the audio pushed so far."""
        return self._audio_processor.time

    @property
    def finalized_time(self) -> Seconds:
        """Every word before this time has been returned in a final caption."""
        return self._audio_processor.finalized_time

    @property
    def released_time(self) -> Seconds:
        """A new stream can take over with `start=released_time, resume_from=finalized_time`."""
        return self._audio_processor.released_time

    @property
    def language(self) -> str:
        return self._language.spoken_language or self._language.language

    @property
    def active_terms(self) -> list[Term]:
        return self._terms.get_terms(self.finalized_time, self.time)

    def set_terms(self, terms: Iterable[Term | str]) -> list[Rejection]:
        """Replaces the user's terms, and returns those that cannot be used. The screen's terms stay."""
        return self._terms.update_user_terms(terms, replace_all=True)

    def add_terms(self, terms: Iterable[Term | str]) -> list[Rejection]:
        return self._terms.update_user_terms(terms, replace_all=False)

    def ban_terms(self, words: Iterable[str]) -> None:
        """Replaces the list of words that the screen may not supply. They can still be recognized."""
        self._terms.set_banned_words(words)

    def push_frame_caption(self, text: str, time: Seconds | None = None) -> bool:
        """Adds the terms of a description of the screen. Returns whether the terms changed."""
        return self._terms.observe_frame_caption(text, self._resolve_time(time))

    def push_audio(self, audio: ArrayLike) -> list[Caption]:
        """Takes float or int16 samples, as (samples,) or (samples, channels), and returns new captions."""
        self.queue_audio(audio)
        return decode_streams([self])[0]

    def flush(self) -> list[Caption]:
        """Finalizes all the audio pushed so far, as a pause would."""
        self.queue_flush()
        return decode_streams([self])[0]

    def close(self) -> list[Caption]:
        captions = self.flush()
        self._is_closed = True
        return captions

    def queue_audio(self, audio: ArrayLike) -> None:
        """Like `push_audio`, but leaves the decoding to `decode_streams`."""
        if self._is_closed:
            raise ScreenASRError("the stream is closed")
        samples = convert_to_float32(np.asarray(audio))
        self._endpointer.push_audio(self._converter.convert_samples(samples))
        self._format_checker.add_samples(samples, self.time)

    def queue_flush(self) -> None:
        self._endpointer.push_audio(self._converter.flush())
        self._endpointer.flush()
        self._format_checker.end_probe(self.time)

    def _check_format(self, captions: Sequence[Caption]) -> None:
        if hint := self._format_checker.check_format(captions, self.released_time):
            self.format_hint = hint
            logger.warning(hint)

    def _resolve_time(self, time: Seconds | None) -> Seconds:
        if time is not None and not np.isfinite(time):
            raise MediaError(f"a frame's time must be a finite number of seconds, not {time}")
        return self.time if time is None else time


def decode_streams(streams: Sequence[StreamState]) -> list[list[Caption]]:
    """Decodes the queued audio of streams that share a backend, in shared batches."""
    captions: list[list[Caption]] = [[] for _ in streams]
    while True:
        task_lists = [stream._audio_processor.create_tasks(stream.partial_interval) for stream in streams]
        requests = [task.request for tasks in task_lists for task in tasks]
        if not requests:
            for stream, stream_captions in zip(streams, captions, strict=True):
                stream._check_format(stream_captions)
            return captions
        results = iter(recognize_batch(streams[0]._backend, streams[0]._scorer, requests))
        for stream, tasks, stream_captions in zip(streams, task_lists, captions, strict=True):
            for task in tasks:
                stream_captions += stream._audio_processor.process_result(task, next(results))
