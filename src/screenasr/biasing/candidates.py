"""Finds the terms that could replace words of a hypothesis, by their characters or their pronunciation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from screenasr.biasing.hypothesis import HypothesisWord
from screenasr.biasing.pruning import MAX_ACOUSTIC_COST
from screenasr.biasing.trie import TermTrie, TrieEntry
from screenasr.terms.term import USER
from screenasr.terms.variants import TermVariant, split_identifier
from screenasr.text.lexicon import STOP_WORD_ZIPF, Lexicon, merge_confusable_phonemes, normalize_key
from screenasr.text.numbers import convert_to_digits, find_numbers, splits_number


@dataclass(frozen=True)
class MatchingConfig:
    """Bounds of candidate generation.

    Attributes:
        max_exact_words: Longest span that is compared with the terms' characters.
        max_phonetic_words: Longest span that is compared with their pronunciations.
        min_phonetic_similarity: Least similarity of a phonetic match.
        matches_per_word: Phonetic matches kept for each first word.
        similarity_weight: Weight of the similarity against the term's bonus, in ranking those matches.
        min_similarity: Least similarity of any candidate, in pronunciation or characters.
    """

    max_exact_words: int = 12
    max_phonetic_words: int = 4
    min_phonetic_similarity: float = 0.4
    matches_per_word: int = 4
    similarity_weight: float = 12.0
    min_similarity: float = 0.3


class Candidate(NamedTuple):
    """A term that could replace the words from index `first` up to, but not including, `stop`."""

    first: int
    stop: int
    entry: TrieEntry
    acoustic_cost: float  # Nats lost against the hypothesis.


class CandidateSet:
    """One utterance and its candidates.

    Attributes:
        exact: Terms whose characters the hypothesis has already. Only the written form may change.
        substitutions: Terms that would change which word was said.
    """

    def __init__(
        self, words: Sequence[HypothesisWord], lexicon: Lexicon, config: MatchingConfig = MatchingConfig()
    ) -> None:
        self.words, self.lexicon, self._config = words, lexicon, config
        self.keys = [normalize_key(word.text) for word in words]
        self.zipfs = [lexicon.get_zipf(word.text) for word in words]
        self.exact: list[Candidate] = []
        self.substitutions: dict[tuple[int, int, str, str], Candidate] = {}

    def get_text(self, first: int, stop: int) -> str:
        """Without the punctuation at its edges."""
        return "".join(w.text + ("-" if w.suffix == "-" else " ") for w in self.words[first:stop])[:-1]

    def get_key(self, first: int, stop: int) -> str:
        return "".join(self.keys[first:stop])

    def starts_sentence(self, index: int) -> bool:
        is_first = index == 0 or self.words[index - 1].suffix.endswith((".", "?", "!"))
        return is_first and self.words[index].text[0].isupper()

    def get_phonemes(self, first: int, stop: int) -> str:
        words = self.words[first:stop]
        phonemes = "".join(self.lexicon.get_phonemes(word.text) for word in words)
        return phonemes if len(words) == 1 else "".join(phoneme for phoneme, _ in groupby(phonemes))

    def compute_similarity(self, first: int, stop: int, variant: TermVariant) -> float:
        """Phonetic similarity, from 0 to 1. Confusable phonemes count as half a difference."""
        phonemes, compare = self.get_phonemes(first, stop), Levenshtein.normalized_similarity
        merged = merge_confusable_phonemes(phonemes)
        return max(
            (compare(phonemes, other) + compare(merged, merge_confusable_phonemes(other))) / 2
            for other in variant.pronunciations or [self.lexicon.get_phonemes(variant.text)]
        )

    def find_exact_matches(self, first: int, stop: int) -> list[Candidate]:
        """The exact matches that overlap a span."""
        return [each for each in self.exact if each.first < stop and first < each.stop]

    def add_exact_matches(self, trie: TermTrie) -> None:
        for first, stop in self._iter_spans(self._config.max_exact_words):
            if not (self.keys[first] and self.keys[stop - 1]):
                continue
            if entry := trie.entries.get(self.get_key(first, stop)):
                term_word_count = entry.variant.text.count(" ") + 1
                # Each word of a screen's word pair is a term itself.
                is_redundant = 1 < term_word_count == stop - first and entry.term.source != USER
                candidate = Candidate(first, stop, entry, 0.0)
                fits = stop - first <= max(entry.variant.max_words, term_word_count)
                if fits and not is_redundant and self._preserves_numbers(candidate):
                    self.exact.append(candidate)

    def find_phonetic_matches(self, trie: TermTrie) -> Iterator[Candidate]:
        """Finds terms that are not pronounced as they are spelled. Their acoustic cost is not known yet."""
        config, spans = self._config, list(self._iter_spans(self._config.max_phonetic_words))
        similarities = process.cdist(
            [self.get_phonemes(*span) for span in spans],
            trie.pronunciations,
            scorer=Levenshtein.normalized_similarity,
            score_cutoff=config.min_phonetic_similarity,
        )
        rows, columns = np.divmod(np.flatnonzero(similarities > 0), len(trie.pronunciations))
        priorities = (
            config.similarity_weight * similarities[rows, columns] + trie.pronunciation_bonuses[columns]
        )
        counts = [0] * len(self.words)
        for index in np.argsort(-priorities, kind="stable").tolist():
            first, stop = spans[rows[index]]
            if counts[first] < config.matches_per_word:
                candidate = Candidate(
                    first, stop, trie.pronunciation_entries[columns[index]], MAX_ACOUSTIC_COST
                )
                if self._is_substitution(candidate):
                    counts[first] += 1
                    yield candidate

    def add_substitution(self, candidate: Candidate) -> None:
        """Keeps the lowest cost for each span and variant, if the candidate is valid."""
        first, stop, (variant, term, *_), cost = candidate
        existing = self.substitutions.get(key := (first, stop, variant.key, term.source))
        if cost < existing.acoustic_cost if existing else self.is_valid_substitution(candidate):
            self.substitutions[key] = candidate

    def is_valid_substitution(self, candidate: Candidate) -> bool:
        first, stop, (_, term, *_), _ = candidate
        return (
            not any(word.ends_phrase for word in self.words[first : stop - 1])
            and self._is_substitution(candidate)
            and not any(each.entry.term == term for each in self.find_exact_matches(first, stop))
            and self._is_similar(candidate)
            and self._preserves_numbers(candidate)
        )

    def _iter_spans(self, max_words: int) -> Iterator[tuple[int, int]]:
        for first in range(len(self.words)):
            for last in range(first, min(first + max_words, len(self.words))):
                yield first, last + 1
                if self.words[last].ends_phrase:
                    break

    def _is_similar(self, candidate: Candidate) -> bool:
        first, stop, (variant, *_), _ = candidate
        threshold = self._config.min_similarity
        return (
            Levenshtein.normalized_similarity(self.get_key(first, stop), variant.key) >= threshold
            or self.compute_similarity(first, stop, variant) >= threshold
        )

    def _is_substitution(self, candidate: Candidate) -> bool:
        """False for an exact match, a deletion, and a change that another candidate covers."""
        first, stop, (variant, term, *_), _ = candidate
        key = self.get_key(first, stop)
        if key.replace("'", "") == variant.key.replace("'", ""):
            return "'" in variant.key and "'" not in key and not variant.is_inflected
        if any(self.get_key(*span) == variant.key for span in combinations(range(first, stop + 1), 2)):
            return False
        if variant.is_inflected:
            # The hypothesis needs a suffix that is neither the term's own ("Leibniz") nor a word ("is").
            has_suffix = key.endswith("s") and key.endswith("'s") == variant.key.endswith("'s")
            if (
                not has_suffix
                or self.zipfs[stop - 1] >= STOP_WORD_ZIPF
                or re.search("[sxz](es|'s)$", variant.key)
            ):
                return False
        if " " in variant.text and term.source != USER:
            return set(self.keys[first:stop]).isdisjoint(map(normalize_key, variant.text.split()))
        return True

    def _preserves_numbers(self, candidate: Candidate) -> bool:
        """A number keeps its value, and no candidate takes a part of one."""
        first, stop, (variant, *_), _ = candidate
        if variant.is_declared and variant.key == self.get_key(first, stop):
            return True
        # "One Drive" may become OneDrive, and "ten zing" Tenzing.
        original = [
            n
            for n in find_numbers(self.get_text(first, stop))
            if not n.isalpha() or n not in variant.text.lower()
        ]
        if not original:
            return True
        written = find_numbers(variant.text)
        if variant.key == self.get_key(first, stop):  # Only the spacing differs, as in "log 4 j".
            original, written = (
                find_numbers(" ".join(split_identifier(" ".join(each)))) for each in (original, written)
            )
        return list(map(convert_to_digits, original)) == list(map(convert_to_digits, written)) and not any(
            0 < index < len(self.words)
            and not self.words[index - 1].ends_phrase
            and splits_number(self.words[index - 1].text, self.words[index].text)
            for index in (first, stop)
        )
