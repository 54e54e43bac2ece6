"""Segments words into subtitle cues, following standard captioning guidelines."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from screenasr.text.cjk import get_display_width, join_words
from screenasr.transcript import Word
from screenasr.utils.units import Seconds

_EPSILON_SECONDS: Seconds = 0.01
_SENTENCE_END_MARKS = tuple(".?!。？！")
_CLAUSE_END_MARKS = tuple(",;:，、；：")

# fmt: off
_NO_BREAK_AFTER_WORDS = frozenset([
    "a", "an", "the", "of", "to", "in", "on", "at", "by", "for", "from", "with", "my", "your", "our",
    "their", "its", "and", "or", "but", "i", "we", "very",
])
_PHRASE_START_WORDS = frozenset([
    "and", "but", "or", "because", "that", "which", "who", "when", "where", "while", "if", "so",
    "to", "in", "on", "at", "for", "from", "with", "as",
])
# fmt: on


@dataclass(frozen=True)
class CueConfig:
    """Limits on cues, and the costs that segmentation minimizes.

    Attributes:
        max_line_length: In display columns.
        min_cue_seconds: Minimum display time.
        max_cue_seconds: Maximum display time.
        max_pause_seconds: No cue spans a longer pause.
        max_lead_in_seconds: How early a cue may appear to reach `min_cue_seconds`.
        max_lead_out_seconds: How long a cue may remain after its speech, for reading time.
        reading_speed: In display columns per second.
        cue_cost: Fixed cost of each cue.
        short_cue_cost: Cost of a cue below `min_cue_seconds`.
        excess_speed_cost: Cost per column that cannot be read in the display time.
        max_excess_speed: Cap on the excess over `reading_speed` in that cost.
        max_excess_seconds: Cap on the display time in that cost.
        line_imbalance_scale: Divisor of the squared difference between two lines' lengths.
        inner_sentence_end_costs: Cost of a sentence end inside a line, in a one-line and a two-line cue.
        clause_break_cost: Cost of a break after a comma or similar mark. A sentence end costs 0.
        phrase_break_cost: Cost of a break before a conjunction or preposition.
        word_break_cost: Cost of a break between other words.
        function_word_break_cost: Cost of a break after a word that attaches to the next.
        min_break_pause_seconds: A longer pause halves the last three costs.
    """

    max_line_length: int = 42
    min_cue_seconds: Seconds = 5 / 6
    max_cue_seconds: Seconds = 7.0
    max_pause_seconds: Seconds = 1.0
    max_lead_in_seconds: Seconds = 0.15
    max_lead_out_seconds: Seconds = 0.5
    reading_speed: float = 17
    cue_cost: float = 3
    short_cue_cost: float = 100
    excess_speed_cost: float = 0.1
    max_excess_speed: float = 30
    max_excess_seconds: Seconds = 3
    line_imbalance_scale: float = 120
    inner_sentence_end_costs: tuple[float, float] = (2.0, 4.0)
    clause_break_cost: float = 0.7
    phrase_break_cost: float = 2.0
    word_break_cost: float = 4.0
    function_word_break_cost: float = 6.0
    min_break_pause_seconds: Seconds = 0.3


class Cue(NamedTuple):
    start: Seconds
    end: Seconds
    lines: tuple[str, ...]


def group_words(words: Sequence[Word], config: CueConfig = CueConfig()) -> list[Sequence[Word]]:
    """Returns the words of each cue."""
    return [group for run in _split_at_pauses(words, config) for group in _partition_words(run, config)]


def make_cues(words: Sequence[Word], config: CueConfig = CueConfig()) -> list[Cue]:
    groups = group_words(words, config)
    cues: list[Cue] = []
    for index, group in enumerate(groups):
        lines = _wrap_lines(group, config)[1]
        min_start = cues[-1].end if cues else 0.0
        max_end = groups[index + 1][0].start if index + 1 < len(groups) else math.inf
        start, speech_end = max(group[0].start, min_start), group[-1].end
        reading_seconds = sum(map(get_display_width, lines)) / config.reading_speed
        reading_end = min(start + reading_seconds, speech_end + config.max_lead_out_seconds)
        end = max(speech_end, reading_end, start + config.min_cue_seconds)
        end = min(end, max_end, start + config.max_cue_seconds)
        start = max(min(start, end - config.min_cue_seconds), min_start, start - config.max_lead_in_seconds)
        cues.append(Cue(start, max(end, start + _EPSILON_SECONDS), lines))
    return cues


def _split_at_pauses(words: Sequence[Word], config: CueConfig) -> Iterator[Sequence[Word]]:
    boundaries = [
        index
        for index in range(1, len(words))
        if words[index].start - words[index - 1].end > config.max_pause_seconds
    ]
    return (words[start:stop] for start, stop in pairwise([0, *boundaries, len(words)]) if stop > start)


def _partition_words(words: Sequence[Word], config: CueConfig) -> list[Sequence[Word]]:
    """Finds the minimum-cost partition by dynamic programming."""
    best: list[tuple[float, int]] = [(0.0, 0)]  # For each prefix: its cost and its last cue's start index.
    for stop in range(1, len(words) + 1):
        is_last = stop == len(words)
        break_cost = 0.0 if is_last else 2 * _compute_break_cost(words[stop - 1], words[stop], config)
        display_end = words[-1].end + config.max_pause_seconds if is_last else words[stop].start
        candidates = []
        for start in range(stop - 1, -1, -1):
            cost, lines = _wrap_lines(words[start:stop], config)
            is_too_long = words[stop - 1].end - words[start].start > config.max_cue_seconds
            if start < stop - 1 and (cost == math.inf or is_too_long):
                break
            duration = display_end - words[start].start
            speed = sum(map(get_display_width, lines)) / max(duration, _EPSILON_SECONDS)
            excess_speed = min(max(speed - config.reading_speed, 0), config.max_excess_speed)
            cost += (
                config.cue_cost
                + break_cost
                + config.short_cue_cost * (duration < config.min_cue_seconds)
                + config.excess_speed_cost * excess_speed * min(duration, config.max_excess_seconds)
            )
            candidates.append((best[start][0] + cost, start))
        best.append(min(candidates))
    groups, stop = [], len(words)
    while stop:
        groups.append(words[best[stop][1] : stop])
        stop = best[stop][1]
    return groups[::-1]


def _wrap_lines(words: Sequence[Word], config: CueConfig) -> tuple[float, tuple[str, ...]]:
    """Returns the cost and one line, or the best two. The cost is infinite if `words` do not fit."""
    texts = [word.text for word in words]
    text = join_words(texts)
    sentence_ends = [index for index, word in enumerate(texts[:-1], 1) if word.endswith(_SENTENCE_END_MARKS)]
    one_line_cost, two_line_cost = config.inner_sentence_end_costs
    if get_display_width(text) <= config.max_line_length or len(words) == 1:
        return one_line_cost * len(sentence_ends), (text,)
    best_cost, best_offset, offset = math.inf, 0, 0
    for index in range(1, len(words)):
        offset += len(texts[index - 1]) + (text[offset] == " ")
        top_width, bottom_width = get_display_width(text[:offset]), get_display_width(text[offset:].lstrip())
        if max(top_width, bottom_width) <= config.max_line_length:
            cost = (top_width - bottom_width) ** 2 / config.line_imbalance_scale
            cost += _compute_break_cost(words[index - 1], words[index], config) / 2
            cost += two_line_cost * (len(sentence_ends) - (index in sentence_ends))
            best_cost, best_offset = min((best_cost, best_offset), (cost, offset))
    return best_cost, (text[:best_offset], text[best_offset:].lstrip())


def _compute_break_cost(before: Word, after: Word, config: CueConfig) -> float:
    if before.text.endswith(_SENTENCE_END_MARKS):
        return 0.0
    if before.text.endswith(_CLAUSE_END_MARKS):
        return config.clause_break_cost
    if before.text.lower() in _NO_BREAK_AFTER_WORDS:
        cost = config.function_word_break_cost
    elif after.text.lower() in _PHRASE_START_WORDS:
        cost = config.phrase_break_cost
    else:
        cost = config.word_break_cost
    return cost / 2 if after.start - before.end > config.min_break_pause_seconds else cost
