"""Infers a screen's domains from its words and its images."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from screenasr.text.lexicon import get_lexicon, normalize_key, strip_suffix
from screenasr.utils.units import FloatArray
from screenasr.vision.scene.packs import Pack


@dataclass(frozen=True)
class DomainIndexConfig:
    """Parameters of domain inference.

    Attributes:
        word_weight: Nats for a rare term that only one pack contains.
        cue_weight: Weight of a cue, relative to a term.
        common_cue_zipf: Zipf frequency at which a cue's rarity would be zero.
        common_term_zipf: The same for a term.
        min_rarity: Floor of a word's rarity.
        length_normalization: Scales the divisor of the word logits, since more words match more by chance.
        image_weight: Nats per standard deviation of image similarity above `min_image_score`.
        min_image_score: In standard deviations.
        null_logit: The logit of having no domain.
        inverse_temperature: Below 1 because domains overlap, so the runner-up is also probable.
        related_pack_ratio: Fraction of a pack's probability given to the packs that share most of its words.
        related_pack_count: How many such packs receive it.
        max_domains: Domains returned.
        min_probability: A less probable domain is not returned.
    """

    word_weight: float = 7.0
    cue_weight: float = 0.7
    common_cue_zipf: float = 6.0
    common_term_zipf: float = 5.2
    min_rarity: float = 0.1
    length_normalization: float = 0.25
    image_weight: float = 1.2
    min_image_score: float = 2.0
    null_logit: float = 5.0
    inverse_temperature: float = 0.3
    related_pack_ratio: float = 0.15
    related_pack_count: int = 3
    max_domains: int = 6
    min_probability: float = 0.03


class DomainIndex:
    def __init__(self, packs: Sequence[Pack], config: DomainIndexConfig = DomainIndexConfig()) -> None:
        self.packs, self._config = packs, config
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)  # Stem to pack index to weight.
        self._stems_by_pack: list[set[str]] = []
        for index, pack in enumerate(packs):
            weights = {
                cue: config.cue_weight * self._compute_rarity(cue, config.common_cue_zipf)
                for cue in pack.cues
            }
            weights |= {
                term.text: self._compute_rarity(term.text, config.common_term_zipf) for term in pack.terms
            }
            stem_weights = _stem_keys(weights)
            for stem, weight in stem_weights.items():
                self._postings[stem][index] = weight
            self._stems_by_pack.append(set(stem_weights))
        self._pack_by_description = np.array(
            [index for index, pack in enumerate(packs) for _ in pack.shows], np.intp
        )

    def infer_domains(
        self, word_weights: Mapping[str, float], description_scores: FloatArray | None
    ) -> list[tuple[Pack, float]]:
        """`word_weights` are at most 1. `description_scores` has one score per entry of `Pack.shows`."""
        config, logits = self._config, self._compute_logits(word_weights, description_scores)
        any_domain_probability = 1 / (1 + math.exp(config.null_logit - logits.max()))
        probabilities = any_domain_probability * np.exp(config.inverse_temperature * (logits - logits.max()))
        probabilities /= max(np.sort(probabilities)[-config.max_domains :].sum(), 1.0)
        for index in np.flatnonzero(
            probabilities > config.min_probability / config.related_pack_ratio
        ).tolist():
            overlap_counts = Counter(
                other
                for stem in self._stems_by_pack[index]
                for other in self._postings[stem]
                if other != index
            )
            for other, _ in overlap_counts.most_common(config.related_pack_count):
                probabilities[other] = max(
                    probabilities[other], config.related_pack_ratio * probabilities[index]
                )
        return [
            (self.packs[index], float(probabilities[index]))
            for index in np.argsort(-probabilities)[: config.max_domains].tolist()
            if probabilities[index] >= config.min_probability
        ]

    def _compute_logits(
        self, word_weights: Mapping[str, float], description_scores: FloatArray | None
    ) -> NDArray[np.float64]:
        config, logits = self._config, np.zeros(len(self.packs))
        for stem, weight in _stem_keys(word_weights).items():
            postings = self._postings.get(stem, {})
            for index, pack_weight in postings.items():
                inverse_frequency = 1 - math.log(len(postings), len(self.packs))
                logits[index] += config.word_weight * weight * pack_weight * inverse_frequency
        norm = math.sqrt(sum(weight * weight for weight in word_weights.values()))
        logits /= max(config.length_normalization * norm, 1.0)
        if description_scores is not None:
            similarity = np.zeros(len(self.packs))
            np.maximum.at(similarity, self._pack_by_description, description_scores - config.min_image_score)
            logits += config.image_weight * similarity
        return logits

    def _compute_rarity(self, word: str, common_zipf: float) -> float:
        """Rises from `min_rarity` near `common_zipf` to 1 at two Zipf units below it."""
        if not word.isalpha():
            return 1.0
        return min(max((common_zipf - get_lexicon("en").get_zipf(word)) / 2, self._config.min_rarity), 1.0)


def _stem_keys(weights: Mapping[str, float]) -> dict[str, float]:
    return {strip_suffix(normalize_key(word)): weight for word, weight in weights.items()}
