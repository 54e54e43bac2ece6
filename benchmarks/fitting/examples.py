"""Labels the candidates of an utterance against its reference, as written."""

from typing import NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from screenasr.bench.edits import Agreement, ReferenceAlignment
from screenasr.biasing.candidate_features import compute_substitution_features, is_inflection_change
from screenasr.biasing.candidates import Candidate, CandidateSet
from screenasr.biasing.spelling import list_spellings
from screenasr.text.lexicon import normalize_key

_REFERENCE_MARGIN = 4  # Words.
_DAMAGE_WEIGHT = 2.0  # Against 1 for a missed fix.
_UNDECIDED_WEIGHT = 0.3  # Neither text is the reference's; often the speaker left the script.


class Example(NamedTuple):
    utterance: CandidateSet
    candidate: Candidate
    features: dict | None  # None for an exact match.
    is_correct: bool
    weight: float
    spellings: dict
    correct_spellings: frozenset


def label_candidates(utterance, reference):
    """`reference` holds the tokens of the whole recording."""
    located = fuzz.partial_ratio_alignment(utterance.keys, [token.key for token in reference])
    if len(reference) > len(utterance.keys):
        reference = reference[
            max(located.dest_start - _REFERENCE_MARGIN, 0) : located.dest_end + _REFERENCE_MARGIN
        ]
    alignment = ReferenceAlignment(reference, [word.text + word.suffix for word in utterance.words])
    is_cased = not all(token.text.islower() for token in reference)

    def label_spellings(candidate):
        spellings = list_spellings(utterance, candidate)
        return spellings, frozenset(
            text
            for text in spellings
            if is_cased
            and alignment.compare_text(candidate.first, candidate.stop, text) == Agreement.AS_WRITTEN
        )

    for candidate in utterance.exact:
        spellings, correct = label_spellings(candidate)
        if len(spellings) > 1:
            yield Example(utterance, candidate, None, True, 1.0, spellings, correct)
    savings = {
        each: _count_saved_errors(utterance, alignment, each) for each in utterance.substitutions.values()
    }
    improvements = {candidate: saved for candidate, saved in savings.items() if saved > 0}
    for candidate, saved in savings.items():
        first, stop = candidate[:2]
        features = compute_substitution_features(utterance, candidate)
        if saved > 0 and saved >= max(
            n for other, n in improvements.items() if other.first < stop and first < other.stop
        ):
            yield Example(utterance, candidate, features, True, 1.0, *label_spellings(candidate))
        else:
            was_correct = any(
                alignment.compare_text(i, i + 1, utterance.words[i].text) for i in range(first, stop)
            )
            yield Example(
                utterance,
                candidate,
                features,
                False,
                _DAMAGE_WEIGHT if was_correct else _UNDECIDED_WEIGHT,
                {},
                frozenset(),
            )


def _count_saved_errors(utterance, alignment, candidate):
    """Character errors that the candidate removes, or 0 if the reference does not have its term there."""
    first, stop, (variant, *_), _ = candidate
    # A script often differs from the speech in number or tense, so such a match is no evidence.
    if not alignment.compare_text(first, stop, variant.text) or is_inflection_change(utterance, candidate):
        return 0
    tokens, window = alignment.get_window(first, stop)
    before = "".join(token.key for token in tokens if token.word_index < first)
    after = "".join(token.key for token in tokens if token.word_index >= stop)
    old, new = (
        Levenshtein.distance(before + key + after, "".join(token.key for token in window))
        for key in (utterance.get_key(first, stop), normalize_key(variant.text))
    )
    return old - new
