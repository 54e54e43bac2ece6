"""The options and features of the decision on how a word is written: its case, accents and spacing."""

import math
from collections import Counter

from screenasr.biasing.candidate_features import Features, has_matching_neighbour
from screenasr.biasing.candidates import Candidate, CandidateSet
from screenasr.terms.casing import capitalize_first
from screenasr.terms.term import USER, TextRole
from screenasr.text.lexicon import KNOWN_ZIPF, STOP_WORD_ZIPF, normalize_key

_MAX_READ_SPELLINGS = 2
_MAX_ACRONYM_LENGTH = 4


def list_spellings(utterance: CandidateSet, candidate: Candidate) -> dict[str, Features]:
    """The ways to write a candidate. For an exact match, the first is the hypothesis's own text."""
    first, stop, (variant, term, *_), _ = candidate
    original, is_exact = utterance.get_text(first, stop), utterance.get_key(first, stop) == variant.key
    read = Counter(reading.text for reading in term.readings).most_common(_MAX_READ_SPELLINGS)
    forms = [term.text, *(text for text, _ in read)]
    if not is_exact and term.text.replace(" ", "").isalpha():
        if variant.zipf >= KNOWN_ZIPF and (term.text.istitle() or term.text.isupper()):
            forms.append(term.text.lower())
        if term.source != USER and term.text.islower() and original[0].isupper():
            forms.append(capitalize_first(term.text))
    spellings = {_adapt_form(form, utterance, candidate): form for form in reversed(forms)}
    if is_exact:
        spellings = {original: original} | spellings
    if len(spellings) == 1:
        return {text: {} for text in spellings}
    return {
        text: _describe_form(form, candidate)
        | _describe_shape(text, utterance, candidate)
        | (_describe_change(text, utterance, candidate) if is_exact else {})
        for text, form in spellings.items()
    }


def _adapt_form(form: str, utterance: CandidateSet, candidate: Candidate) -> str:
    """Gives a spelling of the term the candidate's inflection, and the capital of a sentence's first word."""
    variant, term, *_ = candidate.entry
    if variant.text.startswith(term.text):
        text = form + variant.text.removeprefix(term.text)
    else:  # "y" became "ies".
        text = form[:-1] + variant.text[len(term.text) - 1 :]
    is_identifier = variant.zipf < KNOWN_ZIPF and not any(
        each.role == TextRole.PROSE for each in term.readings
    )
    if utterance.starts_sentence(candidate.first) and text.islower() and not is_identifier:
        return capitalize_first(text)
    return text


def _describe_form(form: str, candidate: Candidate) -> Features:
    """The evidence that the term is spelled `form`."""
    variant, term, *_ = candidate.entry
    votes = Counter(reading.role for reading in term.readings if reading.text == form)
    return {
        "log_prose_votes": math.log1p(votes[TextRole.PROSE]),
        "log_code_votes": math.log1p(votes[TextRole.CODE]),
        "is_heading_uppercase": form.isupper()
        and len(form) > _MAX_ACRONYM_LENGTH
        and votes.keys() == {TextRole.HEADING},
        "is_term_text": form == term.text,
        "term_text_rarity": max(4 - variant.zipf, 0.0) / 2 if form == term.text else 0.0,
    }


def _describe_shape(text: str, utterance: CandidateSet, candidate: Candidate) -> Features:
    zipf, original = candidate.entry.variant.zipf - 3, utterance.words[candidate.first].text
    is_upper, is_mid_sentence = text.isupper(), not utterance.starts_sentence(candidate.first)
    drops_capital = is_mid_sentence and original[0].isupper() and text.islower()
    has_inner_capital = any(word[1:] != word[1:].lower() for word in text.replace("-", " ").split())
    is_mixed_case = has_inner_capital and not is_upper
    has_capital = text[0].isupper() and is_mid_sentence and not is_mixed_case
    return {
        "has_capital": has_capital,
        "capital_has_neighbour": has_capital and has_matching_neighbour(utterance, candidate),
        "drops_capital": drops_capital,
        # The recognizer capitalizes any rare word, but a frequent one only if it is part of a name.
        "dropped_capital_zipf": max(zipf, 0.0) * drops_capital,
        "is_acronym": is_upper and len(text) <= _MAX_ACRONYM_LENGTH,
        "is_long_uppercase": is_upper and len(text) > _MAX_ACRONYM_LENGTH,
        "uppercase_zipf": zipf * is_upper,
        "is_mixed_case": is_mixed_case,
    }


def _describe_change(text: str, utterance: CandidateSet, candidate: Candidate) -> Features:
    """How a spelling differs from the hypothesis's own text."""
    first, stop, (variant, term, *_), _ = candidate
    original, zipfs = utterance.get_text(first, stop), utterance.zipfs[first:stop]
    if text == original:
        confidence = min(word.confidence for word in utterance.words[first:stop])
        return {"is_original": 1.0, "original_confidence": confidence - 0.8}
    joins_words = len(text.replace("-", " ").split()) < stop - first
    changes_accents = text.isascii() != original.isascii()
    is_verbalized = normalize_key(text) != variant.key  # As "C plus plus" is for C++.
    splits_unknown_word = text.count(" ") > original.count(" ") and min(zipfs) < KNOWN_ZIPF
    is_plain_join = joins_words and not is_verbalized
    # The Zipf frequency that the words would have as a phrase, if they were independent.
    phrase_zipf = max(sum(zipf - 9 for zipf in zipfs) + 9, 0.0)
    return {
        "is_declared_form": variant.is_declared and term.source == USER,
        "is_verbalized": is_verbalized,
        "joins_words": is_plain_join,
        "joined_phrase_zipf": phrase_zipf * is_plain_join,
        "joins_stop_word": is_plain_join
        and any(
            zipf >= STOP_WORD_ZIPF and len(key) > 1
            for zipf, key in zip(zipfs, utterance.keys[first:stop], strict=True)
        ),
        # A user chose a phrase's spacing, but any two adjacent words on a screen are a phrase.
        "splits_user_phrase": splits_unknown_word and term.source == USER,
        "accent_zipf_drop": max(min(zipfs) - utterance.lexicon.get_zipf(text), 0.0) * changes_accents,
    }
