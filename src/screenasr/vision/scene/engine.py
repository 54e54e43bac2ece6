"""The scene model and its indexes, which all streams share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from screenasr.terms.term import DOMAIN, RELATED, SCENE, Term
from screenasr.text.lexicon import COMMON_ZIPF, FUNCTION_WORD_ZIPF, get_lexicon, normalize_key
from screenasr.text.text_line import Box
from screenasr.transcript import Origin
from screenasr.utils.units import FloatArray, ImageArray, Seconds
from screenasr.vision.scene.concepts import ConceptIndex, ImageQuery
from screenasr.vision.scene.domains import DomainIndex
from screenasr.vision.scene.embeddings import SceneModel, load_embeddings, normalize_vectors
from screenasr.vision.scene.packs import Pack, list_descriptions, load_builtin_packs
from screenasr.vision.scene.regions import find_picture_regions


@dataclass(frozen=True)
class SceneEngineConfig:
    """Weights and limits of inferred terms.

    A weight approximates the probability that a sentence contains the term, relative to an image's subject.

    Attributes:
        domain_weight: Weight of a certain domain's first term.
        domain_half_weight_rank: Rank in a pack at which that weight is halved.
        related_weight: Weight of a word related to a certain concept.
        neighbour_weight: Weight of a neighbour of a word on the screen.
        cue_scale: Converts a depicted term's weight to its weight in domain inference.
        min_weight: A term with a lower weight is discarded.
        min_term_length: A depicted term with fewer characters is discarded.
        max_pictures: Picture regions analyzed per frame.
        max_crop_ratio: A region that covers this fraction of the frame is not embedded separately.
        max_seed_words: The rarest screen words whose neighbours are added.
    """

    domain_weight: float = 0.02
    domain_half_weight_rank: int = 100
    related_weight: float = 0.02
    neighbour_weight: float = 0.004
    cue_scale: float = 3.0
    min_weight: float = 0.0005
    min_term_length: int = 3
    max_pictures: int = 3
    max_crop_ratio: float = 0.6
    max_seed_words: int = 8


class SceneResult(NamedTuple):
    """The scene model's output for one frame."""

    terms: list[Term]
    description_scores: FloatArray  # Similarity to each description of each pack.


class InferredTerms(NamedTuple):
    terms: list[Term]
    domains: list[tuple[str, float]]


