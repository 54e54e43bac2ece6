"""The numbers in a text, whether they are written as digits or as English words."""

import re

_UNITS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
DIGIT_NAMES = _UNITS[:10]
_VALUES = (
    {word: value for value, word in enumerate(_UNITS)}
    | {word: 10 * index for index, word in enumerate(_TENS, 2)}
    | {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
)
_NUMBER = re.compile(rf"\d+(?:[a-z]\b)?|\b(?:{'|'.join(_VALUES)})\b")
_CONTINUATION = re.compile(rf"\d|(?:{'|'.join(_VALUES)}|point|percent)\b")


def find_numbers(text: str) -> list[str]:
    """Each number as it is written, in lower case. A version keeps its letter, as in "4o"."""
    return _NUMBER.findall(text.lower())


def convert_to_digits(number: str) -> str:
    return str(_VALUES.get(number, number))


def splits_number(left: str, right: str) -> bool:
    """Whether two adjacent words may belong to one number, as "seven" and "thousand" do."""
    numbers = find_numbers(left)
    return bool(numbers and left.lower().endswith(numbers[-1]) and _CONTINUATION.match(right.lower()))
