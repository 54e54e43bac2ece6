"""The term trie: which tokens can start or continue a term, and how much acoustic cost each may incur.

Its edges are normalized characters, so every tokenization, casing and spacing of a term is a path. The trie
is implicit in the sorted keys, and a node's arcs are computed when the search reaches it. Construction is
therefore one sort, and search time does not depend on the number of terms.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from screenasr.biasing.pruning import PruningConfig
from screenasr.terms.term import Term
from screenasr.terms.variants import TermVariant, generate_variants
from screenasr.text.lexicon import Lexicon
from screenasr.text.tokens import Vocabulary
from screenasr.utils.units import FloatArray

_MAX_CHARACTER = "\U0010ffff"
_MAX_CACHED_NODES = 20_000
_MAX_CACHED_SUBTRIES = 500


class TrieEntry(NamedTuple):
    variant: TermVariant
    term: Term
    bonus: float
    list_weight: float  # The total weight of the term's list.


class Arcs(NamedTuple):
    tokens: NDArray[np.intp]
    cost_limits: FloatArray  # For each token, the largest among the terms that it leads to.
    lengths: FloatArray  # The length of the prefix after each token.
    max_cost_limit: float  # 0 at a leaf.


class TermTrie:
    def __init__(
        self,
        terms: Sequence[Term],
        vocabulary: Vocabulary,
        lexicon: Lexicon,
        pruning: PruningConfig,
        total_weight: float = 0.0,
    ) -> None:
        self.lexicon, self.pruning = lexicon, pruning
        self._vocabulary = vocabulary
        self._total_weight = total_weight or sum(term.weight for term in terms)
        self.entries: dict[str, TrieEntry] = {}
        self.pronunciations: list[str] = []
        self.pronunciation_entries: list[TrieEntry] = []
        for term in terms:
            term_bonus = pruning.compute_term_bonus(term, self._total_weight)
            for variant in generate_variants(term.text, term.spoken, lexicon):
                bonus = term_bonus + pruning.compute_variant_bonus(variant)
                entry, existing = (
                    TrieEntry(variant, term, bonus, self._total_weight),
                    self.entries.get(variant.key),
                )
                if not existing or (not variant.is_inflected, bonus) > (
                    not existing.variant.is_inflected,
                    existing.bonus,
                ):
                    self.entries[variant.key] = entry
                for pronunciation in variant.pronunciations:
                    self.pronunciations.append(pronunciation)
                    self.pronunciation_entries.append(entry)
        self.max_words = max((entry.variant.max_words for entry in self.entries.values()), default=0)
        self._keys = sorted(self.entries)
        self._cost_limits = [pruning.get_cost_limit(self.entries[key].bonus) for key in self._keys]
        self._arcs: dict[tuple[str, bool], Arcs] = {}
        self._subtries: dict[Term, TermTrie] = {}

    @cached_property
    def pronunciation_bonuses(self) -> FloatArray:
        return np.array([entry.bonus for entry in self.pronunciation_entries], np.float32)

    def get_subtrie(self, term: Term) -> TermTrie:
        """The paths of one term, with the bonus that it has in this trie."""
        if term not in self._subtries:
            if len(self._subtries) > _MAX_CACHED_SUBTRIES:
                self._subtries.clear()
            self._subtries[term] = TermTrie(
                [term], self._vocabulary, self.lexicon, self.pruning, self._total_weight
            )
        return self._subtries[term]

    def get_arcs(self, prefix: str, *, opens_word: bool = False) -> Arcs:
        """The tokens that can follow `prefix`. A term's first token must start a word."""
        if (arcs := self._arcs.get((prefix, opens_word))) is None:
            if len(self._arcs) > _MAX_CACHED_NODES:
                self._arcs.clear()
            arcs = self._arcs[prefix, opens_word] = self._compute_arcs(prefix, opens_word)
        return arcs

    def _compute_arcs(self, prefix: str, opens_word: bool) -> Arcs:
        vocabulary, keys = self._vocabulary, self._keys
        low = bisect_left(keys, prefix)
        high = bisect_left(keys, prefix + _MAX_CHARACTER, low)
        low += prefix in self.entries
        arcs: list[tuple[int, float, int]] = []
        if low < high and (prefix or opens_word):
            limit = max(self._cost_limits[low:high])
            arcs += [(token, limit, len(prefix)) for token in vocabulary.separator_tokens]
        pending = [(len(prefix) + 1, low, high)]
        while pending:
            length, low, high = pending.pop()
            while low < high:
                extended = keys[low][:length]
                end = bisect_left(keys, extended + _MAX_CHARACTER, low, high)
                if (piece := extended[len(prefix) :]) in vocabulary.prefixes:
                    limit = max(self._cost_limits[low:end])
                    arcs += [(token, limit, length) for token in vocabulary.tokens_by_key.get(piece, ())]
                    pending.append((length + 1, low + (keys[low] == extended), end))
                low = end
        if not prefix:
            arcs = [arc for arc in arcs if vocabulary.starts_word[arc[0]] == opens_word]
        tokens, cost_limits, lengths = np.array(arcs, np.float32).reshape(-1, 3).T
        return Arcs(tokens.astype(np.intp), cost_limits, lengths, float(cost_limits.max(initial=0)))