class SceneEngine:
    def __init__(
        self, model: SceneModel, user_packs: Sequence[Pack], config: SceneEngineConfig = SceneEngineConfig()
    ) -> None:
        self.model, self._config = model, config
        groups = [list_descriptions(packs) for packs in (load_builtin_packs(), user_packs)]
        self._description_vectors = np.concatenate(
            [load_embeddings(model, texts) for texts in groups if texts]
        )
        self._domains = DomainIndex([*load_builtin_packs(), *user_packs])
        self._concepts = ConceptIndex(model)

    def warm_up(self) -> None:
        """Loads the image and text encoders, so that a live stream does not block on them."""
        self._concepts.create_query(self._description_vectors[0]).score_text("warm")

    def analyze_frame(
        self, grey: ImageArray, rgb: ImageArray, text_boxes: Sequence[Box], time: Seconds
    ) -> SceneResult | None:
        config = self._config
        pictures = find_picture_regions(grey, text_boxes)[: config.max_pictures]
        if text_boxes and not pictures:  # The model adds nothing to OCR on a text-only frame.
            return None
        frame_box = Box(0, 0, grey.shape[1], grey.shape[0])
        boxes = [frame_box, *(box for box in pictures if box.area < config.max_crop_ratio * frame_box.area)]
        embeddings = normalize_vectors(self.model.embed_images([rgb[box.slices] for box in boxes]))
        queries = [self._concepts.create_query(embedding) for embedding in embeddings]
        regions = list(zip(boxes, queries, strict=True))
        # The model responds to rendered text, so the full frame would yield a slide's words as objects.
        if len(boxes) > len(pictures) and (text_boxes or not pictures):
            del regions[0]
        terms = (
            term for box, query in regions for term in self._iter_concept_terms(query, Origin(time, box))
        )
        return SceneResult(
            [
                term
                for term in terms
                if term.weight >= config.min_weight and len(term.text) >= config.min_term_length
            ],
            np.max([query.score_vectors(self._description_vectors) for query in queries], axis=0),
        )

    def infer_terms(self, scene: SceneResult | None, screen_terms: Sequence[Term]) -> InferredTerms:
        """Returns the terms that a frame's pictures and its `screen_terms` imply."""
        config = self._config
        screen_words = {term.text.lower(): min(term.weight, 1.0) for term in screen_terms}
        terms = list(scene.terms) if scene else []
        cues = {
            term.text.lower(): min(config.cue_scale * term.weight, 1.0)
            for term in terms
            if term.source == SCENE
        }
        domains = self._domains.infer_domains(
            cues | screen_words, scene.description_scores if scene else None
        )
        terms += self._iter_domain_terms(domains)
        for seed in _rank_rare_words(screen_words)[: config.max_seed_words]:
            terms += (
                Term(word, config.neighbour_weight, source=RELATED)
                for word in self._concepts.find_neighbours(seed)
            )
        return InferredTerms(
            self._merge_terms(terms, screen_words),
            [(pack.name, probability) for pack, probability in domains],
        )

    def _iter_concept_terms(self, query: ImageQuery, origin: Origin) -> Iterator[Term]:
        depicted_weights: dict[str, float] = defaultdict(float)
        related_weights: dict[str, float] = defaultdict(float)
        neighbours: dict[str, set[str]] = defaultdict(set)
        for concept, probability in self._concepts.retrieve_concepts(query):
            split_names = [name.replace("-", " ").split() for name in concept.names]
            for word in dict.fromkeys(chain(concept.names, *split_names)):
                depicted_weights[word] += probability
            for word in concept.related_words:
                related_weights[word] += probability * self._config.related_weight
            if probability >= self._config.min_weight:
                # A name's bigrams are context: after "bald", an uncertain word is probably "eagle".
                for before, after in chain.from_iterable(map(pairwise, split_names)):
                    neighbours[before].add(normalize_key(after))
                    neighbours[after].add(normalize_key(before))
        for word, weight in depicted_weights.items():
            yield Term(word, weight, (), SCENE, frozenset(neighbours[word]), origin, query.score_text)
        for word, weight in related_weights.items():
            yield Term(word, weight, source=RELATED, origin=origin)

    def _iter_domain_terms(self, domains: Sequence[tuple[Pack, float]]) -> Iterator[Term]:
        config = self._config
        for pack, probability in domains:
            for rank, term in enumerate(pack.terms):
                discount = 1 + rank / config.domain_half_weight_rank
                yield replace(
                    term, weight=probability * term.weight * config.domain_weight / discount, source=DOMAIN
                )

    def _merge_terms(self, terms: Sequence[Term], screen_words: Mapping[str, float]) -> list[Term]:
        """Keeps the highest-weighted term for each key, and drops those already in `screen_words`."""
        get_zipf, screen_keys = get_lexicon("en").get_zipf, set(map(normalize_key, screen_words))
        best_by_key = {normalize_key(term.text): term for term in sorted(terms, key=lambda term: term.weight)}
        return [
            term
            for key, term in best_by_key.items()
            if key not in screen_keys
            and term.weight >= self._config.min_weight
            and (" " in term.text or get_zipf(term.text) < FUNCTION_WORD_ZIPF)
        ]


def _rank_rare_words(words: Mapping[str, float]) -> list[str]:
    get_zipf = get_lexicon("en").get_zipf
    return sorted(
        (word for word in words if word.isalpha() and 0 < get_zipf(word) < COMMON_ZIPF), key=get_zipf
    )
