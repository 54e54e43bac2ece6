"""Decides every change that context makes to a hypothesis, with two fitted log-linear models.

The substitution model gives the log-odds that a term was said instead of the hypothesis's words. The spelling
model chooses how a term is written. Each has a first pass, and a second pass that adds the expensive features
(the language model and the image scores) for close decisions. `benchmarks/fit_scorer.py` fits the weights.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple, Protocol

from screenasr.biasing.candidate_features import (
    Features,
    compute_image_features,
    compute_substitution_features,
)
from screenasr.biasing.candidates import Candidate, CandidateSet
from screenasr.biasing.prompts import build_continuations, build_prompt
from screenasr.biasing.pruning import MAX_ACOUSTIC_COST
from screenasr.biasing.selection import Edit, select_edits
from screenasr.biasing.spelling import list_spellings
from screenasr.terms.term import INFERRED_SOURCES, USER

# From a model's name to a source group, to a feature's name, to its weight.
type ScorerWeights = dict[str, dict[str, dict[str, float]]]

SUBSTITUTION, SPELLING = "substitution", "spelling"
SECOND_PASS = "_second_pass"  # The suffix of a second-pass model's name.
_MAX_LOG_ODDS = 15.0  # The language model's log-odds are clipped, since larger ones only reflect length.


class LanguageModel(Protocol):
    def score_continuations(self, prompt: str, continuations: Sequence[str]) -> list[float]:
        """The log-probability of each continuation."""


@dataclass(frozen=True)
class ScorerConfig:
    """Decision thresholds, in nats. They are positive where a correct word is at risk.

    Attributes:
        min_logit: Log-odds that a substitution needs.
        min_user_nonword_logit: The same, for a user's term in place of one word that no word list has.
        min_spelling_margin: Margin over the original text that a spelling from the screen needs.
        min_user_case_margin: The same, for a user's term that differs only in case.
        min_user_margin: The same, for a user's term that differs in more than case.
        second_pass_margin: A substitution that the first pass scores this far below `min_logit` is rejected.
        second_pass_spelling_margin: The same, for a spelling.
        max_second_passes: Substitutions in one utterance that get a second pass.
    """

    min_logit: float = 0.5
    min_user_nonword_logit: float = -1.5
    min_spelling_margin: float = 1.5
    min_user_case_margin: float = 1.0
    min_user_margin: float = -1.0
    second_pass_margin: float = 4.0
    second_pass_spelling_margin: float = 3.0
    max_second_passes: int = 8


class ScoredEdit(NamedTuple):
    score: float
    edit: Edit


@cache
def load_weights() -> ScorerWeights:
    weights: ScorerWeights = json.loads(files(__package__).joinpath("weights.json").read_bytes())
    return weights


def get_source_group(candidate: Candidate) -> str:
    source = candidate.entry.term.source
    return "user" if source == USER else "inferred" if source in INFERRED_SOURCES else "screen"


class CandidateScorer:
    def __init__(
        self,
        weights: ScorerWeights,
        language_model: LanguageModel | None = None,
        config: ScorerConfig = ScorerConfig(),
    ) -> None:
        self._weights, self.language_model, self._config = weights, language_model, config

    def choose_edits(self, utterance: CandidateSet, is_final: bool) -> list[Edit]:
        has_second_pass = self._has_second_pass(utterance, is_final)
        substitutions = self._score_substitutions(utterance, has_second_pass)
        edits = select_edits(each.edit for each in sorted(substitutions, key=lambda each: -each.score))
        taken = {index for candidate, _ in edits for index in range(candidate.first, candidate.stop)}
        exact = [each for each in utterance.exact if taken.isdisjoint(range(each.first, each.stop))]
        exact.sort(key=lambda each: (each.first - each.stop, each.entry.term.source != USER))
        changed, unchanged = [], []
        for candidate in exact:
            text = self._respell_match(utterance, candidate, has_second_pass)
            if text != utterance.get_text(candidate.first, candidate.stop):
                changed.append(Edit(candidate, text))
            elif candidate.stop - candidate.first == len(
                candidate.entry.variant.text.replace("-", " ").split()
            ):
                unchanged.append(Edit(candidate, text))
        return select_edits([*edits, *changed, *unchanged])

    def compute_max_cost(self, utterance: CandidateSet, candidate: Candidate, is_final: bool) -> float:
        """The acoustic cost above which the first pass rejects a substitution. It may be negative."""
        features = compute_substitution_features(utterance, candidate._replace(acoustic_cost=0.0))
        threshold = self._get_first_pass_threshold(
            utterance, candidate, self._has_second_pass(utterance, is_final)
        )
        margin = self._compute_score(SUBSTITUTION, candidate, features) - threshold
        cost_weight = self._weights[SUBSTITUTION][get_source_group(candidate)]["log_cost"]
        return min(math.expm1(-margin / cost_weight), MAX_ACOUSTIC_COST)

    def add_substitution_context(
        self,
        utterance: CandidateSet,
        candidate: Candidate,
        features: Features,
        spellings: dict[str, Features],
    ) -> tuple[Features, dict[str, Features]]:
        """Adds the second-pass features to a substitution and to its spellings."""
        original = utterance.get_text(candidate.first, candidate.stop)
        original_score, *scores = self._query_language_model(utterance, candidate, [original, *spellings])
        log_odds = _clip_log_odds(max(scores) - original_score)
        context = {"lm_gain": max(log_odds, 0.0), "lm_loss": max(-log_odds, 0.0)}
        return features | context | compute_image_features(utterance, candidate), _add_scores(
            spellings, scores
        )

    def add_spelling_context(
        self, utterance: CandidateSet, candidate: Candidate, spellings: dict[str, Features]
    ) -> dict[str, Features]:
        """Adds the second-pass features to the spellings of an exact match."""
        return _add_scores(spellings, self._query_language_model(utterance, candidate, list(spellings)))

    def needs_second_pass(self, candidate: Candidate, spellings: dict[str, Features]) -> bool:
        """Whether another spelling of an exact match could still win in the second pass."""
        original, *others = self._score_spellings(SPELLING, candidate, spellings).values()
        threshold = (
            original
            + self._get_spelling_margin(candidate, spellings)
            - self._config.second_pass_spelling_margin
        )
        return any(score > threshold for score in others)

    def _has_second_pass(self, utterance: CandidateSet, is_final: bool) -> bool:
        """Partials get the first pass only, and so does speech that the language model does not know."""
        return is_final and utterance.lexicon.language == "en" and self.language_model is not None

    def _get_first_pass_threshold(
        self, utterance: CandidateSet, candidate: Candidate, has_second_pass: bool
    ) -> float:
        if has_second_pass:
            return self._config.min_logit - self._config.second_pass_margin
        return self._get_min_logit(utterance, candidate)

    def _score_substitutions(self, utterance: CandidateSet, has_second_pass: bool) -> list[ScoredEdit]:
        config, first_pass = self._config, []
        for candidate in utterance.substitutions.values():
            features = compute_substitution_features(utterance, candidate)
            logit = self._compute_score(SUBSTITUTION, candidate, features)
            if logit > self._get_first_pass_threshold(utterance, candidate, has_second_pass):
                first_pass.append((logit, candidate, features))
        first_pass.sort(key=lambda each: -each[0])
        accepted = []
        for rank, (logit, candidate, features) in enumerate(first_pass):
            spellings, suffix = list_spellings(utterance, candidate), ""
            if has_second_pass and rank < config.max_second_passes:
                features, spellings = self.add_substitution_context(utterance, candidate, features, spellings)
                logit, suffix = (
                    self._compute_score(SUBSTITUTION + SECOND_PASS, candidate, features),
                    SECOND_PASS,
                )
            if logit > self._get_min_logit(utterance, candidate):
                scores = self._score_spellings(SPELLING + suffix, candidate, spellings)
                accepted.append(ScoredEdit(logit, Edit(candidate, max(scores, key=scores.__getitem__))))
        return accepted

    def _respell_match(self, utterance: CandidateSet, candidate: Candidate, has_second_pass: bool) -> str:
        spellings, model = list_spellings(utterance, candidate), SPELLING
        if has_second_pass and self.needs_second_pass(candidate, spellings):
            spellings, model = (
                self.add_spelling_context(utterance, candidate, spellings),
                SPELLING + SECOND_PASS,
            )
        scores = self._score_spellings(model, candidate, spellings)
        scores[utterance.get_text(candidate.first, candidate.stop)] += self._get_spelling_margin(
            candidate, spellings
        )
        return max(scores, key=scores.__getitem__)

    def _get_min_logit(self, utterance: CandidateSet, candidate: Candidate) -> float:
        replaces_nonword = utterance.zipfs[candidate.first : candidate.stop] == [0.0]
        is_lenient = replaces_nonword and candidate.entry.term.source == USER
        return self._config.min_user_nonword_logit if is_lenient else self._config.min_logit

    def _get_spelling_margin(self, candidate: Candidate, spellings: dict[str, Features]) -> float:
        if candidate.entry.term.source != USER:
            return self._config.min_spelling_margin
        differs_only_in_case = len(set(map(str.lower, spellings))) == 1
        return self._config.min_user_case_margin if differs_only_in_case else self._config.min_user_margin

    def _query_language_model(
        self, utterance: CandidateSet, candidate: Candidate, texts: Sequence[str]
    ) -> list[float]:
        assert self.language_model
        continuations = build_continuations(utterance, candidate, texts)
        return self.language_model.score_continuations(build_prompt(utterance, candidate), continuations)

    def _score_spellings(
        self, model: str, candidate: Candidate, spellings: dict[str, Features]
    ) -> dict[str, float]:
        return {text: self._compute_score(model, candidate, features) for text, features in spellings.items()}

    def _compute_score(self, model: str, candidate: Candidate, features: Features) -> float:
        weights = self._weights[model][get_source_group(candidate)]
        return sum(weights.get(name, 0.0) * value for name, value in features.items())


def _clip_log_odds(log_odds: float) -> float:
    return min(max(log_odds, -_MAX_LOG_ODDS), _MAX_LOG_ODDS)


def _add_scores(spellings: dict[str, Features], scores: Sequence[float]) -> dict[str, Features]:
    return {
        text: features | {"lm_score": _clip_log_odds(score - max(scores))}
        for (text, features), score in zip(spellings.items(), scores, strict=True)
    }
