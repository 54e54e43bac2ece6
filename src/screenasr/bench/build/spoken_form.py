"""Converts numbers and symbols to their spoken form."""

import re
from contextlib import suppress

from num2words import num2words
from rapidfuzz.fuzz import partial_ratio

from screenasr.text.lexicon import normalize_key

_NUMBER = re.compile(
    r"(?<![\w.])([$€£]?)(\d{1,3}(?:,\d{3}){1,4}|\d{1,12})((?:\.\d{1,9})*)(st|nd|rd|th|%)?(?!\w|\.\d)"
)
_INTEGER = re.compile(r"(?<![\w.,])\d{1,12}(?!\w|[.,]\d)")
_MIN_MATCH_SCORE = 85
_CURRENCY_NAMES = {"$": "dollar", "€": "euro", "£": "pound"}
_SYMBOL_REPLACEMENTS = (
    (re.compile(r" ?& ?"), " and "),
    (re.compile(r"(?<=\w)@(?=\w)"), " at "),
    (re.compile(r"(?<=\w\w)\.(?=[a-z]{2})"), " dot "),
)


def to_spoken_form(written: str, hypothesis: str, language: str) -> str:
    """Where a number has several readings, selects the best match in `hypothesis`."""
    if language != "en":
        with suppress(NotImplementedError):  # The language is unsupported by num2words.
            return _INTEGER.sub(lambda number: num2words(int(number[0]), lang=language), written)
        return written
    hypothesis_key = normalize_key(hypothesis)

    def select_reading(number: re.Match[str]) -> str:
        return max(
            _list_readings(*number.groups()), key=lambda reading: _score_reading(reading, hypothesis_key)
        )

    text = _NUMBER.sub(select_reading, written)
    for symbol, word in _SYMBOL_REPLACEMENTS:
        text = symbol.sub(word, text)
    return text


def _score_reading(reading: str, hypothesis_key: str) -> float:
    return partial_ratio(normalize_key(reading), hypothesis_key, score_cutoff=_MIN_MATCH_SCORE)


def _list_readings(currency: str, digits: str, fraction: str, suffix: str | None) -> list[str]:
    """Returns the possible readings, most common first."""
    value = int(digits.replace(",", ""))
    if suffix and suffix != "%":
        return [_spell_number(value, "ordinal")]
    integer_readings = [
        _spell_number(value).replace(" and ", " "),
        _spell_number(value),
        _spell_digits(str(value)),
    ]
    if 100 <= value < 10_000:
        integer_readings.insert(
            0 if 1100 <= value < 2100 and digits.isdigit() else 2, _spell_number(value, "year")
        )
    tail = "".join(f" point {_spell_digits(part)}" for part in fraction.split(".")[1:])
    tail += " percent" * bool(suffix)
    if currency:
        tail += f" {_CURRENCY_NAMES[currency]}{'s' * (value != 1 or bool(fraction))}"
    return [reading + tail for reading in integer_readings]


def _spell_number(value: int, number_type: str = "cardinal") -> str:
    return str(num2words(value, to=number_type)).replace(",", "").replace("-", " ")


def _spell_digits(digits: str) -> str:
    return " ".join(_spell_number(int(digit)) for digit in digits)
