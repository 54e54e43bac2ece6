"""Verifies a reference against several recognizers' hypotheses, and finds its hard words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from rapidfuzz.distance.Indel import normalized_similarity

from screenasr.bench.build.alignment import find_common_words
from screenasr.bench.scoring import normalize_tokens
from screenasr.text.lexicon import (
    COMMON_ZIPF,
    FUNCTION_WORD_ZIPF,
    Lexicon,
    merge_confusable_phonemes,
    normalize_key,
    strip_suffix,
)

_FILLERS = {"", "uh", "um", "er", "erm", "ah", "hmm", "mm"}
_MIN_KEYWORD_LENGTH = 3
_WORD_PATTERN = re.compile(r"\w(?:.*[\w+#])?")


@dataclass(frozen=True)
class VerificationConfig:
    """Thresholds for verifying a reference.

    Attributes:
        homophone_similarity: At this phoneme similarity, a hypothesis is a homophone, not a deviation.
        min_confusion_similarity: At this similarity, a hypothesis is a misrecognition of the reference.
        max_corrected_ratio: The maximum fraction of corrected words. Beyond it, the text is mostly
            recognizer output and is not a valid reference.
        always_allowed_corrections: The number of corrected words allowed regardless of the ratio.
    """

    homophone_similarity: float = 0.85
    min_confusion_similarity: float = 0.6
    max_corrected_ratio: float = 0.34
    always_allowed_corrections: int = 2


_DEFAULT_CONFIG = VerificationConfig()


def verify_reference(
    reference: str, hypotheses: Sequence[str], lexicon: Lexicon, config: VerificationConfig = _DEFAULT_CONFIG
) -> str | None:
    """Corrects `reference` where all hypotheses agree on a deviation. Returns None if it is ambiguous."""
    reference_words = reference.split()
    hypothesis_words = [
        [word for word in text.split() if normalize_key(word) not in _FILLERS] for text in hypotheses
    ]
    index_maps = [
        {-1: -1, len(reference_words): len(words), **dict(find_common_words(reference_words, words))}
        for words in hypothesis_words
    ]
    result: list[str] = []
    corrected_count = 0
    for left_anchor, right_anchor in pairwise(sorted(set(index_maps[0]).intersection(*index_maps))):
        reference_span = reference_words[left_anchor + 1 : right_anchor]
        hypothesis_spans = [
            words[index_map[left_anchor] + 1 : index_map[right_anchor]]
            for words, index_map in zip(hypothesis_words, index_maps, strict=True)
        ]
        if (resolved := _resolve_span(reference_span, hypothesis_spans, lexicon, config)) is None:
            return None
        corrected_count += 0 if resolved is reference_span else max(len(resolved), len(reference_span))
        result += [*resolved, *reference_words[right_anchor : right_anchor + 1]]
    max_corrections = max(
        config.max_corrected_ratio * len(reference_words), config.always_allowed_corrections
    )
    return " ".join(result) if corrected_count <= max_corrections else None


def _resolve_span(
    reference_span: list[str],
    hypothesis_spans: Sequence[list[str]],
    lexicon: Lexicon,
    config: VerificationConfig,
) -> list[str] | None:
    hypothesis_keys = {normalize_key("".join(span)) for span in hypothesis_spans}
    if normalize_key("".join(reference_span)) in hypothesis_keys:
        return reference_span
    phonemes, *hypothesis_phonemes = (
        lexicon.get_phonemes(" ".join(words)) for words in (reference_span, *hypothesis_spans)
    )
    # Recognizers can agree on an error, but seldom where the reference words are common.
    is_common = all(lexicon.get_zipf(normalize_key(word)) >= COMMON_ZIPF for word in reference_span)
    is_unanimous = (
        len(hypothesis_spans) > 1 and len(hypothesis_keys) == 1 and (is_common or not hypothesis_spans[0])
    )
    if is_unanimous and normalized_similarity(phonemes, hypothesis_phonemes[0]) < config.homophone_similarity:
        return hypothesis_spans[0]
    merged = merge_confusable_phonemes(phonemes)
    similarity = max(
        normalized_similarity(merged, merge_confusable_phonemes(other)) for other in hypothesis_phonemes
    )
    return reference_span if similarity >= config.min_confusion_similarity else None


def find_hard_words(reference: str, hypotheses: Sequence[str], lexicon: Lexicon) -> list[str]:
    """Returns the content words that any recognizer missed, rarest first."""
    words = {
        normalize_key(match[0]): match[0]
        for word in reference.split()
        if (match := _WORD_PATTERN.search(word))
    }
    hard_words = [
        word
        for key, word in words.items()
        if len(key) >= _MIN_KEYWORD_LENGTH
        and lexicon.get_zipf(word) < FUNCTION_WORD_ZIPF
        and any(map(str.isalpha, "".join(normalize_tokens(word))))  # The scorer maps numbers to digits.
        and any(_is_missed(word, text) for text in hypotheses)
    ]
    return sorted(hard_words, key=lexicon.get_zipf)


def _is_missed(word: str, text: str) -> bool:
    """Ignores suffixes, and ignores spacing except in a camel-case name such as PyTorch."""
    is_camel_case = re.search("[a-z][A-Z]", word)
    return strip_suffix(normalize_key(word)) not in (
        " ".join(map(normalize_key, text.split())) if is_camel_case else normalize_key(text)
    )
