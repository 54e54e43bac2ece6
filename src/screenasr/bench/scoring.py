"""Scores one hypothesis against its reference."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein
from whisper_normalizer.english import EnglishTextNormalizer

from screenasr.text.cjk import HAN, KANA

_UNSPACED_CHARACTER = re.compile(f"[{HAN}{KANA}]")
# The normalizer drops symbols and whatever is in brackets.
_SYMBOL_REPLACEMENTS = (
    (re.compile(r"[()<>\[\]]"), " "),
    (re.compile(r"\+"), " plus "),
    (re.compile(r"(?<=\w)#"), " sharp "),
    (re.compile("’"), "'"),
    (re.compile(r"(?<=[^\W\d_])\.(?=[^\W\d_]{2})"), " dot "),
)


class Score(NamedTuple):
    error_count: int
    word_count: int
    biased_error_count: int  # Errors on words of the case's terms: the numerator of B-WER.
    biased_word_count: int
    recalled: bool | None


@cache
def _get_normalizer() -> EnglishTextNormalizer:
    normalizer = EnglishTextNormalizer()
    # Spelling standardization would hide the errors under test: it maps "gauge" to "gage".
    normalizer.standardize_spellings = str
    return normalizer


@lru_cache(maxsize=1 << 16)
def normalize_tokens(text: str) -> tuple[str, ...]:
    """Normalized words. Each Chinese or Japanese character counts as one."""
    text = unicodedata.normalize("NFKC", text)
    for pattern, replacement in _SYMBOL_REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return tuple(_get_normalizer()(_UNSPACED_CHARACTER.sub(r" \g<0> ", text)).split())


def contains_phrase(words: Sequence[str], keyword: Sequence[str]) -> bool:
    """Whether `keyword` is a contiguous subsequence of `words`."""
    return any(words[start : start + len(keyword)] == keyword for start in range(len(words)))


def score_hypothesis(reference: str, hypothesis: str, keyword: str | None, terms: Sequence[str]) -> Score:
    reference_words, hypothesis_words = normalize_tokens(reference), normalize_tokens(hypothesis)
    # "Anna's" is normalized to "anna is", of which only the first word is the term.
    biased_words = {
        word
        for term in terms
        for word in normalize_tokens(term)[: 1 if "'" in term and " " not in term else None]
    }
    edits = Levenshtein.editops(reference_words, hypothesis_words)
    error_words = [
        hypothesis_words[edit.dest_pos] if edit.tag == "insert" else reference_words[edit.src_pos]
        for edit in edits
    ]
    return Score(
        error_count=len(error_words),
        word_count=len(reference_words),
        biased_error_count=sum(word in biased_words for word in error_words),
        biased_word_count=sum(word in biased_words for word in reference_words),
        recalled=contains_phrase(hypothesis_words, normalize_tokens(keyword))
        if keyword and normalize_tokens(keyword)
        else None,
    )


def find_false_insertions(reference: str, baseline: str, hypothesis: str) -> list[str]:
    """Returns the words of `hypothesis` that are in neither `reference` nor `baseline`."""
    return list(
        (
            Counter(normalize_tokens(hypothesis))
            - (Counter(normalize_tokens(reference)) | Counter(normalize_tokens(baseline)))
        ).elements()
    )


def diff_words(reference: str, hypothesis: str) -> list[tuple[str, str]]:
    """Returns runs of words, each tagged "equal", "deleted" or "inserted"."""
    reference_words, hypothesis_words = normalize_tokens(reference), normalize_tokens(hypothesis)
    runs = []
    for run in Levenshtein.opcodes(reference_words, hypothesis_words):
        runs.append(
            (
                "equal" if run.tag == "equal" else "deleted",
                " ".join(reference_words[run.src_start : run.src_end]),
            )
        )
        if run.tag != "equal":
            runs.append(("inserted", " ".join(hypothesis_words[run.dest_start : run.dest_end])))
    return [run for run in runs if run[1]]
