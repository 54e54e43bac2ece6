"""Distinguishes a definition from a term, and from a spoken form."""

import re

_ARTICLES = frozenset({"a", "an", "the", "ein", "eine", "der", "das", "un", "une", "una"})
_FUNCTION_WORDS = _ARTICLES | set(
    re.findall(r"\w+", "of for that which with from is in and where by und für")
)
_CONSONANT_CLASSES = re.compile("([bfpv])|([cgjkqsxz])|([dt])|(l)|([mn])|(r)", re.IGNORECASE)
_MIN_WORD_COUNT = 3
_MIN_CLAUSE_WORD_COUNT = 5  # With a function word.
_MIN_SENTENCE_WORD_COUNT = 8  # In any language.
_MIN_MEAN_WORD_LENGTH = 3.0  # The syllables and letter names of a spoken form are shorter.


def is_prose(text: str) -> bool:
    """Whether `text` is a sentence or a description, and not a name or a title."""
    words = text.split(maxsplit=30)
    if len(words) < _MIN_WORD_COUNT or "|" in text or "\t" in text:
        return False
    if 2 * sum(word[0].islower() for word in words[1:]) < len(words):
        return False
    return (
        words[0].lower() in _ARTICLES
        or text.endswith((".", "!", "?"))
        or (len(words) >= _MIN_CLAUSE_WORD_COUNT and not _FUNCTION_WORDS.isdisjoint(words))
        or (len(words) >= _MIN_SENTENCE_WORD_COUNT and text[0].isupper())
    )


def is_acronym_of(term: str, text: str) -> bool:
    """Whether the letters of `term` are initials of `text`, in order."""
    initials = (word[0].lower() for word in re.findall(r"\w+", text))
    letters = [letter.lower() for letter in term if letter.isalpha()]
    return len(letters) > 1 and all(letter in initials for letter in letters)


def is_definition(term: str, text: str) -> bool:
    """Whether `text` describes `term`. An acronym's expansion does not: it is a valid spoken form."""
    words = text.split(maxsplit=30)
    if len(words) < _MIN_WORD_COUNT or len(text) <= 1.5 * len(term) or is_acronym_of(term, text):
        return False
    if words[0] == "and":  # The last item of a run of terms.
        return False
    mean_word_length = sum(map(len, words)) / len(words)
    if mean_word_length >= _MIN_MEAN_WORD_LENGTH + 1 and (
        text[0].isupper() or not may_be_spoken_form(term, text)
    ):
        return True
    has_function_word = not _FUNCTION_WORDS.isdisjoint(word.lower() for word in words)
    return has_function_word and mean_word_length >= _MIN_MEAN_WORD_LENGTH


def may_be_spoken_form(term: str, text: str) -> bool:
    """A weak test, for a whole column: a spoken form nearly always starts with its term's consonant."""
    if not re.fullmatch(r"[A-Za-z '-]+", term) or is_acronym_of(term, text):
        return True
    if term.isupper() and len(text.split()) >= len(term) - 1:  # One word for each letter, roughly.
        return True
    return _get_first_consonant_class(term) == _get_first_consonant_class(text)


def _get_first_consonant_class(text: str) -> int | None:
    """Soundex's classes, which group the letters that can spell one sound."""
    match = _CONSONANT_CLASSES.search(text)
    return match.lastindex if match else None
