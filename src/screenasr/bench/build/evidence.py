"""Selects a keyword's best frame and its evidence level, with the local OCR and scene models."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from screenasr.captioner import Captioner
from screenasr.media.images import FrameImage
from screenasr.terms.term import OCR, SCENE, Term
from screenasr.text.lexicon import normalize_key, strip_suffix
from screenasr.utils.units import Seconds

_MIN_DEPICTED_WEIGHT = 0.02  # Below this term weight, an image only implies the object.
_FRAME_INTERVAL_SECONDS: Seconds = 60.0  # Long enough that no candidate frame is skipped as motion.


class Evidence(NamedTuple):
    frame: FrameImage
    level: str
    generated: bool = False


class CandidateFrames:
    """One segment's frames. They are processed lazily, only if the segment has a keyword."""

    def __init__(self, captioner: Captioner, frames: Sequence[FrameImage]) -> None:
        self._captioner, self._frames = captioner, frames

    @cached_property
    def _terms(self) -> list[tuple[Term, FrameImage]]:
        stream, observations = self._captioner.stream(live=False), []
        for index, frame in enumerate(self._frames):
            stream.push_frame(frame, index * _FRAME_INTERVAL_SECONDS)
            observations += [(term, frame) for term in stream.frame_processor.current_terms]
        return observations

    def find_evidence(self, keyword: str) -> Evidence | None:
        key = strip_suffix(normalize_key(keyword))
        matches = [
            (term, frame) for term, frame in self._terms if strip_suffix(normalize_key(term.text)) == key
        ]
        if not matches:
            return None
        term, frame = max(
            matches, key=lambda pair: (pair[0].source == OCR, _is_depicted(pair[0]), pair[0].weight)
        )
        return Evidence(frame, "ETE" if term.source == OCR else "EVE" if _is_depicted(term) else "ISE")


def _is_depicted(term: Term) -> bool:
    return term.source == SCENE and term.weight >= _MIN_DEPICTED_WEIGHT
