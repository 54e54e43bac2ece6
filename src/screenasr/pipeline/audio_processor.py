"""Turns a stream's utterances into decode requests, and their results into captions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from screenasr.asr.backend import AsrBackend, DecodeRequest, PartialState
from screenasr.asr.language_id import LanguageTracker
from screenasr.audio.endpointing import Endpointer, Span, Utterance
from screenasr.biasing.hypothesis import DecodedWord
from screenasr.biasing.scorer import CandidateScorer
from screenasr.pipeline.error_recovery import ErrorRecovery
from screenasr.pipeline.left_context import LeftContext
from screenasr.pipeline.rescoring import recognize_batch
from screenasr.pipeline.stitching import SegmentBoundary, split_segment
from screenasr.pipeline.term_store import TermStore
from screenasr.transcript import Caption, Word
from screenasr.utils.units import FRAME_SAMPLES, FRAME_SECONDS, SAMPLE_RATE, Seconds

_MIN_REQUEST_SAMPLES = 4 * FRAME_SAMPLES
_MAX_BATCH_UTTERANCES = 64


@dataclass(frozen=True)
class CaptionConfig:
    """Timing of captions. All values are seconds.

    Attributes:
        stall_timeout: Speech with no new word after which a partial restarts from a fresh state.
        stable_age: Age from which a word that two successive partials agree on is reported as stable.
        max_onset_lead: How long before the VAD's onset a word may start.
    """

    stall_timeout: Seconds = 0.9
    stable_age: Seconds = 1.0
    max_onset_lead: Seconds = 0.1


class DecodeTask(NamedTuple):
    request: DecodeRequest
    utterance: Utterance

    @property
    def start_sample(self) -> int:
        """Where the request's audio would start in the stream, if its left context were contiguous."""
        return self.utterance.start - self.request.context_frames * FRAME_SAMPLES


class _OpenUtterance(NamedTuple):
    start_sample: int
    restart_sample: int  # Where the audio of `state` starts.
    earlier_words: tuple[Word, ...]  # Decoded before `restart_sample`.
    state: PartialState


