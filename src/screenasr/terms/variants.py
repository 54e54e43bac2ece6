"""The forms in which a term can appear in the recognizer's output."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from screenasr.errors import TermsError
from screenasr.terms.term import MAX_SPOKEN_FORMS, MAX_TERM_LENGTH, MAX_TERMS, MAX_WEIGHT, Rejection, Term
from screenasr.text.lexicon import KNOWN_ZIPF, Lexicon, normalize_key
from screenasr.text.numbers import DIGIT_NAMES

_WORD_BOUNDARY = re.compile(
    r"[^\w']+|_+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=\D)|(?<=\D)(?=\d)"
)
_ALWAYS_SPOKEN_SYMBOLS = {"+": "plus", "#": "sharp", "&": "and", "@": "at"}
_SYMBOL_NAMES = {**_ALWAYS_SPOKEN_SYMBOLS, ".": "dot", "/": "slash", "_": "underscore"}
_SYMBOL = re.compile(r"[+#&@_/]|\.(?=\w)")


class TermVariant(NamedTuple):
    key: str  # The normalized characters that the recognizer would emit.
    text: str  # The written form.
    max_words: int  # The most words that the recognizer may split `key` into.
    zipf: float
    pronunciations: tuple[str, ...]
    is_inflected: bool = False
    is_declared: bool = False  # It comes from one of the term's `spoken` forms.


def split_identifier(text: str) -> list[str]:
    """Splits `getUserID` or `get_user_id` into words."""
    return [part for part in _WORD_BOUNDARY.split(text) if part]


@lru_cache(maxsize=1 << 15)
def generate_variants(text: str, spoken: tuple[str, ...], lexicon: Lexicon) -> tuple[TermVariant, ...]:
    words = text.split()
    zipf = max(min(map(lexicon.get_zipf, words)) - len(words) + 1, 0.0)
    if all(word.isalpha() and (word.islower() or word.istitle()) for word in words):
        phonemes = "".join(lexicon.get_phonemes(word.lower()) for word in words)
        variants = [TermVariant(normalize_key(text), text, len(words), zipf, (phonemes,))]
    else:
        variants = [
            _create_variant(form, text, zipf, lexicon) for form in _list_spoken_forms(text, lexicon.language)
        ]
    variants += [_create_variant(form, text, zipf, lexicon)._replace(is_declared=True) for form in spoken]
    if text[-1].isalpha():
        variants += [inflected for variant in variants for inflected in _inflect_variant(variant, lexicon)]
    return tuple(variant for variant in variants if variant.key)


def _create_variant(spoken_form: str, text: str, zipf: float, lexicon: Lexicon) -> TermVariant:
    words = split_identifier(spoken_form)
    # A short run of capitals may be spoken as a word or letter by letter.
    spelled = [piece for word in words for piece in (word if word.isupper() and len(word) <= 5 else [word])]
    readings = " ".join(words).lower(), " ".join(spelled).replace("A ", "A- ")
    pronunciations = tuple(dict.fromkeys(map(lexicon.get_phonemes, readings)))
    return TermVariant(normalize_key(spoken_form), text, len(spelled), zipf, pronunciations)


def _list_spoken_forms(text: str, language: str) -> list[str]:
    if language != "en":
        return [] if _ALWAYS_SPOKEN_SYMBOLS.keys() & set(text) else [text]
    # "C++" without its symbols is another word; "Node.js" without its dot is not.
    short = _SYMBOL.sub(lambda match: f" {_ALWAYS_SPOKEN_SYMBOLS.get(match[0], '')} ", text)
    full = _SYMBOL.sub(lambda match: f" {_SYMBOL_NAMES[match[0]]} ", text)
    with_digit_names = re.sub(r"(?<!\d)[0-9](?!\d)", lambda match: f" {DIGIT_NAMES[int(match[0])]} ", short)
    return list({normalize_key(form): form for form in (with_digit_names, full, short)}.values())


def _inflect_variant(variant: TermVariant, lexicon: Lexicon) -> list[TermVariant]:
    key, text = variant.key, variant.text
    if lexicon.language != "en" or len(key) < 3 or "'" in key[-2:]:
        return []
    if key.endswith(("s", "x", "z", "ch", "sh")):
        plural = key + "es", text + "es"
    elif re.search("[^aeiou]y$", key) and text.endswith("y") and variant.zipf >= KNOWN_ZIPF:
        plural = key[:-1] + "ies", text[:-1] + "ies"
    else:
        plural = key + "s", text + "s"
    return [
        variant._replace(key=new_key, text=new_text, pronunciations=(), is_inflected=True)
        for new_key, new_text in (plural, (key + "'s", text + "'s"))
    ]


def validate_terms(
    terms: Iterable[Term | str], alphabet: frozenset[str]
) -> tuple[list[Term], list[Rejection]]:
    """Separates the terms that a model with this alphabet can recognize from the rest."""
    if isinstance(terms, str):
        raise TermsError("terms must be a list of strings, not one string")
    accepted, rejected = [], []
    for count, entry in enumerate(terms, 1):
        if count > MAX_TERMS:
            raise TermsError(f"more than {MAX_TERMS:,} terms")
        term = Term(entry) if isinstance(entry, str) else entry
        if reason := _find_error(term, alphabet):
            rejected.append(Rejection(term.text, reason))
        else:
            accepted.append(Term(" ".join(term.text.split()), term.weight, tuple(term.spoken), term.source))
    return accepted, rejected


def _find_error(term: Term, alphabet: frozenset[str]) -> str | None:
    forms = (term.text, *term.spoken)
    if not term.text.strip():
        return "it is blank"
    if max(map(len, forms)) > MAX_TERM_LENGTH:
        return f"it is longer than {MAX_TERM_LENGTH} characters"
    if len(term.spoken) > MAX_SPOKEN_FORMS:
        return f"it has more than {MAX_SPOKEN_FORMS} spoken forms"
    if re.search(r"[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]", "".join(forms)):
        return "it contains control characters"
    if not 0 < term.weight <= MAX_WEIGHT:
        return f"its weight must be above 0 and at most {MAX_WEIGHT:g}"
    if not any(is_encodable(form, alphabet) for form in forms):
        return "it cannot be encoded in the model's alphabet; set its spoken form"
    return None


def is_encodable(text: str, alphabet: frozenset[str]) -> bool:
    letters = set(normalize_key(text)) - {"'"}
    return bool(letters) and (not alphabet or letters - alphabet <= set("0123456789"))
