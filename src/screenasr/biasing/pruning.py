"""How much acoustic cost the search of the whole trie may spend on a term.

This prior only bounds the search. `scorer.py` decides what is written.
"""

import math
from dataclasses import dataclass

from screenasr.terms.term import DOMAIN, USER, Term
from screenasr.terms.variants import TermVariant

MAX_ACOUSTIC_COST = 30.0  # Nats; beyond this, the cost says nothing more about a spelling.


@dataclass(frozen=True)
class PruningConfig:
    """A term's bonus is a weighted sum, and the search stops at a cost of exp(bonus / cost_weight) - 1.

    Attributes:
        bias: The bonus of an average term.
        user_bonus: Added for a user term.
        domain_bonus: Added for a term of a domain pack.
        term_weight: Per unit of the log of the term's weight.
        list_weight: Per unit of the log of its list's total weight.
        zipf_weight: Per unit of the term's Zipf frequency.
        length_weight: Per unit of the log of its length.
        inflection_bonus: Added for a plural or a possessive.
        cost_weight: Bonus that one unit of log(1 + cost) uses up.
        uncertainty_weight: Per unit of 1 - the recognizer's confidence in the original word.
        original_zipf_weight: Per unit of the original word's Zipf frequency.
    """

    bias: float = 10.5
    user_bonus: float = 0.7
    domain_bonus: float = 0.0
    term_weight: float = 0.5
    list_weight: float = -0.7
    zipf_weight: float = -0.3
    length_weight: float = 0.25
    inflection_bonus: float = -1.5
    cost_weight: float = 3.7
    uncertainty_weight: float = 5.5
    original_zipf_weight: float = -0.35

    def compute_term_bonus(self, term: Term, total_weight: float) -> float:
        return (
            self.bias
            + {USER: self.user_bonus, DOMAIN: self.domain_bonus}.get(term.source, 0.0)
            + self.term_weight * math.log(term.weight)
            + self.list_weight * math.log(total_weight + 10)
        )

    def compute_variant_bonus(self, variant: TermVariant) -> float:
        return (
            self.zipf_weight * variant.zipf
            + self.length_weight * math.log(min(len(variant.key), 12))
            + self.inflection_bonus * variant.is_inflected
        )

    def compute_word_bonus(self, zipf: float, confidence: float) -> float:
        return self.original_zipf_weight * zipf + self.uncertainty_weight * (1 - confidence)

    def get_cost_limit(self, bonus: float) -> float:
        """1 + the cost that uses up `bonus`. The limits of a bonus's addends multiply."""
        return math.exp(bonus / self.cost_weight)


TEXT_PRUNING = PruningConfig()
# An inferred term's weight is a probability already, so the size of its list does not matter.
INFERRED_PRUNING = PruningConfig(
    bias=9.2,
    domain_bonus=-0.9,
    term_weight=0.43,
    list_weight=0.0,
    zipf_weight=-0.7,
    length_weight=0.0,
    cost_weight=3.15,
    uncertainty_weight=4.7,
    original_zipf_weight=-0.2,
)
