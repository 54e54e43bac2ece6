"""Features of the decision on which word was said: a candidate against the words that it would replace."""

import math
import re

from rapidfuzz.distance import Levenshtein

from screenasr.biasing.candidates import Candidate, CandidateSet
from screenasr.biasing.pruning import MAX_ACOUSTIC_COST
from screenasr.terms.term import INFERRED_SOURCES, Term, TextRole
from screenasr.text.lexicon import KNOWN_ZIPF, to_american_spelling
from screenasr.text.numbers import find_numbers

type Features = dict[str, float]

# Between exact homophones, further cost is only the recognizer's spelling preference. Short and very
# frequent words are homophones of terms by chance, and are excluded.
_MAX_HOMOPHONE_COST = 3.0
_MIN_HOMOPHONE_PHONEMES = 6
_MAX_HOMOPHONE_ZIPF = 5.5
_INFLECTION = re.compile(r"(?<=...)('s|(?<!s)s|ed|ing)$")
_RARE_ZIPF = 3.5
_LEGIBLE_HEIGHT = 20  # Pixels.
# Typical image-text scores of a correct scene term, and of the words that it replaces.
_TERM_IMAGE_SCORE, _ORIGINAL_IMAGE_SCORE = 2.0, 0.5


def compute_substitution_features(utterance: CandidateSet, candidate: Candidate) -> Features:
    similarity = utterance.compute_similarity(candidate.first, candidate.stop, candidate.entry.variant)
    return (
        _describe_term(candidate)
        | _describe_acoustics(utterance, candidate, similarity)
        | _describe_original(utterance, candidate, similarity)
        | _describe_readings(candidate.entry.term)
    )


def compute_image_features(utterance: CandidateSet, candidate: Candidate) -> Features:
    """Compares a scene term and the original words with the picture: a plain, or a plane?"""
    if not (score_image_match := candidate.entry.term.score_image_match):
        return {}
    original = utterance.get_text(candidate.first, candidate.stop)
    return {
        "term_image_score": score_image_match(candidate.entry.variant.text) - _TERM_IMAGE_SCORE,
        "original_image_score": score_image_match(original) - _ORIGINAL_IMAGE_SCORE,
    }


def has_matching_neighbour(utterance: CandidateSet, candidate: Candidate) -> bool:
    """Whether a content word next to the span is also next to the term on screen."""
    return any(
        0 <= index < len(utterance.words)
        and utterance.zipfs[index] < 6
        and utterance.keys[index] in candidate.entry.term.neighbours
        for index in (candidate.first - 1, candidate.stop)
    )


def is_inflection_change(utterance: CandidateSet, candidate: Candidate) -> bool:
    """Context says which words are likely, but not in which number or tense."""
    first, stop, (variant, *_), _ = candidate
    key = utterance.get_key(first, stop)
    is_word = (
        min(utterance.zipfs[first:stop]) >= KNOWN_ZIPF
        or key.endswith("'s")
        or bool(utterance.find_exact_matches(first, stop))
    )
    (stem, suffix), (term_stem, term_suffix) = map(_split_inflection, (key, variant.key))
    return stop - first == 1 and is_word and stem == term_stem and suffix != term_suffix


def _split_inflection(key: str) -> tuple[str, str]:
    """The stem lacks the letters that a suffix may add, drop or double, as in "cities" and "travelled"."""
    stem, suffix, *_ = *_INFLECTION.split(key), ""
    return re.sub(r"(.)\1?(i?e|i|y)?$", r"\1", stem), suffix


def _describe_term(candidate: Candidate) -> Features:
    variant, term, _, list_weight = candidate.entry
    is_inferred = term.source in INFERRED_SOURCES
    return {
        "bias": 1.0,
        "log_weight": math.log(term.weight),
        # The more text a screen has, the less the speech is about what it only implies.
        "log_screen_weight" if is_inferred else "log_list_weight": math.log(list_weight + 10) - 4,
        "term_zipf": variant.zipf - 3,
        "term_is_unattested": variant.zipf == 0,
        "is_inflected": variant.is_inflected,
    }


