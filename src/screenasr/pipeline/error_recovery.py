"""Corrects a transducer's known deletions and insertions, using the VAD's speech spans as evidence."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from screenasr.asr.backend import AsrBackend, DecodeRequest
from screenasr.asr.language_id import LanguageTracker, LanguageTrackerConfig
from screenasr.audio.endpointing import Span
from screenasr.biasing.hypothesis import DecodedWord
from screenasr.biasing.scorer import CandidateScorer
from screenasr.pipeline.rescoring import recognize_batch
from screenasr.text.lexicon import normalize_key
from screenasr.utils.units import FRAME_SAMPLES

# What TDT emits for a squeak or a knock, as normalized keys.
_FILLERS = frozenset({"ah", "hm", "hmm", "huh", "mm", "mmhmm", "oh", "ooh", "uh", "um"})


@dataclass(frozen=True)
class RecoveryConfig:
    """When words count as deleted or inserted. Lengths are encoder frames.

    Attributes:
        min_missed_frames: Speech between two words that counts as a deletion.
        padding_frames: Audio added on each side of missed speech when it is decoded again.
        max_retries: How many times a gap is subdivided.
        min_confidence: Mean confidence that recovered words need, and that a lone word on a noise needs.
        min_filler_confidence: Confidence that a lone filler on a noise needs.
        min_last_word_confidence: Confidence that a short, unpunctuated last word needs.
        min_after_comma_confidence: The same, for a word of any length after a comma.
        min_silent_word_confidence: Confidence that a word needs if it starts after the speech has ended.
        max_noise_frames: An utterance with no more speech than this may be a noise.
        max_lone_word_frames: An utterance with no more speech than this is a lone word.
        min_lone_word_confidence: A lone word with less is decoded again, without its left context.
    """

    min_missed_frames: int = 7
    padding_frames: int = 3
    max_retries: int = 3
    min_confidence: float = 0.7
    min_filler_confidence: float = 0.95
    min_last_word_confidence: float = 0.6
    min_after_comma_confidence: float = 0.85
    min_silent_word_confidence: float = 0.5
    max_noise_frames: int = 5
    max_lone_word_frames: int = 8
    min_lone_word_confidence: float = 0.9


class ErrorRecovery:
    """`speech` arguments are the VAD's spans, in frames from the start of the request's audio."""

    def __init__(
        self, backend: AsrBackend, scorer: CandidateScorer, config: RecoveryConfig = RecoveryConfig()
    ) -> None:
        self._backend, self._scorer, self._config = backend, scorer, config

    def recover_deletions(
        self, request: DecodeRequest, speech: Sequence[Span], words: list[DecodedWord]
    ) -> list[DecodedWord]:
        """TDT can emit blanks through a whole phrase, yet recognize that phrase in isolation."""
        frame_count = len(request.audio) // FRAME_SAMPLES
        gaps = self._find_gaps(Span(request.context_frames, frame_count), speech, words)
        pending = [(gap, self._config.max_retries) for gap in gaps]
        while pending:
            gap, retries = pending.pop()
            found = [] if gap == (0, frame_count) else self._decode_span(request, gap)
            if _compute_mean_confidence(found) > self._config.min_confidence:
                words = sorted([*words, *found], key=lambda word: word.start)
                remaining = self._find_gaps(gap, speech, found)
            else:
                remaining = self._split_at_pause(gap, speech)
            pending += [(part, retries - 1) for part in remaining if retries]
        return words

    def recover_lone_word(
        self, request: DecodeRequest, speech: Sequence[Span], words: list[DecodedWord]
    ) -> list[DecodedWord]:
        """Left context has no pause at its end, so TDT may garble or double a lone word after it."""
        config, confidence = self._config, _compute_mean_confidence(words)
        is_lone_word = bool(words) and _sum_lengths(speech) <= config.max_lone_word_frames
        if not (request.context_frames and is_lone_word) or confidence >= config.min_lone_word_confidence:
            return words
        found = self._decode_span(request, Span(request.context_frames, len(request.audio) // FRAME_SAMPLES))
        return found if _compute_mean_confidence(found) > max(confidence, config.min_confidence) else words

    def recover_language_switches(
        self,
        request: DecodeRequest,
        speech: Sequence[Span],
        words: list[DecodedWord],
        tracker: LanguageTracker,
    ) -> list[DecodedWord]:
        """TDT tends to keep one language for a whole utterance, and garbles a sentence in another.

        If the sentences differ in language, each one that has a low-confidence word is decoded in isolation.
        """
        ends = [index for index, word in enumerate(words[:-1], 1) if word.text.endswith((".", "?", "!"))]
        sentences = {start: words[start:end] for start, end in pairwise([0, *ends, len(words)])}
        uncertain_sentences = {
            start: sentence
            for start, sentence in sentences.items()
            if any(word.confidence < self._config.min_confidence for word in sentence)
        }
        if not ends or not uncertain_sentences:
            return words
        if len({_identify_language(sentence, tracker) for sentence in sentences.values()}) == 1:
            return words
        for start, sentence in uncertain_sentences.items():
            end = start + len(sentence)
            bounds = Span(
                words[start - 1].end if start else request.context_frames,
                words[end].start if end < len(words) else len(request.audio) // FRAME_SAMPLES,
            )
            for span in self._find_gaps(bounds, speech, []):
                found = self._decode_span(request, span)
                # A decode that omits the difficult words is also more confident.
                if _compute_mean_confidence(found) > _compute_mean_confidence(sentence) and 4 * len(
                    found
                ) >= 3 * len(sentence):
                    sentences[start] = found
        return [word for sentence in sentences.values() for word in sentence]

    def drop_trailing_insertion(self, words: list[DecodedWord]) -> list[DecodedWord]:
        """When audio ends mid-sentence, especially at a comma, TDT may emit a predicted next word."""
        if len(words) < 2 or not words[-1].text.isalpha() or not self._backend.vocabulary.has_punctuation:
            return words
        if words[-2].text.endswith(","):
            threshold = self._config.min_after_comma_confidence
        else:  # A long word is more often a substitution than an insertion.
            is_short = len(words[-1].text) <= 4 and not words[-1].source
            threshold = self._config.min_last_word_confidence * is_short
        return words[:-1] if words[-1].confidence < threshold else words

    def drop_words_after_speech(self, speech: Sequence[Span], words: list[DecodedWord]) -> list[DecodedWord]:
        """In the silence after a short utterance, TDT may complete the sentence at very low confidence."""
        speech_end, threshold = (
            max((span.end for span in speech), default=0),
            self._config.min_silent_word_confidence,
        )
        return [word for word in words if word.start <= speech_end or word.confidence >= threshold]

    def is_noise(self, speech: Sequence[Span], words: Sequence[DecodedWord]) -> bool:
        """TDT emits a filler, or a low-confidence "Yeah.", for a noise that the VAD classified as speech."""
        config = self._config
        if _sum_lengths(speech) > config.max_noise_frames or len(words) != 1 or words[0].source:
            return False
        threshold = config.min_filler_confidence if is_filler(words[0].text) else config.min_confidence
        return words[0].confidence < threshold

    def _decode_span(self, request: DecodeRequest, span: Span) -> list[DecodedWord]:
        """Decodes `span` with no context. The words' frames stay relative to the request's audio."""
        audio = request.audio[span.start * FRAME_SAMPLES : span.end * FRAME_SAMPLES]
        (words,) = recognize_batch(
            self._backend, self._scorer, [replace(request, audio=audio, context_frames=0)]
        )
        return [
            word._replace(start=word.start + span.start, end=word.end + span.start)
            for word in self.drop_trailing_insertion(words)
        ]

    def _find_gaps(self, bounds: Span, speech: Sequence[Span], words: Sequence[DecodedWord]) -> list[Span]:
        gaps, padding = [], self._config.padding_frames
        starts = [bounds.start, *(word.end for word in words)]
        for start, end in zip(starts, [*(word.start for word in words), bounds.end], strict=True):
            missed = _clip_spans(speech, Span(start + bool(words), end))
            is_long_enough = not words or _sum_lengths(missed) >= self._config.min_missed_frames
            if missed and end - start >= 4 and is_long_enough:
                gaps.append(Span(max(missed[0].start - padding, start), min(missed[-1].end + padding, end)))
        return gaps

    def _split_at_pause(self, gap: Span, speech: Sequence[Span]) -> list[Span]:
        """The parts before and after the gap's longest pause; empty if it has no pause."""
        pauses = [
            (after.start - before.end, (before.end + after.start) // 2)
            for before, after in pairwise(_clip_spans(speech, gap))
        ]
        if not pauses:
            return []
        middle = max(pauses)[1]
        parts = Span(gap.start, middle), Span(middle, gap.end)
        return [part for part in parts if part.end - part.start >= self._config.min_missed_frames]


def is_filler(text: str) -> bool:
    return normalize_key(text) in _FILLERS


def _compute_mean_confidence(words: Sequence[DecodedWord]) -> float:
    return fmean(word.confidence for word in words) if words else 0.0


def _identify_language(words: Sequence[DecodedWord], tracker: LanguageTracker) -> str | None:
    """The language that `tracker` would have after `words`, or None if they are in no language."""
    tracker = copy(tracker)
    is_accepted = tracker.accept_words(words, final=True)
    return tracker.language if is_accepted or len(words) < LanguageTrackerConfig.min_words else None


def _clip_spans(spans: Sequence[Span], bounds: Span) -> list[Span]:
    clipped = (Span(max(span.start, bounds.start), min(span.end, bounds.end)) for span in spans)
    return [span for span in clipped if span.start < span.end]


def _sum_lengths(spans: Sequence[Span]) -> int:
    return sum(span.end - span.start for span in spans)