class AudioProcessor:
    def __init__(
        self,
        backend: AsrBackend,
        scorer: CandidateScorer,
        endpointer: Endpointer,
        terms: TermStore,
        language: LanguageTracker,
        start_time: Seconds,
        boundary: SegmentBoundary,
        config: CaptionConfig = CaptionConfig(),
    ) -> None:
        self._backend, self._endpointer, self._terms, self._language = backend, endpointer, terms, language
        self._start_time, self._boundary, self._config = start_time, boundary, config
        self._scorer, self._recovery = scorer, ErrorRecovery(backend, scorer)
        self._left_context = LeftContext(endpointer.config.context_window_seconds)
        self._open_utterance: _OpenUtterance | None = None
        self._partial_end_sample = 0
        self._partial_words: tuple[Word, ...] = ()

    @property
    def time(self) -> Seconds:
        return self._to_seconds(self._endpointer.received_samples)

    @property
    def finalized_time(self) -> Seconds:
        return max(self.released_time, self._boundary.time)

    @property
    def released_time(self) -> Seconds:
        return self._to_seconds(self._endpointer.released_samples)

    def create_tasks(self, partial_interval: Seconds | None) -> list[DecodeTask]:
        """The ready finals, or else one partial. Process their results in order before the next call."""
        tasks: list[DecodeTask] = []
        while len(tasks) < _MAX_BATCH_UTTERANCES and (utterance := self._endpointer.get_ready_utterance()):
            tasks.append(self._create_task(utterance, None))
            if not utterance.is_endpointed:  # The next segment's start depends on this one's words.
                break
            self._release_audio(utterance, utterance.end)
        return tasks if tasks or partial_interval is None else self._create_partial_task(partial_interval)

    def process_result(self, task: DecodeTask, decoded: list[DecodedWord]) -> list[Caption]:
        request, utterance = task
        is_in_language = self._language.accept_words(decoded, final=request.partial_state is None)
        if request.partial_state:
            return self._emit_partial(utterance, self._align_words(task, decoded) if is_in_language else [])
        if not is_in_language:
            request = replace(request, suppressed_tokens=self._language.get_suppressed_tokens())
            decoded = recognize_batch(self._backend, self._scorer, [request])[0]
        return self._emit_final(DecodeTask(request, utterance), decoded)

    def _create_partial_task(self, interval: Seconds) -> list[DecodeTask]:
        if not (utterance := self._endpointer.get_open_utterance()):
            return []
        has_new_speech = utterance.speech_spans[-1].end + FRAME_SAMPLES >= self._partial_end_sample
        if not has_new_speech or utterance.end - self._partial_end_sample < interval * SAMPLE_RATE:
            return []
        if not self._open_utterance or self._open_utterance.start_sample != utterance.start:
            self._open_utterance = _OpenUtterance(utterance.start, utterance.start, (), PartialState())
        self._partial_end_sample = utterance.end
        start = self._open_utterance.restart_sample
        remainder = utterance._replace(start=start, audio=utterance.audio[start - utterance.start :])
        return [self._create_task(remainder, self._open_utterance.state)]

    def _create_task(self, utterance: Utterance, partial_state: PartialState | None) -> DecodeTask:
        context = utterance.audio[:0] if partial_state else self._left_context.get_audio(utterance)
        audio = np.concatenate([context, utterance.audio])
        audio = np.pad(audio, (0, max(_MIN_REQUEST_SAMPLES - len(utterance.audio), 0)))
        start, end = self._to_seconds(utterance.start), self._to_seconds(utterance.end)
        tries = self._terms.get_tries(start, end, final=not partial_state)
        request = DecodeRequest(
            audio, len(context) // FRAME_SAMPLES, tries, partial_state, language_tracker=self._language
        )
        return DecodeTask(request, utterance)

    def _release_audio(self, utterance: Utterance, end_sample: int) -> None:
        self._left_context.add_utterance(utterance, end_sample)
        self._endpointer.release_audio(end_sample)

    def _emit_final(self, task: DecodeTask, decoded: list[DecodedWord]) -> list[Caption]:
        request, utterance = task
        self._open_utterance, self._partial_words = None, ()
        start, end = self._to_seconds(utterance.start), self._to_seconds(utterance.end)
        if request.context_frames:
            context_end = SegmentBoundary(start, self._boundary.last_word)
            decoded = decoded[context_end.count_emitted_words(self._to_media_time(task, decoded)) :]
        words = self._align_words(task, self._recover_errors(task, decoded))
        if utterance.is_endpointed:
            self._boundary = SegmentBoundary(max(end, self._boundary.time), words[-1] if words else None)
            resume_time = end
        else:
            words, self._boundary, resume_time = split_segment(words, start, end)
            self._release_audio(utterance, self._to_sample(resume_time))
        return [Caption(tuple(words), offset=self._boundary.time, audio_offset=resume_time)] if words else []

    def _recover_errors(self, task: DecodeTask, decoded: list[DecodedWord]) -> list[DecodedWord]:
        speech = [
            Span(*((sample - task.start_sample) // FRAME_SAMPLES for sample in span))
            for span in task.utterance.speech_spans
        ]
        if self._backend.can_stream:
            if task.utterance.is_endpointed:
                decoded = self._recovery.drop_words_after_speech(speech, decoded)
                decoded = self._recovery.drop_trailing_insertion(decoded)
            decoded = self._recovery.recover_language_switches(task.request, speech, decoded, self._language)
            for recover_words in (self._recovery.recover_lone_word, self._recovery.recover_deletions):
                recovered = recover_words(task.request, speech, decoded)
                new_words = [word for word in recovered if word not in decoded]
                if self._language.accept_words(new_words, final=False):
                    decoded = recovered
        return [] if self._recovery.is_noise(speech, decoded) else decoded

    def _emit_partial(self, utterance: Utterance, new_words: Sequence[Word]) -> list[Caption]:
        assert self._open_utterance
        words = (*self._open_utterance.earlier_words, *new_words)
        decoded_until = max(self._to_sample(words[-1].end) if words else 0, utterance.start)
        pending = sum(max(span.end - max(span.start, decoded_until), 0) for span in utterance.speech_spans)
        stall_samples = int(self._config.stall_timeout * SAMPLE_RATE)
        if pending > stall_samples:  # Cached frames can keep the model on blank indefinitely.
            restart = decoded_until if new_words else max(utterance.end - stall_samples, decoded_until)
            self._open_utterance = _OpenUtterance(
                self._open_utterance.start_sample, restart, words, PartialState()
            )
        if not new_words or words == self._partial_words:
            return []
        previous_words, self._partial_words = self._partial_words, words
        stable = takewhile(
            lambda pair: pair[0].text == pair[1].text and pair[0].end < self.time - self._config.stable_age,
            zip(words, previous_words, strict=False),
        )
        return [Caption(words, final=False, stable=len(list(stable)))]

    def _to_media_time(self, task: DecodeTask, decoded: Sequence[DecodedWord]) -> list[Word]:
        offset, words = self._to_seconds(task.start_sample), []
        for word, next_word in zip(decoded, [*decoded[1:], None], strict=False):
            frames = word.start, min(word.end, next_word.start) if next_word else word.end
            start, end = (offset + frame * FRAME_SECONDS for frame in frames)
            words.append(
                Word(
                    word.text, start, end, round(word.confidence, 4), word.source, word.origin, word.original
                )
            )
        return words

    def _align_words(self, task: DecodeTask, decoded: Sequence[DecodedWord]) -> list[Word]:
        """Clips word times to the speech spans, and drops the words that were emitted already."""
        utterance, words = task.utterance, []
        speech = [
            (self._to_seconds(span.start), self._to_seconds(span.end)) for span in utterance.speech_spans
        ]
        earliest, latest = self._to_seconds(utterance.start), self._to_seconds(utterance.end)
        for word in self._to_media_time(task, decoded):
            start, end = word.start, word.end
            # Token times extend into the adjacent pauses, which the VAD locates more precisely.
            if spans := [span for span in speech if span[1] > start]:
                onset = spans[0][0] - self._config.max_onset_lead
                start = min(max(start, onset), max(end - FRAME_SECONDS, start))
                end = min(end, max((span[1] for span in spans if span[0] < end), default=end))
            start, end = (round(min(max(time, earliest), latest), 3) for time in (start, end))
            words.append(replace(word, start=start, end=end))
        overlaps_previous = earliest < self._boundary.time - FRAME_SECONDS
        return self._boundary.get_new_words(words) if overlaps_previous else words

    def _to_seconds(self, sample: int) -> Seconds:
        return self._start_time + sample / SAMPLE_RATE

    def _to_sample(self, time: Seconds) -> int:
        return round((time - self._start_time) * SAMPLE_RATE)
