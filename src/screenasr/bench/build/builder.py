"""Runs the collection and screening stages on a video, one segment at a time."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from screenasr.bench.build import excerpts
from screenasr.bench.build.alignment import Segment, align_segments
from screenasr.bench.build.annotators import Annotators
from screenasr.bench.build.case_store import CaseStore
from screenasr.bench.build.evidence import CandidateFrames, Evidence
from screenasr.bench.build.keyword_mining import find_hard_words, verify_reference
from screenasr.bench.build.spoken_form import to_spoken_form
from screenasr.bench.build.subtitle_text import read_subtitle_words
from screenasr.bench.journal import Journal
from screenasr.captioner import Captioner
from screenasr.errors import CasesError
from screenasr.media.images import FrameImage
from screenasr.media.recording import Recording
from screenasr.text.lexicon import get_lexicon
from screenasr.utils.files import hash_file
from screenasr.utils.units import Samples

_MAX_CASES_PER_SEGMENT = 2


class CaseBuilder:
    def __init__(
        self, output_directory: Path, captioners: Sequence[Captioner], annotators: Annotators, language: str
    ) -> None:
        """The first captioner also aligns the subtitles and processes the frames."""
        self.outcome_counts: Counter[str] = Counter()
        self._captioners, self._annotators, self._language = captioners, annotators, language
        self._store, self._journal = CaseStore(output_directory), Journal(output_directory / ".build.jsonl")
        self._case_ids = {str(row.get("id")) for row in self._store.read_rows()}

    def build_cases(self, video: Path, subtitles: Path | None) -> Iterator[tuple[int, int]]:
        """Yields the completed and total segment counts."""
        recording = Recording(video)
        if not recording.has_screen and not self._annotators.image_generator:
            raise CasesError("has no video track to extract frames from")
        subtitle_words = read_subtitle_words(video, subtitles, self._language)
        content_hash = hash_file(video)
        id_prefix = re.sub(r"[^\w-]+", "-", video.stem)[:40] + "-" + content_hash[:8]
        alignment_key = repr((content_hash, subtitle_words, self._language))
        segments = self._align_segments(alignment_key, recording, subtitle_words)
        models = [component.model for component in (*self._captioners, *self._annotators) if component]
        keys = {segment: repr((content_hash, segment, models)) for segment in segments}
        outcomes = {segment: self._journal.get_entry(key) for segment, key in keys.items()}
        self.outcome_counts.update(outcome[0] for outcome in outcomes.values() if outcome)
        pending = [segment for segment, outcome in outcomes.items() if not outcome]
        yield (completed_count := len(segments) - len(pending)), len(segments)
        parts = zip(
            pending,
            excerpts.iter_audio_clips(recording, pending),
            excerpts.iter_candidate_frames(recording, pending),
            strict=True,
        )
        for segment, audio, frames in parts:
            outcome = self._process_segment(id_prefix, segment, audio, frames)
            self._journal.put_entry(keys[segment], [outcome])
            self.outcome_counts[outcome] += 1
            yield (completed_count := completed_count + 1), len(segments)

    def _align_segments(
        self, alignment_key: str, recording: Recording, subtitle_words: list[str]
    ) -> list[Segment]:
        if not (segments := self._journal.get_entry(alignment_key)):
            words = self._captioners[0].caption(recording, screen=False).words
            if not (segments := align_segments(subtitle_words, words)):
                raise CasesError("its subtitles do not match its speech")
            self._journal.put_entry(alignment_key, segments)
        return [Segment(*segment) for segment in segments]

    def _process_segment(
        self, id_prefix: str, segment: Segment, audio: Samples, frames: Sequence[FrameImage]
    ) -> str:
        """Saves the segment's cases, and returns its outcome, which the journal stores."""
        language, lexicon = self._language, get_lexicon(self._language)
        raw_hypotheses = _transcribe_clip(self._captioners, audio)
        text = self._annotators.normalize_text(
            to_spoken_form(segment.text, " ".join(raw_hypotheses), language), raw_hypotheses[0]
        )
        hypotheses = [to_spoken_form(hypothesis, text, language) for hypothesis in raw_hypotheses]
        if not (reference := verify_reference(text, hypotheses, lexicon)):
            return "unlike their subtitles"
        if not (hard_words := find_hard_words(reference, hypotheses, lexicon)):
            return "with no hard word"
        keywords = list(islice(self._find_evidence(hard_words, reference, frames), _MAX_CASES_PER_SEGMENT))
        for keyword, evidence in keywords:
            case_id = f"{id_prefix}-{round(100 * segment.start):07}-{reference.index(keyword)}"
            if case_id not in self._case_ids:  # An existing case may have been reviewed.
                self._case_ids.add(case_id)
                row = {"id": case_id, "text": reference, "keyword": keyword, "level": evidence.level}
                row |= {"language": language, "labelled_by": "model"}
                metadata = {
                    "generated": evidence.generated,
                    "start": segment.start,
                    "heard": {
                        captioner.model: hypothesis
                        for captioner, hypothesis in zip(self._captioners, raw_hypotheses, strict=True)
                    },
                }
                self._store.add_case(row | metadata, audio, evidence.frame.get_rgb())
        return "with cases" if keywords else "with no keyword on screen"

    def _find_evidence(
        self, hard_words: Sequence[str], reference: str, frames: Sequence[FrameImage]
    ) -> Iterator[tuple[str, Evidence]]:
        annotators, candidates = self._annotators, CandidateFrames(self._captioners[0], frames)
        for word in hard_words:
            if annotators.is_content_word(word, reference):
                evidence = (
                    annotators.select_frame(word, reference, frames)
                    if annotators.vision_model
                    else candidates.find_evidence(word)
                )
                if evidence := evidence or annotators.generate_frame(word, reference):
                    yield word, evidence


def _transcribe_clip(captioners: Sequence[Captioner], audio: Samples) -> list[str]:
    streams = (captioner.stream(live=False) for captioner in captioners)
    return [
        " ".join(caption.text for caption in stream.push_audio(audio) + stream.close()) for stream in streams
    ]
