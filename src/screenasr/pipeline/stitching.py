"""Splits speech that has no pause into segments, and merges their words.

Each segment is decoded from a fresh state, starting a few words before the boundary, and the overlap is
emitted once. Carrying the decoder state across a boundary makes TDT drop whole phrases.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from screenasr.text.lexicon import normalize_key
from screenasr.transcript import Word
from screenasr.utils.units import Seconds


@dataclass(frozen=True)
class StitchingConfig:
    """Where continuous speech is split. All values are seconds.

    Attributes:
        right_context: Audio required after a word before the word is final.
        search_window: How far before that limit a better boundary is searched for.
        overlap: Audio before the boundary that the next segment decodes again.
        time_tolerance: How much two decodes may disagree on a word's time.
        truncation_margin: A word that ends this close to the end of the audio may be truncated.
    """

    right_context: Seconds = 1.3
    search_window: Seconds = 2.0
    overlap: Seconds = 0.8
    time_tolerance: Seconds = 0.2
    truncation_margin: Seconds = 0.4


@dataclass(frozen=True)
class SegmentBoundary:
    """Every word before `time` has been emitted."""

    time: Seconds
    last_word: Word | None = None
    lookahead_words: tuple[Word, ...] = ()  # The previous segment's words after the boundary.
    config: StitchingConfig = StitchingConfig()

    def count_emitted_words(self, words: Sequence[Word]) -> int:
        def compute_cost(count: int) -> float:
            before, after = words[:count][-1:], words[count:][:1]
            cost = sum(max(_get_midpoint(word) - self.time, 0) for word in before)
            cost += sum(max(self.time - _get_midpoint(word), 0) for word in after)
            pairs = [
                *zip(before, [self.last_word], strict=False),
                *zip(after, self.lookahead_words, strict=False),
            ]
            return cost - self.config.time_tolerance * sum(self._is_same_word(*pair) for pair in pairs)

        return min(range(len(words) + 1), key=compute_cost)

    def get_new_words(self, words: Sequence[Word]) -> list[Word]:
        new = words[self.count_emitted_words(words) :]
        # The model sometimes skips the sentence fragment that a segment starts with.
        tolerance = self.config.time_tolerance
        skipped = [word for word in self.lookahead_words if not new or word.start < new[0].start - tolerance]
        if (
            skipped
            and new
            and (self._is_same_word(skipped[-1], new[0]) or _get_midpoint(skipped[-1]) > new[0].start)
        ):
            skipped.pop()
        return [*skipped, *new]

    def _is_same_word(self, word: Word, other: Word | None) -> bool:
        return (
            other is not None
            and normalize_key(word.text) == normalize_key(other.text)
            and abs(word.start - other.start) < 2 * self.config.time_tolerance
        )


class SegmentSplit(NamedTuple):
    final_words: list[Word]
    boundary: SegmentBoundary
    resume_time: Seconds  # Where the next segment's audio starts.


def split_segment(
    words: Sequence[Word], start: Seconds, end: Seconds, config: StitchingConfig = StitchingConfig()
) -> SegmentSplit:
    """Chooses a boundary in a segment whose speech continues past `end`."""
    latest = end - config.right_context
    next_starts = [word.start for word in words[1:]] + [latest]

    def score_boundary(index: int) -> float:
        word = words[index]
        punctuation = 0.5 * word.text.endswith((".", "?", "!")) + 0.25 * word.text.endswith(",")
        # A low-confidence word may be half of a word that the next segment decodes whole.
        uncertainty = 1 - min(each.confidence for each in words[index : index + 2])
        return min(next_starts[index] - word.end, 1) + punctuation - uncertainty + index / 1000

    indices = [
        index for index, word in enumerate(words) if latest - config.search_window < word.end <= latest
    ]
    if indices:
        count = max(indices, key=score_boundary) + 1
        time = (words[count - 1].end + min(next_starts[count - 1], latest)) / 2
    else:  # No recent words: the VAD classified music or noise as speech.
        count, time = sum(_get_midpoint(word) < latest for word in words), latest
    final_words = list(words[:count])
    lookahead_words = tuple(word for word in words[count:] if word.end < end - config.truncation_margin)
    overlap = config.overlap
    starts = [word.start for word in final_words if time - 3 * overlap < word.start <= time - overlap]
    resume_time = max(starts[-1] - config.time_tolerance / 2 if starts else time - overlap, start + overlap)
    boundary = SegmentBoundary(time, final_words[-1] if final_words else None, lookahead_words, config)
    return SegmentSplit(final_words, boundary, resume_time)


def _get_midpoint(word: Word) -> Seconds:
    return (word.start + word.end) / 2