def _describe_acoustics(utterance: CandidateSet, candidate: Candidate, similarity: float) -> Features:
    first, stop, (variant, *_), cost = candidate
    zipf, confidence = (
        min(utterance.zipfs[first:stop]),
        min(w.confidence for w in utterance.words[first:stop]),
    )
    is_long = len(utterance.get_phonemes(first, stop)) >= _MIN_HOMOPHONE_PHONEMES
    is_homophone = similarity == 1 and zipf < _MAX_HOMOPHONE_ZIPF
    may_be_typo = stop - first == 1 and variant.zipf < KNOWN_ZIPF <= zipf
    is_capped = is_homophone and is_long and not may_be_typo
    cost = min(max(cost, 0.0), _MAX_HOMOPHONE_COST if is_capped else MAX_ACOUSTIC_COST)
    shorter = [(first + 1, stop), (first, stop - 1)] if stop - first > 1 else []
    return {
        "log_cost": math.log1p(cost) - 2,
        "log_uncertainty": math.log(1.01 - confidence) + 2,
        "similarity": similarity - 0.7,
        "rare_term_similarity": similarity - 0.7 if variant.zipf < _RARE_ZIPF else 0.0,
        "dissimilarity": max(0.5 - similarity, 0.0) * 10,
        "absorbs_word": any(utterance.compute_similarity(*span, variant) >= similarity for span in shorter),
    }


def _describe_original(utterance: CandidateSet, candidate: Candidate, similarity: float) -> Features:
    first, stop, (variant, term, *_), _ = candidate
    key, zipf = utterance.get_key(first, stop), min(utterance.zipfs[first:stop])
    distance = Levenshtein.distance(key, variant.key)
    character_similarity = 1 - distance / max(len(key), len(variant.key))
    if zipf < KNOWN_ZIPF:  # The recognizer spelled it by sound, which an irregular term does not follow.
        character_similarity = max(character_similarity, similarity)
    # A term that the hypothesis has already, unless the candidate only extends it with more words.
    displaced = [
        each.entry.term
        for each in utterance.find_exact_matches(first, stop)
        if each.entry.variant.key not in variant.key or each[:2] == (first, stop)
    ]
    frequency_drop = max(zipf - variant.zipf, 0.0) if stop - first == 1 and zipf >= KNOWN_ZIPF else 0.0
    return {
        "extra_word_count": stop - first - 1,
        "original_zipf": zipf - 3,
        "original_is_unknown": zipf < KNOWN_ZIPF,
        "original_is_name": utterance.words[first].text[0].isupper() and not utterance.starts_sentence(first),
        # A picture of a plain also slightly resembles a plane, so the two terms' weights are compared.
        "displaced_weight": max(
            (math.log1p(10 * min(each.weight / term.weight, 1.0)) for each in displaced), default=0.0
        ),
        "character_similarity": character_similarity - 0.6,
        "changes_inflection": is_inflection_change(utterance, candidate),
        # A misreading or a typo is a rare string that is one or two characters from a frequent word.
        "resembles_typo": frequency_drop / max(distance, 1)
        if distance <= 2 and variant.zipf < KNOWN_ZIPF
        else 0.0,
        "is_regional_spelling": to_american_spelling(key) == to_american_spelling(variant.key),
        "adds_number": bool(find_numbers(variant.text)) and not find_numbers(utterance.get_text(first, stop)),
        "has_matching_neighbour": has_matching_neighbour(utterance, candidate),
    }


def _describe_readings(term: Term) -> Features:
    if not (readings := term.readings):
        return {}
    roles = {reading.role for reading in readings}
    return {
        "is_read_once": len(readings) == 1,
        "ocr_uncertainty": 10 * (1 - max(reading.confidence for reading in readings)),
        "is_small_text": max(1 - max(reading.height for reading in readings) / _LEGIBLE_HEIGHT, 0.0) * 2,
        "is_clipped": all(reading.is_clipped for reading in readings),
        "only_in_headings": roles == {TextRole.HEADING},
        "only_in_addresses": roles == {TextRole.ADDRESS},
    }
