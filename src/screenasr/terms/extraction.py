"""Extracts weighted terms from lines of screen text."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from statistics import median

from screenasr.terms import chinese
from screenasr.terms.casing import choose_spelling
from screenasr.terms.layout import LineReader, is_code, is_prose
from screenasr.terms.redaction import redact_secrets
from screenasr.terms.term import OCR, Reading, Term
from screenasr.terms.variants import is_encodable, split_identifier
from screenasr.text.lexicon import (
    DICTIONARY_ZIPF,
    FUNCTION_WORD_ZIPF,
    KNOWN_ZIPF,
    STOP_WORD_ZIPF,
    Lexicon,
    normalize_key,
)
from screenasr.text.text_line import TextLine
from screenasr.transcript import Origin
from screenasr.utils.units import Seconds

_TOKEN = re.compile(r"\w+(?:(?:[./&'’-]|::)\w+)*(?:\+\+|#(?!\w))?")
_URL_SCHEME = re.compile(r"\b(?:https?://|www\.)+")
_HOST = re.compile(r"[\w-]+(?:\.[\w-]+)*\.[a-z]{2,5}")
_MAX_TERM_LENGTH = 40
_MAX_LINE_LENGTH = 1000
_MAX_READINGS = 8  # Of one term in one frame.
_PART_WEIGHT = 0.6
_PHRASE_WEIGHT = 0.3

type WeightedText = tuple[str, float]


def extract_terms(
    lines: Sequence[TextLine],
    lexicon: Lexicon,
    alphabet: frozenset[str] = frozenset(),
    time: Seconds | None = None,
    frame_width: int | None = None,
) -> list[Term]:
    """With the frame's `time`, each term gets an origin. An empty `alphabet` allows every character."""
    lines = redact_secrets([line._replace(text=line.text[:_MAX_LINE_LENGTH]) for line in lines])
    if not lines:
        return []
    median_size = median(map(_get_text_size, lines))
    spellings: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    weights: dict[str, list[float]] = defaultdict(list)
    readings: dict[str, list[Reading]] = defaultdict(list)
    origins: dict[str, Origin] = {}
    neighbours: dict[str, set[str]] = defaultdict(set)
    for index, line in enumerate(lines):
        prominence = min(max(_get_text_size(line) / median_size, 0.7), 2.0) * line.confidence**4
        text = _URL_SCHEME.sub("", line.text)
        han_runs, text = (
            chinese.HAN_RUN.findall(text) if not alphabet else [],
            chinese.HAN_RUN.sub(" | ", text),
        )
        tokens = chain(
            _tokenize_line(text, lexicon), _find_wrapped_phrases(line, lines[index + 1 : index + 9], lexicon)
        )
        found = [(spelling, share) for spelling, share in tokens if _is_term(spelling, lexicon)]
        found += [(word, 1.0) for run in han_runs for word in chinese.extract_chinese_terms(run)]
        reader = LineReader(line, frame_width)
        for spelling, share in found:
            if is_encodable(spelling, alphabet):
                key = normalize_key(spelling)
                if time is not None:
                    origins.setdefault(key, Origin(time, line.box))
                weights[key].append(prominence * share)
                spellings[key][spelling] += share
                if len(readings[key]) < _MAX_READINGS:
                    readings[key].append(reader.create_reading(spelling))
        for left, right in pairwise(map(normalize_key, split_identifier(text))):
            neighbours[left].add(right)
            neighbours[right].add(left)
    return [
        Term(
            choose_spelling(votes),
            max(weights[key]) * min(len(weights[key]), 4) ** 0.5,
            source=OCR,
            neighbours=frozenset(neighbours[key]),
            origin=origins.get(key),
            readings=tuple(dict.fromkeys(readings[key])),
        )
        for key, votes in spellings.items()
    ]


def _get_text_size(line: TextLine) -> int:
    return min(line.box.height, line.box.right - line.box.left)


def _tokenize_line(text: str, lexicon: Lexicon) -> Iterator[WeightedText]:
    line_is_code, line_is_prose = is_code(text), is_prose(text)
    previous, previous_end = "", -2
    for token in _TOKEN.finditer(text):
        word = re.sub("['’]s$", "", token[0]).strip("_")
        if word.isalpha() and (word.islower() or word.istitle() or word.isupper()):
            if pieces := _split_merged_words(word, lexicon, line_is_code):
                yield from ((piece, _PART_WEIGHT) for piece in pieces)
                continue
            # A capital is informative only after a lower-case word, in running text.
            preceding = text[max(token.start() - 30, 0) : token.start()]
            if not (line_is_prose and re.search(r"\b[a-z]+,?\s$", preceding)):
                word = _drop_positional_case(word, lexicon)
            yield word, 1.0
            # The recognizer can merge two words into one, which neither word could replace alone.
            if text[previous_end : token.start()] == " " and previous:
                yield f"{previous} {word}", _PHRASE_WEIGHT
            previous, previous_end = word, token.end()
        elif word:
            yield from _split_compound(word, lexicon)


