"""Retrieves the objects and actions that an image depicts, and their related words."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from screenasr.text.lexicon import get_lexicon
from screenasr.utils.units import FloatArray, ImageArray
from screenasr.vision.scene.embeddings import DATA_DIRECTORY, SceneModel, load_embeddings, normalize_vectors

CONCEPTS_PATH = DATA_DIRECTORY / "concepts.tsv"
# These share the softmax with the concepts, and absorb the probability of an image that depicts none.
NEGATIVE_PROMPTS = (
    "a presentation slide with text", "a page of text", "a title slide", "a screenshot of source code",
    "a screenshot of a terminal", "a screenshot of a web page", "a screenshot of an application",
    "a line chart", "a bar chart", "a scatter plot", "a flowchart", "a table of numbers", "equations",
    "a blank image", "a colour gradient", "an abstract background pattern", "random noise", "a logo",
    "a person talking to a webcam",
)  # fmt: skip
_MAX_CACHED_WORDS = 4096


@dataclass(frozen=True)
class ConceptIndexConfig:
    """Parameters of concept retrieval.

    Attributes:
        logit_scale: Nats per standard deviation of similarity.
        frequency_weight: Nats per unit of Zipf frequency above `reference_zipf`.
        reference_zipf: The frequency at which a concept has no prior bonus.
        max_zipf: Cap on a concept's frequency in that bonus.
        negative_bias: Nats added to each of `NEGATIVE_PROMPTS`.
        hubness_weight: Fraction of the blank images' embedding that is subtracted from each query.
        sample_stride: Every nth concept is used to estimate the similarities' mean and standard deviation.
        top_k: Concepts returned for an image.
        neighbour_count: Nearest concepts returned for a word.
    """

    logit_scale: float = 2.3
    frequency_weight: float = 0.5
    reference_zipf: float = 3.0
    max_zipf: float = 4.5
    negative_bias: float = 7.0
    hubness_weight: float = 0.4
    sample_stride: int = 16
    top_k: int = 150
    neighbour_count: int = 8


class Concept(NamedTuple):
    names: list[str]
    related_words: list[str]


@dataclass(frozen=True, eq=False)
class ImageQuery:
    """An image embedding. Its scores are z-scores over the vocabulary, so they compare across models."""

    vector: FloatArray
    mean: float
    embed_text: Callable[[str], FloatArray]

    def score_vectors(self, vectors: FloatArray) -> FloatArray:
        scores: FloatArray = vectors @ self.vector - np.float32(self.mean)
        return scores

    def score_text(self, text: str) -> float:
        return float(self.score_vectors(self.embed_text(text.lower())))


class ConceptIndex:
    def __init__(self, model: SceneModel, config: ConceptIndexConfig = ConceptIndexConfig()) -> None:
        self._model, self._config = model, config
        self._rows = [line.split("\t") for line in CONCEPTS_PATH.read_text("utf-8").splitlines()]
        self._vectors = load_embeddings(model, [row[0] for row in self._rows])
        self._negative_vectors = load_embeddings(model, NEGATIVE_PROMPTS)
        self._indices_by_name: dict[str, list[int]] = defaultdict(list)
        for index, row in enumerate(self._rows):
            for name in row[1].lower().split(","):
                self._indices_by_name[name].append(index)
        self._centroid: FloatArray = self._vectors.mean(0)
        self._embed_text = lru_cache(_MAX_CACHED_WORDS)(
            lambda text: normalize_vectors(model.embed_texts([f"a photo of {text}."]))[0]
        )
        self.find_neighbours = lru_cache(_MAX_CACHED_WORDS)(self._find_neighbours)

    @cached_property
    def _hubness_offset(self) -> FloatArray:
        """Concepts that score highly on blank images do so on every image."""
        blank_vectors = normalize_vectors(self._model.embed_images(_make_blank_images()))
        return np.asarray(self._config.hubness_weight * blank_vectors.mean(0), np.float32)

    def create_query(self, embedding: FloatArray) -> ImageQuery:
        vector = embedding - self._hubness_offset
        sample = self._vectors[:: self._config.sample_stride] @ vector
        return ImageQuery(vector / sample.std(), float(sample.mean() / sample.std()), self._embed_text)

    def retrieve_concepts(self, query: ImageQuery) -> list[tuple[Concept, float]]:
        """Returns the top concepts, each with the probability that it is the image's subject."""
        config = self._config
        scores = query.score_vectors(self._vectors)
        shortlist = np.argpartition(-scores, 2 * config.top_k)[: 2 * config.top_k]
        concepts = [self._get_concept(index) for index in shortlist]
        priors = [
            config.frequency_weight
            * (min(_estimate_zipf(concept.names), config.max_zipf) - config.reference_zipf)
            for concept in concepts
        ]
        logits = config.logit_scale * scores[shortlist] + priors
        negative_logits = (
            config.logit_scale * query.score_vectors(self._negative_vectors) + config.negative_bias
        )
        probabilities = np.exp(logits - np.logaddexp.reduce([*logits, *negative_logits]))
        ranking = np.argsort(-probabilities)[: config.top_k]
        return [(concepts[index], float(probabilities[index])) for index in ranking]

    def _find_neighbours(self, word: str) -> list[str]:
        """Returns the related words and nearest concepts of `word`, if it has exactly one sense."""
        senses, count = self._indices_by_name.get(word, []), self._config.neighbour_count
        if len(senses) != 1:
            return []
        scores = self._vectors @ (self._vectors[senses[0]] - self._centroid)
        nearest = [self._get_concept(index) for index in np.argpartition(-scores, count)[:count]]
        return [*self._get_concept(senses[0]).related_words, *(concept.names[0] for concept in nearest)]

    def _get_concept(self, index: int) -> Concept:
        return Concept(*(cell.split(",") if cell else [] for cell in self._rows[index][1:]))


def _estimate_zipf(names: Iterable[str]) -> float:
    """Uses the most frequent name. A phrase has its rarest word's frequency, less 1 for each extra word."""
    get_zipf = get_lexicon("en").get_zipf
    return max(min(map(get_zipf, name.split())) - name.count(" ") for name in names)


def _make_blank_images() -> list[ImageArray]:
    noise = np.random.default_rng(0).integers(0, 256, (14, 14, 3), np.uint8)
    return [noise, np.full_like(noise, 128)]
