"""A backend's transcription of one utterance, before and after contextual biasing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from screenasr.terms.term import Term
from screenasr.transcript import Origin


class HypothesisWord(NamedTuple):
    """A word, or one part of a hyphenated compound."""

    prefix: str  # Opening punctuation.
    text: str
    suffix: str  # Closing punctuation.
    start_frame: int
    end_frame: int
    log_probability: float  # Summed over the tokens that spell `text`.
    token_count: int
    continues_word: bool = False  # No space precedes it.
    prompted_term: Term | None = None  # Set by a backend that takes terms as a prompt.

    @property
    def ends_phrase(self) -> bool:
        return self.suffix not in ("", "-") and len(self.text) > 1  # An initial's period ends no phrase.

    @property
    def confidence(self) -> float:
        return math.exp(self.log_probability / self.token_count)


def format_words(words: Sequence[HypothesisWord]) -> str:
    """The words with their punctuation, each after a space unless it continues a compound."""
    return "".join(" " * (not word.continues_word) + word.prefix + word.text + word.suffix for word in words)


@dataclass(frozen=True)
class Hypothesis:
    words: Sequence[HypothesisWord]
    alignment: Any = None  # Private to the backend, which reads it in `score_candidates`.


class DecodedWord(NamedTuple):
    """A word after biasing, with its punctuation. Times are encoder frames from the start of the audio."""

    text: str
    start: int
    end: int
    confidence: float
    source: str | None
    origin: Origin | None = None
    original: str | None = None  # The hypothesis's text, if biasing changed it.