def _find_wrapped_phrases(
    line: TextLine, next_lines: Sequence[TextLine], lexicon: Lexicon
) -> Iterator[WeightedText]:
    """The word pair that spans the end of `line` and the start of the line under it."""
    box = line.box
    for other in next_lines:
        is_below = box.height / 2 < other.box.top - box.top < 1.5 * box.height
        if is_below and other.box.left < box.right and box.left < other.box.right:
            yield from _make_phrase([*line.text.split()[-1:], *other.text.split()[:1]], lexicon)


def _make_phrase(words: Sequence[str], lexicon: Lexicon) -> Iterator[WeightedText]:
    if len(words) == 2 and all(word.isalpha() and (word.islower() or word.istitle()) for word in words):
        yield " ".join(_drop_positional_case(word, lexicon) for word in words), _PHRASE_WEIGHT


def _drop_positional_case(word: str, lexicon: Lexicon) -> str:
    """Removes capitals that come from a word's position, in a heading or at the start of a line."""
    if word.islower():
        return word
    zipf = lexicon.get_zipf(word)
    is_acronym = word.isupper() and (len(word) == 1 or (len(word) <= 4 and zipf < 3.6)) and word != "A"
    if is_acronym:
        return word
    if zipf >= KNOWN_ZIPF:
        return word.lower()
    return word.title() if len(word) > 5 else word


def _split_compound(token: str, lexicon: Lexicon) -> Iterator[WeightedText]:
    """An identifier, host or path: whole if people say it whole, and in its parts."""
    segments = re.split(r"[./-]|::", token)
    if len(segments) > 1:
        if host := _HOST.match(token):
            yield host[0], 1.0
        # Hyphens and slashes between ordinary words are only punctuation: "open-source", "input/output".
        if len(segments) <= 3 and not all(s.isalpha() and len(s) > 3 and s[1:].islower() for s in segments):
            yield token, _PART_WEIGHT
        else:
            yield from _make_phrase(token.split("-"), lexicon)
        for segment in filter(None, segments):
            yield from ((text, share * _PART_WEIGHT) for text, share in _split_compound(segment, lexicon))
        return
    pieces = split_identifier(token)
    if len(pieces) == 1:
        yield _drop_positional_case(token, lexicon) if token.isalpha() else token, 1.0
        return
    # "shopping cart" is far more often plain speech than `shoppingCart`.
    is_plain = len(pieces) == 2 and all(
        len(each) > 2 and lexicon.get_zipf(each) >= DICTIONARY_ZIPF for each in pieces
    )
    if not (is_plain and (token[0].islower() or "_" in token)):
        yield token, 1.0
    for piece in pieces:
        if lexicon.get_zipf(piece) >= KNOWN_ZIPF or len(piece) > 4:
            yield piece.lower(), _PART_WEIGHT


def _split_merged_words(word: str, lexicon: Lexicon, in_code: bool) -> list[str]:
    """The parts of an unknown word that is common words with missing spaces; otherwise an empty list."""
    if not 5 <= len(word) <= _MAX_TERM_LENGTH or lexicon.get_zipf(word) > 2:
        return []
    letters = word.lower()
    min_zipf_by_length = {1: 9, 2: STOP_WORD_ZIPF, 3: 5.2 if len(word) <= 12 else 4.4}
    splits: dict[int, list[str]] = {0: []}
    for end in range(2, len(letters) + 1):
        options = [
            [*prefix, piece]
            for start, prefix in splits.items()
            if lexicon.get_zipf(piece := letters[start:end]) >= min_zipf_by_length.get(len(piece), 3.6)
        ]
        if options:
            splits[end] = min(options, key=len)
    pieces = splits.get(len(letters), [])
    has_stop_word = (
        any(lexicon.get_zipf(each) >= STOP_WORD_ZIPF for each in pieces) and max(map(len, pieces)) > 3
    )
    may_be_name = (in_code or word[0].isupper()) and len(word) <= 12
    return pieces if not may_be_name or (has_stop_word and lexicon.get_zipf(pieces[0]) >= 7) else []


def _is_term(text: str, lexicon: Lexicon) -> bool:
    """False for function words, numbers, hashes and fragments."""
    if " " in text:
        are_terms = [_is_term(word, lexicon) for word in text.split()]
        are_common = [lexicon.get_zipf(word) >= FUNCTION_WORD_ZIPF for word in text.split()]
        return (
            any(are_terms)
            and all(map(max, are_terms, are_common, strict=True))
            and 6 <= len(text) <= _MAX_TERM_LENGTH
        )
    letter_count = sum(map(str.isalpha, text))
    if (
        not 2 <= len(text) <= _MAX_TERM_LENGTH
        or not text[0].isalnum()
        or re.search(r"(.)\1\1|\d{5}|^0x|(\d[a-z]+){3}", text)
    ):
        return False
    if not text.isalpha():
        return letter_count >= sum(map(str.isdigit, text)) / 2 and letter_count > 0 and "'" not in text[-3:]
    zipf = lexicon.get_zipf(text)
    if len(text) <= 3 and not text.isupper():  # Most short strings are icons or truncated words.
        return len(text) == 3 and KNOWN_ZIPF <= zipf < FUNCTION_WORD_ZIPF
    return zipf < FUNCTION_WORD_ZIPF
