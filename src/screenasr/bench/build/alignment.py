"""Splits subtitle text into segments, timed by a recognizer's word timestamps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

from screenasr.text.lexicon import normalize_key
from screenasr.transcript import Word
from screenasr.utils.units import Seconds


@dataclass(frozen=True)
class SegmentationConfig:
    """Thresholds for splitting aligned text into segments.

    Attributes:
        min_sentence_seconds: A sentence end closes a segment only after this duration.
        min_segment_seconds: A shorter segment is discarded.
        max_segment_seconds: The maximum duration, without padding.
        long_pause_seconds: A pause of this duration always closes a segment.
        max_padding_seconds: The maximum silence included at each end.
    """

    min_sentence_seconds: Seconds = 3.0
    min_segment_seconds: Seconds = 1.0
    max_segment_seconds: Seconds = 20.0
    long_pause_seconds: Seconds = 1.0
    max_padding_seconds: Seconds = 0.3


_DEFAULT_CONFIG = SegmentationConfig()


class Segment(NamedTuple):
    start: Seconds
    end: Seconds
    text: str


class _Boundary(NamedTuple):
    """One word boundary, as an index into the reference and an index into the hypothesis."""

    reference_index: int
    hypothesis_index: int


def find_common_words(first_words: Sequence[str], second_words: Sequence[str]) -> list[tuple[int, int]]:
    """Returns the index pairs of the longest common subsequence of two word sequences."""
    blocks = LCSseq.editops(
        [*map(normalize_key, first_words)], [*map(normalize_key, second_words)]
    ).as_matching_blocks()
    return [(block.a + offset, block.b + offset) for block in blocks for offset in range(block.size)]


def align_segments(
    reference: Sequence[str], hypothesis: Sequence[Word], config: SegmentationConfig = _DEFAULT_CONFIG
) -> list[Segment]:
    boundaries = _find_boundaries(reference, hypothesis)
    max_seconds = config.max_segment_seconds + 2 * config.max_padding_seconds
    segments = []
    for first, last in pairwise(_select_boundaries(boundaries, reference, hypothesis, config)):
        leading = min(_measure_pause(hypothesis, first, config) / 2, config.max_padding_seconds)
        trailing = min(_measure_pause(hypothesis, last, config) / 2, config.max_padding_seconds)
        start = hypothesis[first.hypothesis_index].start - leading
        end = hypothesis[last.hypothesis_index - 1].end + trailing
        if (
            config.min_segment_seconds <= end - start <= max_seconds
            and last.reference_index > first.reference_index
        ):
            text = " ".join(reference[first.reference_index : last.reference_index])
            segments.append(Segment(round(max(start, 0), 2), round(end, 2), text))
    return segments


def _find_boundaries(reference: Sequence[str], hypothesis: Sequence[Word]) -> list[_Boundary]:
    """Returns the boundaries next to each common word, at most one per hypothesis index."""
    common_words = find_common_words(reference, [word.text for word in hypothesis])
    if not common_words:
        return []
    edges = [
        _Boundary(reference_index + side, hypothesis_index + side)
        for reference_index, hypothesis_index in common_words
        for side in (0, 1)
    ]
    by_hypothesis_index: dict[int, _Boundary] = {}
    for boundary in [_Boundary(0, 0), *edges, _Boundary(len(reference), len(hypothesis))]:
        if boundary.hypothesis_index not in by_hypothesis_index or _is_sentence_end(reference, boundary):
            by_hypothesis_index[boundary.hypothesis_index] = boundary
    return list(by_hypothesis_index.values())


def _select_boundaries(
    boundaries: Sequence[_Boundary],
    reference: Sequence[str],
    hypothesis: Sequence[Word],
    config: SegmentationConfig,
) -> Iterator[_Boundary]:
    """Prefers a sentence end or a long pause; otherwise the longest pause within the maximum duration."""
    current = 0
    while current < len(boundaries) - 1:
        yield boundaries[current]
        start, candidates = hypothesis[boundaries[current].hypothesis_index].start, []
        for index in range(current + 1, len(boundaries)):
            duration = hypothesis[boundaries[index].hypothesis_index - 1].end - start
            pause = _measure_pause(hypothesis, boundaries[index], config)
            if duration > config.max_segment_seconds:
                break
            if pause >= config.long_pause_seconds or (
                duration >= config.min_sentence_seconds and _is_sentence_end(reference, boundaries[index])
            ):
                candidates = [(True, pause, index)]
                break
            candidates.append((duration >= config.min_sentence_seconds, pause, index))
        current = max(candidates)[2] if candidates else current + 1
    yield from boundaries[-1:]


def _measure_pause(hypothesis: Sequence[Word], boundary: _Boundary, config: SegmentationConfig) -> Seconds:
    index = boundary.hypothesis_index
    if not 0 < index < len(hypothesis):
        return config.long_pause_seconds
    return max(hypothesis[index].start - hypothesis[index - 1].end, 0)


def _is_sentence_end(reference: Sequence[str], boundary: _Boundary) -> bool:
    index = boundary.reference_index
    return index > 0 and reference[index - 1].rstrip("\"'”’)").endswith((".", "?", "!"))
